"""Chooses the reader for each line of a text. What none of them takes is prose, in which a structure may start."""

import re

from gates.readers.aligned import AlignedReader
from gates.readers.base import Cursor, Reader, Reading, Unfinished
from gates.readers.code import CodeReader
from gates.readers.code_lines import signature_of
from gates.readers.delimited import DelimitedReader, may_be_header
from gates.readers.json import JsonReader
from gates.readers.mail import MailReader
from gates.readers.markup import MarkupReader
from gates.readers.scripts import ScriptLines
from gates.readers.settings import SettingsReader
from gates.readers.sql import STATEMENT, SqlReader
from gates.text.sentences import first_boundary
from gates.text.values import Value

__all__ = ["LineReader"]

_FENCE = re.compile(r"[ \t]*(?:```+|~~~+)[ \t]*([\w+#-]*)(?:[ :][^`,;|]{0,80})?")
_COMMENT = re.compile(r"[ \t]*#")
_LINE_END = re.compile(r"[\r\n]")
_STOP = re.compile(rf"[{{\[\"<\n]|\r\n?|(?=[IiRrCc]){STATEMENT}")
_STARTS_SQL = re.compile(rf"([ \t]*){STATEMENT}")
_UNFINISHED_WORDS = re.compile(r"(?i)\b(?:i|r|c)[a-z]{0,6}(?: [a-z]{0,7}){0,3}\Z")
_STARTS_STRUCTURE = re.compile(r"""[ \t]*(?:[{\[]\s*["'{\[]|<[A-Za-z/])|.*?\{\s*(?:\\*"[^"]+"|'[^']+')\s*:""")
_STARTS_YAML_FLOW = re.compile(
    r"""(?: \[ | [ ]*(?:-[ ])+ | [ ]*[a-z_]\w*:[ ] ) [\[{]{1,2}  # a bracket, after another or a dash or a key,
    (?! true | false | null | None | True | False | [A-Z_]+_\w+\] )  # and then what neither JSON nor a mask has
    (?: [A-Za-z_][^][,:]*[:,][ ] | (?<=:[ ]\[)['\d] )""",
    re.VERBOSE,
)
_MAY_START_YAML_FLOW = re.compile(r"\[[\[{]{1,2}(?:[A-Za-z_][\w@. -]*[:,]?)?")
_NO_SENTENCE = re.compile(r"""[={};\t|]|\w\(|^[ \t]*(?:["'`#/<@+]|-? ?[a-z_][\w.-]*:|(?i:from|to|cc|subject):)|^  """)
_LABEL_BEFORE = re.compile(r"""(?:[\w'-]+ ){0,3}[\w.-]+(?=["']?(?: is| are| ?[:=])? ?\Z)""")
_FOOTNOTE = re.compile(r"\[\d{1,6}\]")
_QUOTED_CELL = re.compile(r'(?:^|[,;\t|])"')
_DOUBLE_QUOTED = re.compile(r'"|\{\s*"\w')
# A line of prose may be very long, so whether it is prose is judged by this much of it.
_HEAD = 4096
_LABEL_REACH = 80
_LONGEST_HEADER = 65_536


