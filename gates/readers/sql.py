"""Reads the rows of SQL dumps, which INSERT and COPY statements hold, under the columns that the dump names."""

import re

from gates.readers.base import Cursor, Reading, Unfinished
from gates.readers.rows import Columns, columns_of, label_row
from gates.text.edits import Edited
from gates.text.values import Value

__all__ = ["STATEMENT", "SqlReader"]

_INSERT_WORDS = r"(?:insert|replace)(?: or \w+| ignore)? into\b|insert(?= \[)"
STATEMENT = rf"\b(?:(?i:{_INSERT_WORDS}|create table\b)|COPY(?= [\w.\"]+ (?:\(|FROM)))"
"""How the statements start that this reader takes."""

# A name that is bare, or quoted as any of the databases do it.
_NAME = r"""(?:[\w$]++|"[^"\n]++"|`[^`\n]++`|\[[^]\n]++\]|'[^'\n]++')"""
_TABLE = rf"(?:{_NAME}\.){{0,2}}(?P<table>{_NAME})"
_COLUMN_LIST = rf"(?:\s*\((?P<columns>\s*{_NAME}(?:\s*,\s*{_NAME})*+\s*)\))?"
_INSERT = re.compile(rf"(?i)(?:{_INSERT_WORDS})\s+{_TABLE}{_COLUMN_LIST}\s*values\s*(?=\()")
_COPY = re.compile(rf"COPY\s+{_TABLE}{_COLUMN_LIST}\s+(?i:from stdin)[^;\n]*;\r?\n")
_CREATE = re.compile(rf"(?i)create table\s+(?:if not exists\s+)?{_TABLE}\s*\((?P<body>[^;]*+)(?:;|\Z)")
# A statement that has not ended, and has nothing in it so far that a sentence would have.
_UNFINISHED = re.compile(r"(?:[^;.!?]|\.(?! ))*+;?\r?\Z")
_CONSTRAINT = re.compile(r"(?i)(?:primary|foreign|unique|key|index|constraint|check|fulltext)\b")
_TOKEN = re.compile(
    r"""\s*+ (?:
      [NEne]? (?P<mysql> '(?:[^'\\]++|''|\\.)*+' ) (?=\s*+[,):|])  # MySQL escapes with backslashes,
    | [NEne]? (?P<standard> '(?:[^']++|'')*+' )                    # and the others do not
    | (?P<double> "(?:[^"\\]++|""|\\.)*+" )
    | (?P<number> -?\d++(?:\.\d++)? ) (?=\s*+[,):])
    | (?P<mark> [(),] )
    | (?P<other> [^\s(),;'"]++ )
    )""",
    re.VERBOSE | re.DOTALL,
)
_NEXT_ROW = re.compile(r"\s*+,?\s*+(?=\()")
_ESCAPE = re.compile(r"''|\\[\\'\"nrt]")
_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
# These bound memory, and how long a stream waits.
_LONGEST_HEAD = 16_384
_MAX_TABLES = 1000


