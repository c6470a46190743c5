"""Finds a value again where a conversation repeats it without the words that first gave it away."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gates.detectors.base import Candidate
from protocols.pii import ALL_TYPES

__all__ = ["Repeats"]

_WORD = re.compile(r"[^\W_]+")
_SHORTEST, _LONGEST, _MOST_REMEMBERED = 6, 200, 100_000


class Repeats:
    """The values of one conversation. In its own text, only later places count, since a stream cannot take back any."""

    def __init__(self) -> None:
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._values: dict[str, tuple[Candidate, object, int]] = {}

    def remember(self, value: str, found: Candidate, source: object, place: int) -> None:
        """Keep a value that was found at this place of the text `source`, unless it could be an ordinary word."""
        telling = any(map(str.isdecimal, value)) or (
            " " in value if found.type == "name" else found.type == "secret" and not value.islower()
        )
        fits = _SHORTEST <= len(value) <= _LONGEST and value.isprintable() and len(self._values) < _MOST_REMEMBERED
        if telling and fits and found.type in ALL_TYPES and (first := _WORD.match(value)):
            self._lengths[first[0]].add(len(value))
            self._values.setdefault(value, (found, source, place))

    def find(self, text: str, source: object) -> Iterator[tuple[Candidate, int]]:
        """Each place where a value stands whole, with the place of `source` where it was first found, or else 0."""
        for word in _WORD.finditer(text) if self._values else ():
            for length in self._lengths.get(word[0], ()):
                start, end = word.start(), word.start() + length
                known = self._values.get(text[start:end]) if end <= len(text) else None
                if known and not text[end : end + 1].isalnum():
                    yield known[0]._replace(start=start, end=end), known[2] if known[1] is source else 0