class LineReader:
    """Holds one reader for each syntax, and asks them in turn."""

    def __init__(self) -> None:
        self._json = JsonReader()
        self._markup = MarkupReader()
        self._sql = SqlReader()
        self._mail = MailReader()
        self._table = DelimitedReader()
        self._aligned = AlignedReader()
        self._code = CodeReader()
        self._settings = SettingsReader()
        self._script = ScriptLines()
        self._in_code = False
        """Whether the current line is part of a program, even if it is read as prose."""
        self._active: Reader | None = None
        self._line = ""
        """The prose that has been read of the current line. Empty at a line's start."""
        self._may_be_header = False
        self._in_quotation = False
        self._in_quoted_cell = False

    @property
    def in_prose(self) -> bool:
        """Whether the next characters may continue a stretch of prose."""
        return not self._active and bool(self._line or not self._table.is_open)

    def read(self, cursor: Cursor) -> Reading:
        """Read on from the cursor. Raises Unfinished if nothing can be read yet."""
        reading = self._read(cursor)
        for value in reading.values if self._in_code else ():
            value.in_code = True
        return reading

    def _read(self, cursor: Cursor) -> Reading:
        if self._active:
            reading = self._active.read(cursor)
            assert reading
            return self._taken(self._active, reading, cursor)
        if not self._line and (reading := self._read_line(cursor)):
            return reading
        return self._read_prose(cursor)

    def end_line(self) -> None:
        """The text has ended. If more is read, it starts on a new line."""
        self._line = ""

    def end(self) -> None:
        """Close every structure that is still open, so that its last values get their labels."""
        for reader in (self._json, self._markup, self._aligned, self._code, self._settings):
            reader.end()

    def _taken(self, reader: Reader, reading: Reading, cursor: Cursor) -> Reading:
        self._active = reader if reading.goes_on else None
        if reading.end > cursor.start:
            self._line = "" if cursor.text[reading.end - 1] in "\r\n" else " "
            self._may_be_header = False
        return reading

    def _read_line(self, cursor: Cursor) -> Reading | None:
        """None for a line of prose."""
        if statement := _STARTS_SQL.match(cursor.text, cursor.start):
            if statement[1]:
                return Reading([], statement.end(1))
            if reading := self._sql.read(cursor):
                return self._taken(self._sql, reading, cursor)
        readers = self._readers_for(cursor)
        fence = _FENCE.fullmatch(cursor.line().text) if readers else None
        in_script = self._script.holds(cursor)
        self._script.end_line(was_fence=bool(fence))
        if fence:
            return self._read_fence(cursor, fence[1].lower())
        if in_script and readers:
            # A fence may show what its commands print, too.
            readers = (self._aligned, self._table, self._settings) if cursor.fence else (self._settings,)
        self._in_code = in_script or (
            cursor.previous != "prose" and _COMMENT.match(cursor.text, cursor.start) is not None
        )
        for reader in readers:
            if reading := reader.read(cursor):
                self._in_code |= reader is self._code
                self._note_line(cursor, reader.name)
                return self._taken(reader, reading, cursor)
        self._note_line(cursor, "prose")
        self._may_be_header = not readers
        return None

    def _read_fence(self, cursor: Cursor, language: str) -> Reading:
        cursor.fence = language if cursor.fence is None or language else None
        self._table.end_unless_personal()
        self._code.end()
        self._settings.end()
        cursor.previous = "prose"
        return Reading([], cursor.line().end)

    def _note_line(self, cursor: Cursor, name: str) -> None:
        start = cursor.text[cursor.start : cursor.start + _LABEL_REACH].lstrip(" \t")[:1]
        if start in ("", "\r", "\n") or (start == "#" and name == "prose"):
            return
        if cursor.previous == self._code.name != name:
            self._code.end()
        if name not in (self._settings.name, "prose"):
            self._settings.end()
        cursor.previous = name

    def _readers_for(self, cursor: Cursor) -> tuple[Reader, ...]:
        """The readers that may take the line, in order. A stream must not wait for the end of a paragraph."""
        everyone = (self._mail, self._code, self._aligned, self._table, self._settings)
        if self._mail.is_open:
            return everyone
        if cursor.text[cursor.start] in "\r\n" and not (self._table.is_open or self._aligned.is_open):
            return (self._mail,)
        if self._table.is_open:
            return (self._table, self._mail, self._code, self._aligned, self._settings)
        if self._aligned.is_open:
            return (self._aligned, self._mail, self._code, self._table, self._settings)
        line_end = _LINE_END.search(cursor.text, cursor.start, cursor.start + _HEAD)
        head = cursor.text[cursor.start : line_end.start() if line_end else cursor.start + _HEAD]
        if cursor.previous == self._code.name or cursor.fence:
            if head.startswith(('{"', '[{"', '[["')):
                return ()
            return (self._code,) if _STARTS_STRUCTURE.match(head) else everyone
        if not line_end and _MAY_START_YAML_FLOW.fullmatch(head):
            cursor.wait(_HEAD)
        if _STARTS_YAML_FLOW.match(head):
            return (self._settings, self._code)
        if _starts_as_prose(head) or (_STARTS_STRUCTURE.match(head) and not signature_of(head.partition("{")[0] + "{")):
            self._settings.end()
            return ()
        if len(head) < _HEAD or signature_of(head):
            return everyone
        line = _LINE_END.split(cursor.text[cursor.start : cursor.start + _LONGEST_HEADER + 1], maxsplit=1)[0]
        return everyone if may_be_header(line) else ()

    def _read_prose(self, cursor: Cursor) -> Reading:
        """Read to the line's end, or to a structure in it."""
        text, start = cursor.text, cursor.start
        if reading := self._read_structure(cursor):
            return reading
        stop = _STOP.search(text, start if text[start] in "\r\n" else start + 1)
        end = len(text)
        if stop:
            end = stop.end() if stop[0].isspace() else stop.start()
        elif not cursor.last and (words := _UNFINISHED_WORDS.search(text, max(start, end - _LABEL_REACH))):
            end = words.start()
        if end == start:
            raise Unfinished
        prose = text[start:end]
        self._line = (self._line + prose)[-_LONGEST_HEADER - 1 :]
        self._in_quotation ^= prose.count('"') % 2 == 1
        if prose[-1] in "\r\n":
            self._end_prose_line()
        return Reading([Value(prose, start, end)], end)

    def _end_prose_line(self) -> None:
        # A quotation ends with its line, unless it could be a cell of a table that has no header.
        self._in_quoted_cell = self._in_quotation and (self._in_quoted_cell or bool(_QUOTED_CELL.search(self._line)))
        self._in_quotation = self._in_quoted_cell
        if self._may_be_header:
            self._table.note_prose(self._line.rstrip("\r\n"))
        self._line = ""
        self._may_be_header = False

    def _read_structure(self, cursor: Cursor) -> Reading | None:
        """JSON, a tag or an SQL statement that starts right at the cursor."""
        stop = _STOP.match(cursor.text, cursor.start)
        if not stop or stop[0].isspace():
            return None
        reader: Reader = self._sql
        if stop[0] == "<":
            reader = self._markup
        elif len(stop[0]) == 1:
            if not self._may_start_json(cursor):
                return None
            reader = self._json
        keys = cursor.keys
        if reader is self._json and (label := _LABEL_BEFORE.search(self._line[-_LABEL_REACH:])):
            cursor.keys = (label[0],)
        try:
            reading = reader.read(cursor)
        finally:
            cursor.keys = keys
        return self._taken(reader, reading, cursor) if reading else None

    def _may_start_json(self, cursor: Cursor) -> bool:
        opener, before = cursor.text[cursor.start], self._line[-1:]
        if opener == '"' and before == '"':
            return False
        is_index = before.isalnum() or before in ("]", ")", "_")
        if opener == "[" and (is_index or (before and _FOOTNOTE.match(cursor.text, cursor.start))):
            return False
        # A masked number gains quotation marks, which would end a quotation that it stands in.
        return not self._in_quotation or bool(_DOUBLE_QUOTED.match(cursor.text, cursor.start))


def _starts_as_prose(head: str) -> bool:
    """Whether a line starts with a whole sentence."""
    end = first_boundary(head)
    return end > 0 and not _NO_SENTENCE.search(head, 0, end)
