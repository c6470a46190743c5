"""Cuts a text into its values: prose, and what stands in JSON and in tables, however these are nested."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from gates.text.json import OPENER, UNFINISHED_OPENER, JsonParser
from gates.text.labels import field_of, type_of
from gates.text.sentences import last_boundary
from gates.text.tables import LINE, LONGEST_HEADER, Table, Unfinished, header_in, may_be_header
from gates.text.values import Value

__all__ = ["Reader", "values_of"]

_DEEPEST, _LABEL_REACH, _MOST_HEADER_LINES = 6, 80, 8
_FENCE, _JSON_LINE = re.compile(r"[ \t]*```"), re.compile(r"""[ \t]*(?:\{\s*(?:["']|\Z)|\[\s*(?:\{|\Z))""")
_STRUCTURED, _STOP = re.compile(r"[{\[\r\n]"), re.compile(r'[{\["\r\n]')
_LABEL_BEFORE = re.compile(r"""(?:[\w'-]+ ){0,3}[\w.-]+(?=["']?(?: is| are| ?[:=])? ?\Z)""")
_HAS_JSON = re.compile(r"""^\s*(?:[{\[]\s*["'{\[]|"[{\[]+\\)|\{\s*(?:\\*"[^"]+"|'[^']+')\s*:|^\s*\[-?\d+,""")
_HAS_OBJECT = re.compile(r'[^,;\t|"]*\{\s*"[^"]+"\s*:')
_QUOTED_CELL = re.compile(r'(?:^|[,;\t|])"')
_DOUBLE_QUOTED = re.compile(r'"|\{\s*"\w')
_FOOTNOTE = re.compile(r"\[\d{1,6}\]")


def values_of(text: str) -> list[Value]:
    """The values of a whole text, in order."""
    return Reader().feed(text, last=True)


class Reader:
    """Takes a text in pieces. However it is cut, the values are the same, except that prose may come in several."""

    def __init__(self, parent: Value | None = None, depth: int = 0) -> None:
        self._parent, self._depth = parent, depth
        self._json: JsonParser | None = None
        self._table: Table | None = None
        self._pending = self._line = ""
        self._late_header = self._quoted = self._in_cell = False
        self.position = 0
        """How much of the text has been read. What follows waits for more."""

    @property
    def in_prose(self) -> bool:
        """Whether the next characters may continue a stretch of prose."""
        return not self._json and bool(self._line or not self._table)

    def feed(self, chunk: str, last: bool = False) -> list[Value]:
        """The values that are whole by now."""
        text, start, found = self._pending + chunk, 0, list[Value]()
        with suppress(Unfinished):
            while start < len(text):
                step = self._read_json if self._json else self._read_prose if self._line else self._read_line
                values, start = step(text, start, last)
                found += values
        for value in found:
            value.start, value.end, value.parent = value.start + self.position, value.end + self.position, self._parent
        self._pending, self.position = text[start:], self.position + start
        return [inner for value in _joined(found) for inner in self._opened(value)]

    def _read_json(self, text: str, start: int, last: bool) -> tuple[list[Value], int]:
        parser = self._json
        assert parser
        values = [*parser.read(text, start, last)]
        if parser.done:
            self._json = None
        elif parser.position == start:
            raise Unfinished
        return values, parser.position

    def _read_line(self, text: str, start: int, last: bool) -> tuple[list[Value], int]:
        """A line is a header, a row, or the start of prose."""
        found = LINE.match(text, start)
        assert found
        line, whole = found[1], last or found.end() < len(text) or found[2].endswith("\n")
        # A stream must not wait for a paragraph's end, so a line with a full sentence is prose, even as a header.
        self._late_header = not self._table and last_boundary(line[:LONGEST_HEADER], len(line)) > 0
        if not self._table and (self._late_header or not may_be_header(line) or _HAS_JSON.search(line)):
            return self._read_prose(text, start, last)
        if not whole:
            raise Unfinished
        if self._table and not (self._table.personal and self._table.confirmed) and _HAS_OBJECT.match(line):
            return self._read_prose(text, start, last)
        if _FENCE.match(line) or (_JSON_LINE.match(line) and "\t" not in line.strip()):
            self._table = self._table if self._table and self._table.personal and not _FENCE.match(line) else None
        elif (header := header_in((record := self._record(text, found, last))[0], start)) and (
            not self._table or self._table.followed_by(header[0], line)
        ):
            self._table, cells = header
            return cells, record[1]
        elif self._table:
            cells, end = self._table.row(text, start, last)
            self._table = None if self._table.over else self._table
            return cells, end
        return self._read_prose(text, start, last)

    def _record(self, text: str, first: re.Match[str], last: bool) -> tuple[str, int]:
        """A line, with the next few if a label in quotation marks is wrapped over them, and where the last one ends."""
        if not self._table and first[1].count('"') % 2 and _QUOTED_CELL.search(first[1]):
            for line in itertools.islice(LINE.finditer(text, first.end()), _MOST_HEADER_LINES):
                if not (last or line.end() < len(text) or line[2].endswith("\n")):
                    raise Unfinished
                if (record := text[first.start() : line.end(1)]).count('"') % 2 == 0:
                    return record, line.end()
        return first[1], first.end()

    def _read_prose(self, text: str, start: int, last: bool) -> tuple[list[Value], int]:
        """Read to the line's end, or to JSON in it."""
        end, opens = len(text), False
        for stop in _STOP.finditer(text, start):
            if stop[0] in "\r\n":
                end = stop.end()
            elif (not last and UNFINISHED_OPENER.match(text, stop.start())) or (
                opens := self._opens(text, start, stop.start())
            ):
                end = stop.start()
            else:
                continue
            break
        if end == start and not opens:
            raise Unfinished
        self._line = (self._line + (prose := text[start:end]))[-LONGEST_HEADER - 1 :]
        self._quoted ^= prose.count('"') % 2 == 1
        if opens:
            label = _LABEL_BEFORE.search(self._line[-_LABEL_REACH:])
            self._json = JsonParser((label[0],) if label else self._parent.keys if self._parent else ())
            self._line, self._late_header = " ", False
        elif prose[-1] in "\r\n":
            # A quotation ends with its line, unless it could be a cell of a table that has no header.
            self._quoted = self._in_cell = self._quoted and (self._in_cell or bool(_QUOTED_CELL.search(self._line)))
            header = header_in(self._line[:-1], 0) if self._late_header else None
            self._table, self._line = (
                header[0] if header and header[0].tight and header[0].personal else self._table,
                "",
            )
        return [Value(prose, start, end)] if prose else [], end

    def _opens(self, text: str, start: int, place: int) -> bool:
        if not (opener := OPENER.match(text, place)):
            return False
        before = self._line + text[start:place]
        indexes = before[-1:].isalnum() or before.endswith(("]", ")", "_"))
        if opener[0] == '"' and before.endswith('"'):
            return False
        if opener[0] == "[" and (indexes or (before.strip() and _FOOTNOTE.match(text, place))):
            return False
        # A masked number gains quotation marks, which would end a quotation that it stands in.
        quoted = self._quoted != (text.count('"', start, place) % 2 == 1)
        return not quoted or bool(_DOUBLE_QUOTED.match(text, place))

    def _opened(self, value: Value) -> list[Value]:
        """The values inside a string or a cell, if it has a structure of its own."""
        if value.kind == "prose" or value.kind in ("key", "number", "broken") or not _STRUCTURED.search(value.text):
            return [value]
        if self._depth >= _DEEPEST or (type_of(field_of(*value.keys)) and not OPENER.match(value.text.lstrip())):
            return [value]
        inner = Reader(value, self._depth + 1).feed(value.text, last=True)
        for each in inner:
            each.strays += value.strays
        return [value] if [each.text for each in inner] == [value.text] else inner


def _joined(values: list[Value]) -> Iterator[Value]:
    """Lines of prose that follow each other are one value."""
    run: list[Value] = []
    for value in itertools.chain(values, [None]):
        if run and not (value and value.kind == "prose" and value.start == run[-1].end):
            yield Value("".join(each.text for each in run), run[0].start, run[-1].end, parent=run[0].parent)
            run = []
        if value and value.kind == "prose":
            run.append(value)
        elif value:
            yield value
