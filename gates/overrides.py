"""A user's changes to what a gate finds: patterns of their own, and values that may pass."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import regex

from gates.detectors.base import Detection, Query
from protocols.errors import InputError
from protocols.records import Finding

__all__ = ["Overrides", "Patterns"]

Patterns: TypeAlias = Mapping[str, str | Sequence[str]]

# A pattern that takes longer has met a text that makes it backtrack, and the text is blocked.
_SECONDS, _SECONDS_PER_CHARACTER = 2.0, 1e-5


class Overrides:
    """An allowed value is matched whole, in any case. `patterns` maps a type's name to regular expressions."""

    def __init__(self, allow: Iterable[str] = (), patterns: Patterns | None = None) -> None:
        values = [value.strip() for value in ([allow] if isinstance(allow, str) else allow) if value.strip()]
        self._allowed = regex.compile(r"(?<!\w)\L<values>(?!\w)", regex.I, values=values) if values else None
        self._beginnings = {each[:end].lower() for each in values for end in range(1, len(each) + 1)}
        self._longest = max(map(len, values), default=0)
        self._patterns = [
            (name.lower(), *_compiled(name, pattern))
            for name, given in (patterns or {}).items()
            for pattern in ([given] if isinstance(given, str) else given)
        ]

    def apply(self, query: Query, detection: Detection) -> Detection:
        """A finding is dropped only if it lies wholly inside an allowed value."""
        if not (self._allowed or self._patterns):
            return detection
        text, findings, starts = query.text, [*detection.findings], []
        seconds = _SECONDS + _SECONDS_PER_CHARACTER * len(text)
        for name, pattern, tail in self._patterns:
            try:
                spans = [each.span() for each in pattern.finditer(text, timeout=seconds) if each[0]]
                found = tail.search(text, partial=True, timeout=seconds) if query.growing else None
            except TimeoutError:
                return Detection(error=f"the pattern for {name} took over {seconds:.0f} s")
            findings += [Finding(type=name, start=start, end=end) for start, end in spans]
            starts += [found.start()] if found else []
        if self._allowed:
            allowed = [each.span() for each in self._allowed.finditer(text, overlapped=True)]
            reach = [-1, *itertools.accumulate((end for _, end in allowed), max)]
            findings = [each for each in findings if reach[bisect_right(allowed, (each.start, len(text)))] < each.end]
            ending = range(max(0, len(text) - self._longest), len(text))
            starts += [start for start in ending if text[start:].lower() in self._beginnings]
        open_from = None if detection.open_from is None else min([detection.open_from, *starts])
        return replace(detection, findings=tuple(findings), open_from=open_from)


def _compiled(name: str, pattern: str) -> tuple[regex.Pattern, regex.Pattern]:
    if not regex.fullmatch(r"[A-Za-z]\w{0,39}", name, regex.ASCII):
        raise InputError(f"{name!r} cannot name a pattern. Write a word, as in ticket=TCK-\\d+.")
    try:
        return regex.compile(pattern, regex.M), regex.compile(rf"(?:{pattern})\Z", regex.M)
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern for {name} is no regular expression: {error}. Mend it.") from error
