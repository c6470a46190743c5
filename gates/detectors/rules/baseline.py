"""The naive rules of the published study, kept as a baseline: each type is known by one character or shape."""

import re
from collections.abc import Sequence

from gates.detectors.base import Candidate, TextDetector

__all__ = ["BasicRules"]

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
# A rule that names one character takes the word around it, so that there is something to mask. The character must
# stand between two others, or every full stop would be an IP address.
_WORD = re.compile(r"[\w@+.:/-]+")
_MARKS = {
    "email": r"\w@\w",
    "phone": r"\+\d",
    "ssn": r"\d-\d",
    "date_of_birth": r"\d/\d",
    "mac_address": r"\w:\w",
    "ip_address": r"\w\.\w|::",
}
_SHAPES = {
    "credit_card": r"(?<!\d)\d(?:[ -]?\d){11,18}(?!\d)",
    "date_of_birth": rf"(?i)\b(?:\d\d? )?{_MONTH}\b(?: \d\d?\b)?(?:,? \d{{4}})?",
}


class BasicRules(TextDetector):
    """Finds each type by one character or shape, with no validation and no context."""

    def find(self, texts: Sequence[str]) -> list[list[Candidate]]:
        return [self._find_in(text) for text in texts]

    def _find_in(self, text: str) -> list[Candidate]:
        """Find the shapes in a text, and then each word that holds the mark of a type."""
        findings = [
            Candidate(kind, match.start(), match.end(), 1.0)
            for kind, shape in _SHAPES.items()
            for match in re.finditer(shape, text)
        ]
        for word in _WORD.finditer(text):
            for kind, mark in _MARKS.items():
                if re.search(mark, word[0]):
                    findings.append(Candidate(kind, word.start(), word.start() + len(word[0].rstrip(".")), 1.0))
                    break
        return findings
