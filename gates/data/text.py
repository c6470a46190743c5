"""A text with the personal data in it marked."""

from collections.abc import Mapping
from dataclasses import dataclass

from gates.text.edits import Edited
from gates.text.mask_format import HIDDEN
from protocols.records import Finding

__all__ = ["MAYBE", "PLACE", "Labelled", "filled"]

PLACE = "place"
"""Marked so that a model learns to tell it from a name. It is no type of personal data."""
MAYBE = "maybe:"
"""Put before a type, it says that a corpus does not tell whether the span has that type."""


@dataclass(frozen=True)
class Labelled:
    """A text, and the spans of the personal data in it, in order."""

    text: str
    spans: tuple[Finding, ...] = ()

    def __add__(self, other: "Labelled") -> "Labelled":
        shift = len(self.text)
        moved = (Finding(type=span.type, start=span.start + shift, end=span.end + shift) for span in other.spans)
        return Labelled(self.text + other.text, (*self.spans, *moved))

    def replaced(self, values: Mapping[Finding, str]) -> "Labelled":
        """A copy with these values in the place of their spans. A span that is hidden loses its label."""
        text = Edited(self.text, ((span.start, span.end, new) for span, new in values.items()))
        kept = (span for span in self.spans if values.get(span) != HIDDEN)
        moved = (Finding(type=span.type, start=text.place(span.start), end=text.place(span.end)) for span in kept)
        return Labelled(text.text, tuple(moved))

    def value(self, span: Finding) -> str:
        """The text of a span."""
        return self.text[span.start : span.end]


def filled(template: str, kind: str, value: str) -> Labelled:
    """Put a value in the place of a template's `{}`."""
    before, _, after = template.partition("{}")
    return Labelled(before + value + after, (Finding(type=kind, start=len(before), end=len(before) + len(value)),))
