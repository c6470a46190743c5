"""Reads tables whose cells a character parts: CSV, TSV, Markdown, LaTeX, and the grids of database shells."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gates.readers.base import LONGEST_VALUE, Cursor, Line, Reading, doubled_value
from gates.readers.rows import UNLABELLED, Columns, columns_of, heads_values, is_label, label_row
from gates.text.labels import field_of, is_personal, type_of
from gates.text.mask_format import MASK
from gates.text.values import Kind, Value

__all__ = ["LONGEST_HEADER", "DelimitedReader", "heads_personal_data", "may_be_header"]

_SEPARATORS = ",;\t|│┃┆\x1f&"
_BARS = "|│┃┆"
_ONE_COLUMN = "\0"
LONGEST_HEADER = 65_536
_MOST_HEADER_LINES = 8
_MOST_LABEL_WORDS = 4
_MOST_SUSPECTS = 16
# A table is over after this many lines on end that do not fit it. Until one row has, it may well be no table.
_PATIENCE = 50
_FIRST_PATIENCE = 4

_LOOKS_LIKE_A_VALUE = re.compile(
    r"""
      \w@\w | \d{5} | \d\d[./-]\d\d[./-]\d | \d{3}[ -]\d\d  # an email address, a long number or a date
    | ^\W*\d[\d\W]*$ | ^[{\[]\W | \[[A-Z_]+_\w+\]           # a figure, JSON or a mask
    """,
    re.VERBOSE,
)
# Years and dates head columns too, but an email address, a long number or a mask of one belongs to a row.
_ROW_MARK = re.compile(r"\w@\w|\d{7}|\d{3}[ -]\d\d+[ -]\d{4}|\[(?!NAME|COMPANY)[A-Z_]+_\w+\]")
_LONG_CELL = re.compile(rf"(?<![^{_SEPARATORS}])[^{_SEPARATORS}]{{301}}")
_PHRASE = re.compile(r"(?i)[:=]\s*\S|[.!]$|-----|\b(?:the|your|my|an?|and|or|is)\s")
_SENTENCE = re.compile(r"^[ \t]*$|(?:\S+ +){12}|[a-z]{4}[.!?:]$|:\s")
_CODE = re.compile(
    r"""
      \w\(\w*(?:,|\)[:;]|$) | [{}=] | /\*                                  # a call, a block or an assignment
    | :[ ][|>][-+]?(?:[ ]\#.*)?$                                        # the start of a block of YAML
    | ^\s*(?:import|from|return|def|if|for|const|let|var|[\#/*]+)[ ]    # a statement or a comment
    """,
    re.VERBOSE,
)
_LONE_LABEL = re.compile(r"\ufeff?\"?[^\W\d][\w ()'.-]{0,60}\"?")
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_CELL = re.compile(r'(?:^|[,;\t|])"')
_PLAIN_LABEL = re.compile(r"[^\W\d][\w .#%/()?-]{0,60}|\[(?:NAME|COMPANY)_\w+\]")
_WORDS = re.compile(r"[^\W\d_]+(?:[ _-][^\W\d_]+)*(?:[ _-](?:\d\d?|(?:19|20)\d\d))?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_RULE = re.compile(r"[\s|+:]*+[=\u2500-\u257f-][\s|+:=\u2500-\u257f-]*+")
_LATEX_RULE = re.compile(r"\s*\\(?:(?:top|mid|bottom)rule|hline|end(?:first|last)?(?:head|foot))\s*")
_QUOTED_WORDS = re.compile(r'"[^"]*"(?: "[^"]*")+ ?')
_LATEX_ROW_END = "\\\\"
_OTHER_SYNTAX = re.compile(r"""[ \t]*(?:```|\{\s*(?:["']|\Z)|\[\s*(?:\{|\Z))|[^,;\t|"]*\{\s*"[^"]+"\s*:""")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_VALUE))


@dataclass
class _Table:
    separator: str
    is_tight: bool
    """Whether no space follows its separators, as one does in prose."""
    columns: Columns
    quote: str
    other_labels: tuple[str, ...] = ()
    """Labels from later lines that may have been the header of another table."""
    is_confirmed: bool = False
    """Whether a row has fitted it."""
    misfits: int = field(default=0, init=False)
    after_blank: bool = field(default=False, init=False)

    @cached_property
    def personal(self) -> tuple[str, ...]:
        """The labels of the columns that hold personal data."""
        return tuple(keys[-1] for keys in self.columns if is_personal(*keys))

    @cached_property
    def pair_columns(self) -> tuple[int, int] | None:
        """In a table of fields and their values, the column of the labels and that of the values."""
        labels = [keys[-1] for keys in self.columns]
        if _value_comes_first(labels):
            return 1, 0
        return next(((place - 1, place) for place in range(1, len(labels)) if heads_values(labels[place])), None)

    @property
    def suspects(self) -> tuple[str, ...]:
        """What a line that does not fit may hold anywhere."""
        return tuple(dict.fromkeys((*self.other_labels, *self.personal)))

    @property
    def is_over(self) -> bool:
        is_likely = self.is_confirmed or (self.is_tight and self.personal)
        return self.misfits >= (_PATIENCE if is_likely else _FIRST_PATIENCE)


class DelimitedReader:
    """Finds a table by its header, and reads its rows with the `csv` module."""

    name = "table"

    def __init__(self) -> None:
        self._table: _Table | None = None

    @property
    def is_open(self) -> bool:
        """Whether the next line may be a row."""
        return self._table is not None

    def read(self, cursor: Cursor) -> Reading | None:
        line = cursor.line()
        if self._table and self._is_another_syntax(self._table, line.text):
            return None
        if _LATEX_RULE.fullmatch(line.text):
            return Reading([], line.end)
        if self._table and _RULE.fullmatch(line.text):
            self._table.is_confirmed = True
            return Reading([], line.end)
        if not self._table and (row := _row_without_header(line)):
            return row
        record = line if self._table else _with_wrapped_labels(cursor, line)
        header = _header_in(record.text, line.start)
        if header and (not self._table or _is_next_header(self._table, header[0], line.text)):
            self._table = header[0]
            return Reading(header[1], record.end)
        if not self._table:
            return None
        reading = _row(self._table, cursor, line)
        if self._table.is_over:
            self._table = None
        return reading

    def note_prose(self, line: str) -> None:
        """A line with a whole sentence is read as prose, so that a stream need not wait. It may be a header too."""
        header = _header_in(line, 0)
        if header and header[0].is_tight and header[0].personal:
            self._table = header[0]

    def end_unless_personal(self) -> None:
        """A fence ends a table. One with personal columns goes on, in case the fence was a malformed row."""
        if self._table and self._table.personal:
            self._table.after_blank = True
        else:
            self._table = None

    def _is_another_syntax(self, table: _Table, line: str) -> bool:
        if not _OTHER_SYNTAX.match(line):
            return False
        # A row's first cell may itself be JSON or three backticks.
        cells, _ = _cells(Cursor(line, last=True), table.separator)
        is_row = len(cells) == len(table.columns) > 1 and not line.rstrip().endswith(("}", "},", "{"))
        if table.personal and (is_row or (len(cells) > 1 and "```" in line)):
            return False
        if not table.personal:
            self._table = None
        return True


def may_be_header(line: str) -> bool:
    """False if no line that starts so is a header."""
    return len(line) <= LONGEST_HEADER and not _LONG_CELL.search(line)


def heads_personal_data(line: str) -> bool:
    """Whether a line is the header of a table with a personal column."""
    header = _header_in(line, 0)
    return bool(header and header[0].personal)


def _with_wrapped_labels(cursor: Cursor, first: Line) -> Line:
    """A line, with the next few if a label in quotation marks is wrapped over them."""
    if first.text.count('"') % 2 and _QUOTED_CELL.search(first.text) and '"""' not in first.text:
        for line in itertools.islice(cursor.lines(first.end), _MOST_HEADER_LINES):
            record = cursor.text[first.start : line.start + len(line.text)]
            if record.count('"') % 2 == 0:
                return Line(record, first.start, line.end)
    return first


def _separator_of(line: str) -> str:
    if _QUOTED_WORDS.fullmatch(line):
        return " "
    unquoted = _QUOTED.sub("", line)
    candidates = _SEPARATORS if line.rstrip().endswith(_LATEX_ROW_END) else _SEPARATORS.removesuffix("&")
    separator = max(candidates, key=unquoted.count)
    return separator if separator in unquoted else _ONE_COLUMN


def _header_in(line: str, start: int) -> tuple[_Table, list[Value]] | None:
    """The table that the line at `start` would be the header of, and the line's cells."""
    separator = _separator_of(line)
    if separator == _ONE_COLUMN and not _LONE_LABEL.fullmatch(line):
        return None
    if not may_be_header(line) or _CODE.search(line) or re.fullmatch(r"\t+[^\t]*", line):
        return None
    quote = "'" if line.startswith("'") and f"'{separator}'" in line else '"'
    cells, _ = _cells(Cursor(line, last=True), separator, quote)
    if not cells or (cells[0].kind == "broken" and line.count('"') % 2):
        return None
    labels = [cell.text.strip() for cell in cells]
    is_tight = len(cells) > 1 and _is_tight(line, separator)
    if not _are_labels(labels, is_tight, separator):
        return None
    table = _Table(separator, is_tight, columns_of(labels), quote)
    _pair_up(cells)
    for cell in cells:
        # The line may also be a label and its value.
        if _ROW_MARK.search(cell.text):
            cell.suspects = table.personal
        cell.start += start
        cell.end += start
        cell.kind = "key" if cell.kind == "field" else "broken"
    return table, cells


def _are_labels(labels: Sequence[str], is_tight: bool, separator: str) -> bool:
    if any(label.count("(") != label.count(")") for label in labels):
        return False
    # A function's documentation has such rows, each with a parameter and what it means.
    if len(labels) == 2 and labels[0].endswith(":") and not (labels[1].endswith(":") or is_personal(labels[0])):
        return False
    if not is_tight:
        if any(_LOOKS_LIKE_A_VALUE.search(label) for label in labels):
            return False
        if separator not in _BARS and any(_is_phrase(label) for label in labels):
            return False
    if any(is_personal(label) and not _LOOKS_LIKE_A_VALUE.search(label) for label in labels):
        # A list of names in code ends with a comma.
        return separator not in ",;" or len(labels) > 2 or bool(labels[-1])
    if _value_comes_first(labels):
        return True
    if any(heads_values(label) for label in labels[1:]):
        return not is_tight or all(_PLAIN_LABEL.fullmatch(label) for label in labels)
    return is_tight and _are_plain_labels(labels)


def _are_plain_labels(labels: Sequence[str]) -> bool:
    """Labels that name nothing personal make a header if some are usual ones, or most are in lower case."""
    named = [label.removeprefix("\ufeff") for label in labels if label]
    if len(named) < 2 or not all(_PLAIN_LABEL.fullmatch(label) for label in named):
        return False
    in_lower_case = sum(label[:1].islower() for label in named)
    return any(is_label(label) for label in named) or 2 * in_lower_case > len(named)


def _is_next_header(table: _Table, other: _Table, line: str) -> bool:
    """Whether a line that reads as a header is one. If it may be a row, its labels are kept in mind instead."""
    has_same_shape = (other.separator, len(other.columns)) == (table.separator, len(table.columns))
    if other.columns == table.columns or not (table.personal or has_same_shape):
        return True
    was_title = not (table.is_confirmed or table.personal) and not all(keys[-1] for keys in table.columns)
    was_lone_word = len(table.columns) == 1 and not table.is_confirmed
    differs = not has_same_shape and (len(other.personal) > 1 or was_lone_word)
    has_values = _ROW_MARK.search(line) or _LOOKS_LIKE_A_VALUE.search(other.columns[0][-1])
    if (was_title or table.after_blank or differs) and other.personal and not has_values:
        if not table.after_blank:
            other.other_labels = table.suspects[-_MOST_SUSPECTS:]
        return True
    if not MASK.search(line):
        table.other_labels = tuple(dict.fromkeys((*table.other_labels, *other.personal)))[-_MOST_SUSPECTS:]
    return False


def _row(table: _Table, cursor: Cursor, line: Line) -> Reading | None:
    """None for a line that is plainly no row, once the table has ended with a blank line."""
    cells, end = _cells(cursor, table.separator, table.quote)
    if len(cells) != len(table.columns) and f"\\{table.separator}" in line.text:
        cells, end = _escaped_cells(line, table.separator), line.end
    written = cursor.text[line.start : end].rstrip("\r\n")
    fits = len(cells) == len(table.columns) and (len(cells) > 1 or not _SENTENCE.search(written))
    is_spaced_like_prose = not _is_tight(written, table.separator) and not any(cell.quoting for cell in cells)
    if (len(cells) < 2 and not fits) or (is_spaced_like_prose and len(cells) > 1 and (table.is_tight or not fits)):
        cells, fits = [], False
    _label_cells(table, cells, fits)
    table.is_confirmed |= fits
    is_apart = table.after_blank or not (table.is_confirmed or table.is_tight)
    table.after_blank = not written.strip() or (table.after_blank and not cells)
    if cells and (fits or table.is_confirmed):
        table.misfits = 0
    elif written.strip():
        table.misfits += 1
    if cells:
        return Reading(cells, end)
    if is_apart and not _ROW_MARK.search(written):
        return None
    return Reading([Value(written, line.start, line.start + len(written), "row", suspects=table.suspects)], end)


def _label_cells(table: _Table, cells: Sequence[Value], fits: bool) -> None:
    for cell, keys in zip(cells, table.columns, strict=False):
        cell.keys = keys
    for cell in cells:
        cell.separator = table.separator
        cell.suspects = table.other_labels if fits and "\n" not in cell.text else table.suspects
    if fits and table.pair_columns:
        label_column, value_column = table.pair_columns
        cells[value_column].keys = (cells[label_column].text.strip(),)
    elif not fits or len(cells) <= 2:
        _pair_up(cells)
    elif not table.personal:
        label_row(cells, table.columns)


def _row_without_header(line: Line) -> Reading | None:
    """A line of cells, one of which is an email address."""
    separator = _separator_of(line.text)
    if "@" not in line.text or separator == _ONE_COLUMN or not _is_tight(line.text, separator):
        return None
    cells, _ = _cells(Cursor(line.text, last=True), separator)
    label_row(cells, [])
    if not any(UNLABELLED in cell.suspects and cell.kind == "field" for cell in cells):
        return None
    _pair_up(cells)
    for cell in cells:
        cell.separator = separator
        cell.start += line.start
        cell.end += line.start
    return Reading(cells, line.end)


def _value_comes_first(labels: Sequence[str]) -> bool:
    return len(labels) > 1 and labels[0].lower() == "value" and labels[1].lower() in ("key", "name", "field", "label")


def _pair_up(cells: Sequence[Value]) -> None:
    """A file of settings has no header: each line is a label and its value. Such a value is put under its label."""
    for before, cell in itertools.pairwise(cells):
        label = before.text.strip()
        if not _is_pair(label, cell, is_alone=len(cells) == 2):
            continue
        is_secret = type_of(field_of(label)) == "secret"
        cell.suspects += cell.keys[-1:]
        if is_secret or not is_personal(*cell.keys):
            cell.keys = (label,)
        if is_secret or not label.istitle():
            before.keys = ()


def _is_pair(label: str, cell: Value, is_alone: bool) -> bool:
    text = cell.text.strip()
    kind = type_of(field_of(label))
    if not kind or _is_phrase(label) or _LOOKS_LIKE_A_VALUE.search(label):
        return False
    if is_label(text) or type_of(field_of(*cell.keys)) == "secret":
        return False
    # Words are more likely the next column's label, unless they are all that follows a secret's.
    if kind == "secret":
        return is_alone or not _WORDS.fullmatch(text)
    return is_alone and not _YEAR.fullmatch(text) and not _WORDS.fullmatch(text)


def _is_phrase(label: str) -> bool:
    return label.count(" ") >= _MOST_LABEL_WORDS or bool(_PHRASE.search(label))


def _is_tight(line: str, separator: str) -> bool:
    if separator in "\t ":
        return True
    unquoted = _QUOTED.sub('""', line)
    spaced = unquoted.count(f"{separator} ") + line.endswith(f" {separator}")
    return unquoted.count(separator) > spaced


def _cells(cursor: Cursor, separator: str, quote: str = '"') -> tuple[list[Value], int]:
    """The cells of the row at the cursor, and where the next row starts.

    A row whose quotation marks are out of place ends with its line, so that it cannot swallow the rows below.
    """
    first = cursor.line()
    if separator == "&":
        cells = first.text.rstrip().removesuffix(_LATEX_ROW_END).rstrip().split(" & ")
        return list(_split_cells(cells, first.start, len(" & "), "field")), first.end
    end = first.end

    def lines() -> Iterator[str]:
        nonlocal end
        for line in cursor.lines(first.start):
            if line.start - first.start > LONGEST_VALUE:
                return
            end = line.end
            yield cursor.text[line.start : line.end]

    try:
        rows = csv.reader(lines(), delimiter=separator, quotechar=quote, skipinitialspace=separator != " ", strict=True)
        cells = next(rows, [])
    except csv.Error:
        return list(_split_cells(first.text.split(separator), first.start, 1, "broken")), first.end
    return list(_parsed_cells(cursor.text, first.start, cells, separator, quote)), end


def _escaped_cells(line: Line, separator: str) -> list[Value]:
    """The cells of a row in which a backslash escapes the separator."""
    cells = re.split(rf"(?<!\\){re.escape(separator)}", line.text)
    return list(_split_cells(cells, line.start, 1, "field"))


def _split_cells(cells: Sequence[str], position: int, gap: int, kind: Kind) -> Iterator[Value]:
    for cell in cells:
        yield Value(cell, position, position + len(cell), kind)
        position += len(cell) + gap


def _parsed_cells(text: str, position: int, cells: Sequence[str], separator: str, quote: str) -> Iterator[Value]:
    """Find where the `csv` module's cells are written."""
    for cell in cells:
        while separator != " " and text.startswith(" ", position):
            position += 1
        if not text.startswith(quote, position):
            yield Value(cell, position, position + len(cell), "row" if '"' in cell else "field")
            position += len(cell) + 1
            continue
        end = position + 1 + len(cell) + cell.count(quote)
        yield doubled_value(text, position + 1, end, quote)
        position = end + len(quote + separator)
