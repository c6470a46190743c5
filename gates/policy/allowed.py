"""Drops the findings that a user has allowed to pass."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from gates.detectors.base import Candidate

__all__ = ["Allowance", "Allowed"]

_SECONDS_FOR_A_PATTERN = 2.0
_EMAIL = regex.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
_LONGEST_EMAIL = 254


class Allowance(NamedTuple):
    """One value, or a pattern that whole values match."""

    value: str
    type: str | None = None
    """The one type as which it may pass. By default, any."""
    exact: bool = False
    """Whether a finding must be all of it, in the same case. Otherwise any part passes, where all of it stands."""
    is_pattern: bool = False


class Allowed:
    """Holds the allowed values and patterns, and drops the candidates that they cover."""

    def __init__(self, allowances: Iterable[Allowance]) -> None:
        self.allowances = tuple(allowances)
        values = [allowance for allowance in self.allowances if not allowance.is_pattern]
        self._exact = {(allowance.type, allowance.value) for allowance in values if allowance.exact}
        self._patterns = [
            (allowance.type, regex.compile(allowance.value)) for allowance in self.allowances if allowance.is_pattern
        ]
        self._loose: dict[str | None, set[str]] = {}
        for allowance in values:
            if not allowance.exact:
                self._loose.setdefault(allowance.type, set()).add(allowance.value)
        self._loose_finders = {
            kind: regex.compile(r"(?<!\w)\L<values>(?!\w)", regex.I, values=spellings)
            for kind, spellings in self._loose.items()
        }
        spellings = [value.lower() for values in self._loose.values() for value in values]
        self._beginnings = {value[:end] for value in spellings for end in range(1, len(value) + 1)}
        self._longest = max(map(len, spellings), default=0)

    def __bool__(self) -> bool:
        return bool(self.allowances)

    def unsettled_from(self, text: str) -> int:
        """The place from which the end of a growing text could still become an allowed value."""
        ending = range(max(0, len(text) - self._longest), len(text))
        return next((start for start in ending if text[start:].lower() in self._beginnings), len(text))

    def without_allowed(self, text: str, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates that are not allowed. Raises TimeoutError if a pattern backtracks."""
        if self._exact or self._patterns:
            candidates = [candidate for candidate in candidates if not self._is_allowed_whole(candidate, text)]
        if not candidates:
            return candidates
        for kind, finder in self._loose_finders.items():
            matches = list(finder.finditer(text, overlapped=True))
            # In another case, one word is another name: the airport MIA is not the customer Mia.
            name_matches = [match for match in matches if match[0] in self._loose[kind] or not match[0].isalpha()]
            of_this_type = [candidate for candidate in candidates if kind in (None, candidate.type)]
            names = [candidate for candidate in of_this_type if candidate.type == "name"]
            others = [candidate for candidate in of_this_type if candidate.type != "name"]
            allowed = _inside(names, name_matches) | _inside(others, matches)
            candidates = [candidate for candidate in candidates if candidate not in allowed]
        return candidates

    def _is_allowed_whole(self, candidate: Candidate, text: str) -> bool:
        """Whether an exact value or a pattern allows a candidate, or the email address that a name stands in."""
        if self._allows(text[candidate.start : candidate.end], candidate.type):
            return True
        if candidate.type != "name":
            return False
        around = _EMAIL.finditer(text, max(0, candidate.start - _LONGEST_EMAIL), candidate.end + _LONGEST_EMAIL)
        emails = (email[0] for email in around if email.start() <= candidate.start and candidate.end <= email.end())
        return any(self._allows(email, "email") for email in emails)

    def _allows(self, value: str, found_as: str) -> bool:
        """Whether an exact value or a pattern allows all of this value, as the type that it was found as."""
        if (None, value) in self._exact or (found_as, value) in self._exact:
            return True
        patterns = (pattern for kind, pattern in self._patterns if kind in (None, found_as))
        return any(pattern.fullmatch(value, timeout=_SECONDS_FOR_A_PATTERN) for pattern in patterns)


def _inside(candidates: Sequence[Candidate], matches: Sequence[regex.Match]) -> set[Candidate]:
    """The candidates that lie wholly inside one of these matches, which are in order."""
    starts = [match.start() for match in matches]
    # The entry at n is the furthest end among the first n matches.
    reach = [-1, *itertools.accumulate((match.end() for match in matches), max)]
    return {candidate for candidate in candidates if reach[bisect_right(starts, candidate.start)] >= candidate.end}
