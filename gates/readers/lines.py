"""Chooses the reader for each line of a text."""

import re
from dataclasses import replace

from gates.readers.aligned import AlignedReader
from gates.readers.base import Cursor, Reader, Reading
from gates.readers.code import CodeReader
from gates.readers.code_lines import signature_of
from gates.readers.delimited import DelimitedReader
from gates.readers.headers import LONGEST_HEADER, may_be_header
from gates.readers.json import JsonReader
from gates.readers.mail import MailReader
from gates.readers.markup import MarkupReader
from gates.readers.prose import ProseReader
from gates.readers.scripts import ScriptLines
from gates.readers.settings import SettingsReader
from gates.readers.sql import STATEMENT, SqlReader
from gates.readers.yaml_block import YamlReader
from gates.text.sentences import first_boundary

__all__ = ["LineReader"]

_FENCE = re.compile(r"[ \t]*(?:```+|~~~+)[ \t]*([\w+#-]*)(?:[ :][^`,;|]{0,80})?")
_FIRST_CHARACTER = re.compile(r"[ \t]*(.?)")
_LINE_END = re.compile(r"[\r\n]")
_STARTS_SQL = re.compile(rf"([ \t]*){STATEMENT}")
_HOLDS_STRUCTURE = re.compile(
    r"""
      [ \t]* (?: [{\[]\s*["'{\[] | <[A-Za-z/] )  # JSON or a tag at its start
    | .*? \{ \s* (?:\\*"[^"]+"|'[^']+') \s* :    # or an object anywhere, as in a log's line
    """,
    re.VERBOSE,
)
_STARTS_YAML_FLOW = re.compile(
    r"""
    (?: \[ | [ ]*(?:-[ ])+ | [ ]*[a-z_]\w*:[ ] ) [\[{]{1,2}          # a bracket, after another or a dash or a key,
    (?! true | false | null | None | True | False | [A-Z_]+_\w+\] )  # and then what neither JSON nor a mask has
    (?: [A-Za-z_][^][,:]*[:,][ ] | (?<=:[ ]\[)['\d] )
    """,
    re.VERBOSE,
)
_MAY_START_YAML_FLOW = re.compile(r"\[[\[{]{1,2}(?:[A-Za-z_][\w@. -]*[:,]?)?")
_NO_SENTENCE = re.compile(
    r"""
      [={};\t|] | \w\(                                         # the punctuation of code or of a table
    | ^[ ][ ] | ^[ \t]*["'`\#/<@+]                             # the start of code, a comment or a string
    | ^[ \t]* (?: -?[ ]?[a-z_][\w.-]* | (?i:from|to|cc|subject) ) :  # a key, or a header of mail
    """,
    re.VERBOSE,
)
# A line may be very long, so whether it is prose is judged by this much of it.
_HEAD_LENGTH = 4096


