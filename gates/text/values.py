"""One value of a text, such as a JSON string, a table's cell or a stretch of prose, and how it is written there."""

import base64
import json
import quopri
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gates.text.edits import Edit, Edited, edited

__all__ = ["Kind", "Quoting", "Value", "source_edits"]

Kind: TypeAlias = Literal["prose", "row", "broken", "field", "literal", "number", "key", "prefix", "syntax"]
"""
- `field`: a string or a cell of a data file.
- `literal`: a string or a comment of source code.
- `row`: a line that does not fit its table, or a cell with bare quotation marks.
- `broken`: a cell of a line whose quotation marks are out of place.
- `prefix`: what a tool put before a line, such as its number.
- `syntax`: what stands between values, such as keywords, identifiers and tags.
"""

Quoting: TypeAlias = Literal["", '"', "'", "csv", "sql", "markup", "yaml", "yaml flow", "base64", "quoted-printable"]
"""How a value is escaped. `sql` doubles single quotes, and `csv` double ones. The `yaml` kinds have no quotes yet."""

_BASE64_GROUP = 4


@dataclass(eq=False, slots=True)
class Value:
    """A stretch of a text that detectors read as one, with its keys and the way back to where it is written.

    `text` is decoded. `start` and `end` are where it is written: in its `parent`'s text, or else in the source.
    """

    text: str
    start: int
    end: int
    kind: Kind = "prose"
    keys: tuple[str, ...] = ()
    """The keys or the header that it stands under, outermost first."""
    suspects: tuple[str, ...] = ()
    """Labels whose values it may hold, such as the other headers of a malformed row."""
    quoting: Quoting = ""
    decoded: Edited | None = None
    """The map between `text` and how it is written, if those differ."""
    parent: "Value | None" = None
    """The value that it was found inside, such as the string that holds its JSON."""
    separator: str = ""
    """The separator of its table, if it is a cell."""
    lines: Sequence[tuple[int, int]] = ()
    """Where its lines are, counted from its start, if it is in base64."""
    in_code: bool = False
    """Whether it is part of a program, in which a word is far less often a name than it is in prose."""
    has_prefixes: bool = False
    """Whether line numbers or the like were taken out of it. A mask must not cover those."""
    awaits_label: bool = False
    """Whether text that has not come yet may change its keys, so that a stream must hold it back."""
    path: tuple[str, ...] = ()
    """All the keys above it in nested data. `keys` has only those that tell what it is."""

    def lineage(self) -> Iterator["Value"]:
        """This value, and then each one that it is written in."""
        value: Value | None = self
        while value:
            yield value
            value = value.parent

    def extent(self) -> tuple[int, int]:
        """Where the outermost value around this one is written."""
        value = self
        while value.parent:
            value = value.parent
        return value.start, value.end

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of its text is written in the source."""
        start, end = self._span_in_parent(start, end)
        if self.parent:
            return self.parent.span(start, end)
        return start, end

    def part_at(self, start: int, end: int) -> tuple[int, int]:
        """The stretch of its text that is written between two places of the source. It may be empty."""
        if self.parent:
            start, end = self.parent.part_at(start, end)
        start = max(start, self.start) - self.start
        end = min(end, self.end) - self.start
        if start >= end:
            return 0, 0
        if self.quoting == "base64":
            return 0, len(self.text)
        if self.decoded:
            return self.decoded.part_at(start, end)
        return start, end

    def escaped(self, text: str) -> str:
        """Escape a text that will replace a stretch of this value. In place of a number, it also gets quotes."""
        if self.kind == "number":
            return _quoted(text, self.quoting)
        return _escaped(text, self.quoting)

    def parent_edits(self, edits: Sequence[Edit], quotes_yaml: bool) -> list[Edit]:
        """Turn ordered edits of its own text into edits of the text that it is written in.

        With `quotes_yaml`, a bare scalar of YAML gets quotation marks where a mask would break it.
        """
        if self.quoting == "base64":
            return self._base64_edits(edited(self.text, edits))
        breaks_yaml = self.quoting == "yaml flow" or (self.quoting == "yaml" and edits[0][0] == 0)
        if breaks_yaml and quotes_yaml:
            return self._quoted_yaml_edits(edits)
        return [(*self._span_in_parent(start, end), self.escaped(new)) for start, end, new in edits]

    def _span_in_parent(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of its text is written in its parent's text. In base64, that is all of the value."""
        if self.quoting == "base64":
            return self.start, self.end
        if self.decoded:
            start, end = self.decoded.span(start, end)
        return self.start + start, self.start + end

    def _quoted_yaml_edits(self, edits: Sequence[Edit]) -> list[Edit]:
        """Rewrite the whole scalar in quotation marks, since YAML would read a bare mask as a list."""
        text = edited(self.text, edits).replace("\\", "\\\\").replace('"', '\\"')
        return [(self.start, self.end, f'"{text}"')]

    def _base64_edits(self, text: str) -> list[Edit]:
        """Encode a new text, and share it out evenly over the old lines, so that what stands between them stays."""
        encoded = base64.b64encode(text.encode(errors="surrogateescape")).decode()
        group_count = len(encoded) // _BASE64_GROUP
        line_count = len(self.lines)
        edits = []
        for index, (start, end) in enumerate(self.lines):
            first_group = group_count * index // line_count
            next_group = group_count * (index + 1) // line_count
            piece = encoded[first_group * _BASE64_GROUP : next_group * _BASE64_GROUP]
            edits.append((self.start + start, self.start + end, piece))
        return edits


