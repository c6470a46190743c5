"""One rule: a shape to look for, the words that may announce it, and how to score a match."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.validation import PLAUSIBLE

__all__ = ["AFTER", "BEFORE", "CUE_REACH", "LINK", "PROPER", "UNSPACED", "Rule"]

CUE_REACH = 60
# A number stands alone if it is no piece of a word, of a decimal or of a longer chain of digits. Tools add the `.0`.
BEFORE, AFTER = r"(?<![\p{Latin}\d]|\d[.-])", r"(?:(?![\p{Latin}\d]|[.-]\d)|(?=\.0(?![\d.-])))"
PROPER = r"\p{Lu}[\p{L}'’-]{1,30}"  # noqa: RUF001
# What may stand between a value and a word that announces it afterwards, as in "... is her card".
LINK = r"[ \t]{0,2}[(,-]?[ \t]?(?:(?:is|was|as) (?:\p{L}{1,10}(?:'s)? ){0,2})?"
# These scripts have no spaces to show where a value starts or ends.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"

_LATE_CUE_REACH = 32


@dataclass(frozen=True)
class Rule:
    """Every repetition in `shape` is bounded, so that time is linear. A text without `sign` is not searched.

    Every match that scores must hold the sign, or what is found in a sentence would depend on the others.
    """

    type: str
    sign: str
    shape: str
    score: Callable[[str, bool], float]
    """Given the match, and whether the cue is near it."""
    cue: str = "(?!)"
    overlapped: bool = False
    """Whether matches may overlap, since a number beside a value can look like its start."""
    runs_on: bool = False
    """Whether a match may run on past the end of a sentence or a line."""
    longest: int = 400

    # Each pattern is compiled when it is first needed, since all of them together take much of a second.
    @cached_property
    def _sign(self) -> regex.Pattern:
        # Every text is searched for it, and the standard module is the quicker where it knows the syntax.
        return (regex if r"\p" in self.sign else re).compile(self.sign)

    @cached_property
    def _shape(self) -> regex.Pattern:
        return regex.compile(self.shape)

    @cached_property
    def _cue(self) -> regex.Pattern:
        return regex.compile(self.cue, regex.I)

    @cached_property
    def _late_cue(self) -> regex.Pattern:
        return regex.compile(rf"{LINK}(?:\p{{L}}{{0,4}})(?:{self.cue})", regex.I)

    def candidates(self, text: str, label: str) -> Iterator[Candidate]:
        """`label` is the key or header that the text stands under, which may be the cue."""
        reached = 0
        for match in self._shape.finditer(text, overlapped=self.overlapped) if self._sign.search(text) else ():
            start, end = match.span()
            if end <= reached:
                continue
            cued = self.cue != "(?!)" and bool(
                self._cue.search(text, max(0, start - CUE_REACH), start)
                or self._late_cue.match(text, end, end + _LATE_CUE_REACH)
                or (start < CUE_REACH and self._cue.search(label))
            )
            end, score = self.judged(text, match, cued)
            if score:
                reached = end if score >= PLAUSIBLE else reached
                yield Candidate(self.type, start, end, round(score, 2), "rules")

    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """Where the value ends, and its score."""
        return match.end(), self.score(match[0], cued)

    def open_from(self, text: str) -> int:
        """Where the first match starts that more text could make, change or spoil."""
        found = self._tail.search(text, max(0, len(text) - self.longest), partial=True) if self.runs_on else None
        return int(found.start()) if found else len(text)

    @cached_property
    def _tail(self) -> regex.Pattern:
        return regex.compile(rf"(?:{self.shape})[.-]?\Z")