class LineReader:
    """Holds one reader for each syntax, and asks them in turn. What none of them takes is prose."""

    def __init__(self) -> None:
        self._json = JsonReader()
        self._markup = MarkupReader()
        self._sql = SqlReader()
        self._mail = MailReader()
        self._table = DelimitedReader()
        self._aligned = AlignedReader()
        self._code = CodeReader()
        self._settings = SettingsReader()
        self._yaml = YamlReader()
        self._prose = ProseReader()
        self._line_readers = (self._mail, self._code, self._aligned, self._table, self._settings, self._yaml)
        """The readers that take whole lines, in the order in which they are asked."""
        self._script = ScriptLines()
        self._active: Reader | None = None
        """The reader that is inside a structure."""
        self._in_code = False
        """Whether the current line is part of a program, even if it is read as prose."""
        self._may_be_header = False
        """Whether the current line went to prose before the table's reader had seen it."""

    @property
    def in_prose(self) -> bool:
        """Whether the next characters may continue a stretch of prose."""
        return not self._active and bool(self._prose.line or not self._table.is_open)

    def read(self, cursor: Cursor) -> Reading:
        """Read on from the cursor. Raises Unfinished if nothing can be read yet."""
        reading = self._ask(self._active, cursor) if self._active else None
        if not reading and not self._prose.line:
            reading = self._read_line(cursor)
        reading = reading or self._read_structure(cursor) or self._read_prose(cursor)
        if self._in_code:
            for value in reading.values:
                value.in_code = True
        return reading

    def end_line(self) -> None:
        """Make whatever is read next start on a new line."""
        self._prose.line = ""

    def end(self) -> None:
        """Close every structure that is still open, so that its last values get their labels."""
        for reader in (self._json, self._markup, self._aligned, self._code, self._yaml):
            reader.end()

    def _ask(self, reader: Reader, cursor: Cursor) -> Reading | None:
        """Let a reader try the text at the cursor. If it takes some, note whether it goes on and where it stopped."""
        if not (reading := reader.read(cursor)):
            return None
        self._active = reader if reading.goes_on else None
        if reading.end > cursor.start:
            # A space stands for the part of the line that this reader took.
            self._prose.line = "" if cursor.text[reading.end - 1] in "\r\n" else " "
            self._may_be_header = False
        return reading

    def _read_structure(self, cursor: Cursor) -> Reading | None:
        """Read JSON, a tag or an SQL statement, which may start anywhere in a line."""
        name = self._prose.structure_at(cursor)
        if name == self._json.name:
            return self._ask(self._json, replace(cursor, keys=self._prose.label() or cursor.keys))
        if name:
            return self._ask(self._markup if name == self._markup.name else self._sql, cursor)
        return None

    def _read_prose(self, cursor: Cursor) -> Reading:
        """Read a stretch of prose. At the line's end, show it to the table's reader if that has not seen it."""
        reading = self._prose.read(cursor)
        if self._may_be_header and not self._prose.line:
            self._table.note_prose(self._prose.last_line)
            self._may_be_header = False
        return reading

    def _read_line(self, cursor: Cursor) -> Reading | None:
        """Offer the line that starts at the cursor to each reader that may take it. Returns None if it is prose."""
        if statement := _STARTS_SQL.match(cursor.text, cursor.start):
            if indentation := statement[1]:
                return Reading([], cursor.start + len(indentation))
            if reading := self._ask(self._sql, cursor):
                return reading
        readers = self._readers_for(cursor)
        fence = _FENCE.fullmatch(cursor.line().text) if readers else None
        in_script = self._script.holds(cursor)
        self._script.end_line(was_fence=bool(fence))
        if fence:
            return self._read_fence(cursor, fence[1].lower())
        if in_script and readers:
            readers = self._readers_for_script(cursor)
        is_comment = cursor.previous != self._prose.name and _first_character(cursor) == "#"
        self._in_code = in_script or is_comment
        for reader in readers:
            if reading := self._ask(reader, cursor):
                self._in_code |= reader is self._code
                self._note_line(cursor, reader)
                return reading
        self._note_line(cursor, self._prose)
        self._may_be_header = not readers
        return None

    def _read_fence(self, cursor: Cursor, language: str) -> Reading:
        """Read the line that opens or closes a Markdown fence. One that names a language always opens."""
        cursor.fence = language if cursor.fence is None or language else None
        self._table.end_unless_personal()
        self._code.end()
        self._yaml.end()
        cursor.previous = self._prose.name
        return Reading([], cursor.line().end)

    def _note_line(self, cursor: Cursor, reader: Reader) -> None:
        """Record which reader took the line, and end the code or the YAML that it interrupts.

        A blank line or a comment interrupts nothing.
        """
        first = _first_character(cursor)
        if first in ("", "\r") or (first == "#" and reader is self._prose):
            return
        if cursor.previous == self._code.name and reader is not self._code:
            self._code.end()
        if reader not in (self._yaml, self._settings, self._prose):
            self._yaml.end()
        cursor.previous = reader.name

    def _readers_for(self, cursor: Cursor) -> tuple[Reader, ...]:
        """The readers that may take the line, in order. One that is inside a table or a mail comes first."""
        for reader in (self._mail, self._table, self._aligned):
            if reader.is_open:
                others = [other for other in self._line_readers if other is not reader]
                return (reader, *others)
        if cursor.text[cursor.start] in "\r\n":
            return (self._mail,)
        line_end = _LINE_END.search(cursor.text, cursor.start, cursor.start + _HEAD_LENGTH)
        head_end = line_end.start() if line_end else cursor.start + _HEAD_LENGTH
        head = cursor.text[cursor.start : head_end]
        if cursor.previous == self._code.name or cursor.fence:
            return self._readers_after_code(head)
        if not line_end and _MAY_START_YAML_FLOW.fullmatch(head):
            cursor.require_more(_HEAD_LENGTH)
        if _STARTS_YAML_FLOW.match(head):
            return (self._yaml, self._code)
        # These readers wait for a line's end, and a stream must not wait for that of a paragraph or of long JSON.
        if _starts_as_prose(head) or _holds_data(head):
            self._yaml.end()
            return ()
        if len(head) < _HEAD_LENGTH or signature_of(head):
            return self._line_readers
        longest_header = cursor.text[cursor.start : cursor.start + LONGEST_HEADER + 1]
        line = _LINE_END.split(longest_header, maxsplit=1)[0]
        return self._line_readers if may_be_header(line) else ()

    def _readers_after_code(self, head: str) -> tuple[Reader, ...]:
        """The readers that may take a line that starts with `head`, and follows code or is in a named fence."""
        if head.startswith(('{"', '[{"', '[["')):
            return ()
        if _HOLDS_STRUCTURE.match(head):
            return (self._code,)
        return self._line_readers

    def _readers_for_script(self, cursor: Cursor) -> tuple[Reader, ...]:
        """The readers that may take a line of a shell script. A fence may also show the tables that it prints."""
        if cursor.fence:
            return (self._aligned, self._table, self._settings, self._yaml)
        return (self._settings, self._yaml)


def _first_character(cursor: Cursor) -> str:
    """The line's first character after its indentation. It is empty, or a carriage return, if the line is blank."""
    first = _FIRST_CHARACTER.match(cursor.text, cursor.start)
    assert first
    return first[1]


def _starts_as_prose(head: str) -> bool:
    """Whether a line starts with a whole sentence."""
    end = first_boundary(head)
    return end > 0 and not _NO_SENTENCE.search(head, 0, end)


def _holds_data(head: str) -> bool:
    """Whether a line holds JSON or markup that is not part of a statement of code."""
    if not _HOLDS_STRUCTURE.match(head):
        return False
    before_object = head.partition("{")[0]
    return not signature_of(before_object + "{")