def source_edits(edits: dict[Value, list[Edit]], quotes_yaml: bool = False) -> list[Edit]:
    """Carry the edits of values outwards, through each one's escapes, until they are edits of the source."""
    # The source itself is None, at depth 0. The deepest values go first, so that each has all its edits by its turn.
    by_depth: dict[int, dict[Value | None, list[Edit]]] = {0: {None: []}}
    for value, value_edits in edits.items():
        depth = sum(1 for _ in value.lineage())
        by_depth.setdefault(depth, {})[value] = list(value_edits)
    for depth in range(max(by_depth), 0, -1):
        outer_level = by_depth.setdefault(depth - 1, {})
        for inner, inner_edits in by_depth.get(depth, {}).items():
            if inner and inner_edits:
                parent_edits = inner.parent_edits(_sorted_apart(inner_edits), quotes_yaml)
                outer_level.setdefault(inner.parent, []).extend(parent_edits)
    return _sorted_apart(by_depth[0][None])


def _sorted_apart(edits: Sequence[Edit]) -> list[Edit]:
    """Sort edits, and trim them so that none overlap. An escape that two of them touch goes with the first."""
    ordered: list[Edit] = []
    previous_end = 0
    for start, end, new in sorted(edits):
        ordered.append((max(start, previous_end), max(end, previous_end), new))
        previous_end = max(end, previous_end)
    return ordered


def _quoted(text: str, quoting: Quoting) -> str:
    """Write a text as a whole string, with its quotation marks, in SQL or else as in JSON."""
    if quoting == "sql":
        return f"'{_escaped(text, quoting)}'"
    return json.dumps(text, ensure_ascii=False)


def _escaped(text: str, quoting: Quoting) -> str:
    """Escape a text for a string of this quoting, without adding quotation marks."""
    if quoting == "csv":
        return text.replace('"', '""')
    if quoting == "sql":
        return text.replace("'", "''")
    if quoting == "quoted-printable":
        return quopri.encodestring(text.encode(errors="surrogateescape")).decode()
    if quoting == "markup":
        return text.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")
    if quoting == '"':
        return json.dumps(text, ensure_ascii=False)[1:-1]
    if quoting == "'":
        return json.dumps(text, ensure_ascii=False)[1:-1].replace("'", "\\'")
    return text
