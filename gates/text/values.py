"""One value of a text: a JSON string, key or number, a table's cell, or a stretch of prose."""

import json
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gates.text.edits import Edited

__all__ = ["Kind", "Value"]

Kind: TypeAlias = Literal["prose", "row", "broken", "field", "number", "key"]
"""A `field` is a string or a cell. A `row` is a line that does not fit its table, or a cell with bare quotation
marks. A cell is `broken` if the quotation marks of its line are out of place."""


@dataclass(eq=False, slots=True)
class Value:
    """`text` is decoded. `start` and `end` are where it is written: in its `parent`'s text, or else in the whole."""

    text: str
    start: int
    end: int
    kind: Kind = "prose"
    keys: tuple[str, ...] = ()
    """The keys or the header that it stands under, outermost first."""
    strays: tuple[str, ...] = ()
    """The headers of other columns, whose values may have slipped into it."""
    quoting: Literal["", '"', "'", "csv"] = ""
    decoded: Edited | None = None
    parent: "Value | None" = None
    separator: str = ""
    """That of its table, if it is a cell."""

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of its text is written in the whole."""
        start, end = self.decoded.span(start, end) if self.decoded else (start, end)
        start, end = self.start + start, self.start + end
        return self.parent.span(start, end) if self.parent else (start, end)

    def place(self, origin: int) -> int:
        """Which character of its text is written at this place of the whole. Outside it, its nearer end."""
        within = (self.parent.place(origin) if self.parent else origin) - self.start
        within = min(max(within, 0), self.end - self.start)
        return self.decoded.place(within) if self.decoded else within

    def written(self, text: str) -> str:
        """How a text must be written to take the place of a stretch. Only a string can take a number's."""
        if self.kind == "number":
            text = json.dumps(text, ensure_ascii=False)
        elif self.quoting == "csv":
            text = text.replace('"', '""')
        elif self.quoting:
            text = json.dumps(text, ensure_ascii=False)[1:-1]
            text = text.replace("'", "\\'") if self.quoting == "'" else text
        return self.parent.written(text) if self.parent else text
