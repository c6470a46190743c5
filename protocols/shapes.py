"""The texts that a decoder may write, as regular expressions."""

from dataclasses import dataclass

__all__ = ["Shape"]


@dataclass(frozen=True)
class Shape:
    """A text has this shape if all of `patterns` match it whole, and none of `excluded` does.

    A pattern is made of characters, classes as the `regex` package reads them, `.` for any character, groups, `|` and
    quantifiers.
    """

    patterns: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    endings: tuple[str, ...] = ()
    """A model may stop where one of these would complete the text, and it is then added."""

    def __and__(self, other: "Shape") -> "Shape":
        return Shape(self.patterns | other.patterns, self.excluded | other.excluded, self.endings + other.endings)
