"""Reads prose, which is whatever no other reader takes, and stops wherever a structure may start within a line."""

import re

from gates.readers.base import Cursor, Reading, Unfinished
from gates.readers.headers import LONGEST_HEADER, QUOTED_CELL
from gates.readers.sql import STATEMENT
from gates.text.values import Value

__all__ = ["ProseReader"]

# A line's end, or the start of a structure. Each group but `end` is named for the reader of that structure.
_STOP = re.compile(rf"(?P<json>[{{\[\"])|(?P<markup><)|(?P<end>\n|\r\n?)|(?=[IiRrCc])(?P<sql>{STATEMENT})")
# What the next chunk could make INSERT INTO, REPLACE INTO, CREATE TABLE or COPY of.
_UNFINISHED_STATEMENT = re.compile(r"(?i)\b[irc][a-z]{0,6}(?: [a-z]{0,7}){0,3}\Z")
_LABEL_BEFORE = re.compile(r"""(?:[\w'-]+ ){0,3}[\w.-]+(?=["']?(?: is| are| ?[:=])? ?\Z)""")
_FOOTNOTE = re.compile(r"\[\d{1,6}\]")
_DOUBLE_QUOTED = re.compile(r'"|\{\s*"\w')
_LABEL_REACH = 80
# Just enough to tell that a line is too long for a header.
_KEPT_OF_A_LINE = LONGEST_HEADER + 1


class ProseReader:
    """Takes any text, a line or less at a time. It keeps the line so far, which tells what a bracket in it means."""

    name = "prose"

    def __init__(self) -> None:
        self.line = ""
        """What has been read of the current line. Empty at a line's start."""
        self.last_line = ""
        self._in_quotation = False
        self._in_quoted_cell = False

    def read(self, cursor: Cursor) -> Reading:
        """Read to the line's end, or to the next place where a structure may start."""
        text = cursor.text
        start = cursor.start
        stop = _STOP.search(text, start if text[start] in "\r\n" else start + 1)
        end = len(text)
        if stop:
            end = stop.end() if stop["end"] else stop.start()
        elif not cursor.last and (words := _UNFINISHED_STATEMENT.search(text, max(start, end - _LABEL_REACH))):
            end = words.start()
        if end == start:
            raise Unfinished
        prose = text[start:end]
        self.line = (self.line + prose)[-_KEPT_OF_A_LINE:]
        self._in_quotation ^= prose.count('"') % 2 == 1
        if prose[-1] in "\r\n":
            self._end_line()
        return Reading([Value(prose, start, end)], end)

    def structure_at(self, cursor: Cursor) -> str | None:
        """The name of the reader whose structure may start right at the cursor."""
        stop = _STOP.match(cursor.text, cursor.start)
        if not stop or stop["end"] or (stop["json"] and not self._may_start_json(cursor)):
            return None
        return stop.lastgroup

    def label(self) -> tuple[str, ...]:
        """Return the last words of the line so far, as the keys of a structure that follows them."""
        label = _LABEL_BEFORE.search(self.line[-_LABEL_REACH:])
        return (label[0],) if label else ()

    def _end_line(self) -> None:
        """Start a new line, and keep the one that has ended as `last_line`."""
        # A quotation ends with its line, unless it could be a cell of a table that has no header.
        self._in_quoted_cell = self._in_quotation and (self._in_quoted_cell or bool(QUOTED_CELL.search(self.line)))
        self._in_quotation = self._in_quoted_cell
        self.last_line = self.line.rstrip("\r\n")
        self.line = ""

    def _may_start_json(self, cursor: Cursor) -> bool:
        """Whether the mark at the cursor can open JSON. An index, a footnote and a bracket in a quotation cannot."""
        opener = cursor.text[cursor.start]
        before = self.line[-1:]
        if opener == '"' and before == '"':
            return False
        is_index = before.isalnum() or before in ("]", ")", "_")
        if opener == "[" and (is_index or (before and _FOOTNOTE.match(cursor.text, cursor.start))):
            return False
        # A masked number gains quotation marks, which would end a quotation that it stands in.
        return not self._in_quotation or bool(_DOUBLE_QUOTED.match(cursor.text, cursor.start))