class SqlReader:
    """Reads a statement's head and then its rows. One that names no columns has those of its CREATE TABLE."""

    name = "sql"

    def __init__(self) -> None:
        self._tables: dict[str, Columns] = {}
        self._columns: Columns = []
        self._statement: str = ""
        """`insert` or `copy`, while the rows of one are being read."""

    def read(self, cursor: Cursor) -> Reading | None:
        """Read the next row, or the head of an INSERT or a COPY. A CREATE TABLE is noted and left to other readers."""
        if self._statement == "copy":
            return self._read_copied_row(cursor)
        if self._statement == "insert":
            return self._read_inserted_row(cursor)
        limit = cursor.start + _LONGEST_HEAD
        for name, pattern in (("insert", _INSERT), ("copy", _COPY)):
            if head := pattern.match(cursor.text, cursor.start, limit):
                labels = [_unquoted(column) for column in re.findall(_NAME, head["columns"] or "")]
                self._columns = columns_of(labels) or self._tables.get(_unquoted(head["table"]), [])
                self._statement = name
                return Reading([], head.end(), goes_on=True)
        if not cursor.last and _UNFINISHED.match(cursor.text, cursor.start, limit):
            cursor.require_more(_LONGEST_HEAD)
        if (create := _CREATE.match(cursor.text, cursor.start, limit)) and len(self._tables) < _MAX_TABLES:
            self._tables[_unquoted(create["table"])] = columns_of(_defined_columns(create["body"]))
        return None

    def _read_inserted_row(self, cursor: Cursor) -> Reading:
        """Read the next row in brackets, or end the INSERT if there is none."""
        opening = _NEXT_ROW.match(cursor.text, cursor.start)
        if not opening:
            if not cursor.text[cursor.start : cursor.start + _LONGEST_HEAD].strip(", \t\r\n"):
                cursor.require_more(_LONGEST_HEAD)
            self._statement = ""
            return Reading([], cursor.start)
        cells, end, is_closed = _tuple_at(cursor, opening.end())
        label_row([cell[0] if cell else None for cell in cells], self._columns)
        for cell in cells:
            for value in cell:
                value.keys = cell[0].keys
        if not is_closed:
            self._statement = ""
        return Reading([value for cell in cells for value in cell], end, goes_on=is_closed)

    def _read_copied_row(self, cursor: Cursor) -> Reading:
        """Read the next line of cells with tabs between them, or end the COPY if there is none."""
        line = cursor.line()
        if line.text.strip() in ("\\.", "") or (len(self._columns) > 1 and "\t" not in line.text):
            self._statement = ""
            return Reading([], cursor.start)
        cells = []
        start = line.start
        for text in line.text.split("\t"):
            cells.append(None if text == "\\N" else Value(text, start, start + len(text), "field"))
            start += len(text) + 1
        label_row(cells, self._columns)
        return Reading([cell for cell in cells if cell], line.end, goes_on=True)


def _tuple_at(cursor: Cursor, start: int) -> tuple[list[list[Value]], int, bool]:
    """The values in each cell of a row, where it ends, and whether it was closed there."""
    cells: list[list[Value]] = [[]]
    depth = 0
    while token := _TOKEN.match(cursor.text, start):
        if token["standard"] and "\\" in token["standard"] and not cursor.last and "\n" not in cursor.text[start:]:
            raise Unfinished  # The rest may show that the backslash was an escape.
        start = token.end()
        if token["mark"] == "(":
            depth += 1
        elif token["mark"] == ")":
            depth -= 1
        if depth == 0:
            return cells, start, True
        if token["mark"] == "," and depth == 1:
            cells.append([])
        elif value := _literal_value(token):
            cells[-1].append(value)
    if not cursor.text[start : start + _LONGEST_HEAD].lstrip().startswith(";"):
        cursor.require_more()
    return cells, start, False


def _literal_value(token: re.Match[str]) -> Value | None:
    """Make the value of a number or a string. Returns None for any other token."""
    if token["number"]:
        return Value(token["number"], *token.span("number"), "number", quoting="sql")
    if token.lastgroup not in ("mysql", "standard", "double"):
        return None
    start, end = token.span(token.lastgroup)
    written = token.string[start + 1 : end - 1]
    escapes = re.finditer("''", written) if token["standard"] else _ESCAPE.finditer(written)
    decoded = Edited(written, ((*escape.span(), _CHARACTERS.get(escape[0][1], escape[0][1])) for escape in escapes))
    return Value(decoded.text, start + 1, end - 1, "field", quoting="sql", decoded=decoded)


def _defined_columns(body: str) -> list[str]:
    """Return the names of the columns that the body of a CREATE TABLE defines."""
    # Brackets, defaults and comments go first, since they may hold commas.
    flat = re.sub(r"\([^()]*\)|'[^']*'(?=\s*[,)])|--[^\n]*", "", body)
    definitions = [definition.strip() for definition in flat.split(",")]
    names = [re.match(_NAME, definition) for definition in definitions if not _CONSTRAINT.match(definition)]
    return [_unquoted(name[0]) for name in names if name]


def _unquoted(name: str) -> str:
    return name.strip("\"`[]'").lower()
