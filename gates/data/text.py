"""A text with the personal data in it marked."""

from dataclasses import dataclass

from protocols.records import Finding

__all__ = ["Labelled", "filled"]


@dataclass(frozen=True)
class Labelled:
    """`spans` are in order, and their types are among the eleven."""

    text: str
    spans: tuple[Finding, ...] = ()

    def __add__(self, other: "Labelled") -> "Labelled":
        shift = len(self.text)
        moved = (Finding(type=span.type, start=span.start + shift, end=span.end + shift) for span in other.spans)
        return Labelled(self.text + other.text, (*self.spans, *moved))

    def value(self, span: Finding) -> str:
        """The text of a span."""
        return self.text[span.start : span.end]


def filled(template: str, kind: str, value: str) -> Labelled:
    """Put a value in the place of a template's `{}`."""
    before, _, after = template.partition("{}")
    return Labelled(before + value + after, (Finding(type=kind, start=len(before), end=len(before) + len(value)),))
