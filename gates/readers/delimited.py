"""Reads tables whose cells a character separates: CSV, TSV, Markdown, LaTeX, and the grids of database shells."""

import re
from collections.abc import Sequence
from functools import cached_property

from gates.readers.base import Cursor, Line, Reading
from gates.readers.cell_pairs import label_pairs
from gates.readers.cells import NO_SEPARATOR, cells_at, escaped_cells, guess_separator, is_tight
from gates.readers.headers import ROW_VALUE, Header, header_in, value_comes_first, with_wrapped_labels
from gates.readers.rows import UNLABELLED, heads_values, label_row, looks_like_a_value
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["DelimitedReader", "heads_personal_data"]

# Each suspect costs a check of every cell, so only the latest are kept.
_MAX_SUSPECTS = 16
# A table is over after this many lines on end that do not fit it. Until one row has, it may well be no table.
_MAX_MISFITS = 50
_MAX_MISFITS_IN_DOUBT = 4

_SENTENCE = re.compile(
    r"""
      ^[ \t]*$               # a blank line
    | (?:\S+[ ]+){12}        # many words
    | [a-z]{4}[.!?:]$ | :\s  # the punctuation of a sentence
    """,
    re.VERBOSE,
)
# A line that is drawn between rows.
_RULE = re.compile(r"[\s|+:]*+[=\u2500-\u257f-][\s|+:=\u2500-\u257f-]*+")
_LATEX_RULE = re.compile(r"\s*\\(?:(?:top|mid|bottom)rule|hline|end(?:first|last)?(?:head|foot))\s*")
_OTHER_SYNTAX = re.compile(
    r"""
      [ \t]* (?: ``` | \{\s*(?:["']|\Z) | \[\s*(?:\{|\Z) )  # a fence, or the start of JSON
    | [^,;\t|"]* \{\s*"[^"]+"\s*:                           # an object within the first cell, as in a log's line
    """,
    re.VERBOSE,
)


class _Table:
    """A table that is being read: its header, and how well the lines since then have fitted it."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self._other_labels: tuple[str, ...] = ()
        """Personal labels from other lines that may be the true header."""
        self.is_confirmed = False
        """Whether a row has fitted it."""
        self.after_blank = False
        """Whether a blank line has come, and no row since."""
        self._misfits = 0
        """How many lines on end have not fitted it."""

    @property
    def is_over(self) -> bool:
        """Whether so many lines have not fitted that the table must have ended."""
        is_likely = self.is_confirmed or (self.header.is_tight and self.header.personal_labels)
        return self._misfits >= (_MAX_MISFITS if is_likely else _MAX_MISFITS_IN_DOUBT)

    @property
    def _suspects(self) -> tuple[str, ...]:
        """The labels whose values may be anywhere in a line that does not fit."""
        return tuple(dict.fromkeys((*self._other_labels, *self.header.personal_labels)))

    @cached_property
    def _pair_columns(self) -> tuple[int, int] | None:
        """In a table of fields and their values, the column of the labels and that of the values."""
        labels = [keys[-1] for keys in self.header.columns]
        if value_comes_first(labels):
            return 1, 0
        for column in range(1, len(labels)):
            if heads_values(labels[column]):
                return column - 1, column
        return None

    def next_table(self, header: Header, line: str) -> "_Table | None":
        """Return the table that a later line starts, which reads as this header.

        Returns None if the line may be a row of this table. Its personal labels are then suspects for later rows.
        """
        current = self.header
        has_same_shape = header.separator == current.separator and len(header.columns) == len(current.columns)
        if header.columns == current.columns or not (current.personal_labels or has_same_shape):
            return _Table(header)

        has_empty_label = not all(keys[-1] for keys in current.columns)
        was_title = has_empty_label and not (self.is_confirmed or current.personal_labels)
        was_lone_word = len(current.columns) == 1 and not self.is_confirmed
        differs = not has_same_shape and (len(header.personal_labels) > 1 or was_lone_word)
        has_values = ROW_VALUE.search(line) or looks_like_a_value(header.columns[0][-1])
        if (was_title or self.after_blank or differs) and header.personal_labels and not has_values:
            table = _Table(header)
            if not self.after_blank:
                table._other_labels = self._suspects[-_MAX_SUSPECTS:]
            return table

        if not MASK.search(line):
            labels = dict.fromkeys((*self._other_labels, *header.personal_labels))
            self._other_labels = tuple(labels)[-_MAX_SUSPECTS:]
        return None

    def read_row(self, cursor: Cursor, line: Line) -> Reading | None:
        """Read the row at the cursor. A line that has no cells is one value, which may hold that of any column.

        Returns None for such a line if it holds no row's value, and the table may have ended or be no table at all.
        """
        cells, end = cells_at(cursor, self.header.separator, self.header.quote)
        if len(cells) != len(self.header.columns) and f"\\{self.header.separator}" in line.text:
            cells = escaped_cells(line, self.header.separator)
            end = line.end
        row_text = cursor.text[line.start : end].rstrip("\r\n")
        fits = len(cells) == len(self.header.columns) and (len(cells) > 1 or not _SENTENCE.search(row_text))
        if self._is_prose(row_text, cells, fits):
            cells = []
            fits = False
        self._label_cells(cells, fits)

        self.is_confirmed |= fits
        is_in_doubt = self.after_blank or not (self.is_confirmed or self.header.is_tight)
        self.after_blank = not row_text.strip() or (self.after_blank and not cells)
        if cells and self.is_confirmed:
            self._misfits = 0
        elif row_text.strip():
            self._misfits += 1

        if cells:
            return Reading(cells, end)
        if is_in_doubt and not ROW_VALUE.search(row_text):
            return None
        return Reading([Value(row_text, line.start, line.start + len(row_text), "row", suspects=self._suspects)], end)

    def _is_prose(self, row_text: str, cells: Sequence[Value], fits: bool) -> bool:
        """Whether a line is better read whole than as these cells, as a sentence with commas is."""
        if len(cells) < 2:
            return not fits
        is_spaced = not is_tight(row_text, self.header.separator) and not any(cell.quoting for cell in cells)
        return is_spaced and (self.header.is_tight or not fits)

    def _label_cells(self, cells: Sequence[Value], fits: bool) -> None:
        """Give a row's cells their keys. If the row does not fit, every personal label is a suspect for each cell."""
        for cell, keys in zip(cells, self.header.columns, strict=False):
            cell.keys = keys
        for cell in cells:
            cell.separator = self.header.separator
            cell.suspects = self._other_labels if fits and "\n" not in cell.text else self._suspects
        if fits and self._pair_columns:
            label_column, value_column = self._pair_columns
            cells[value_column].keys = (cells[label_column].text.strip(),)
        elif not fits or len(cells) <= 2:
            label_pairs(cells)
        elif not self.header.personal_labels:
            label_row(cells, self.header.columns)


class DelimitedReader:
    """Finds a table by its header, and then takes the lines below for its rows until too many do not fit."""

    name = "table"

    def __init__(self) -> None:
        self._table: _Table | None = None

    @property
    def is_open(self) -> bool:
        """Whether the next line may be a row."""
        return self._table is not None

    def read(self, cursor: Cursor) -> Reading | None:
        """Read a header, a row, or a line that is drawn between rows."""
        line = cursor.line()
        if self._table:
            return self._read_in_table(self._table, cursor, line)
        if _LATEX_RULE.fullmatch(line.text):
            return Reading([], line.end)
        if row := _row_without_header(line):
            return row
        record = with_wrapped_labels(cursor, line)
        header = header_in(record.text, line.start)
        if not header:
            return None
        self._table = _Table(header)
        return Reading(header.cells, record.end)

    def note_prose(self, line: str) -> None:
        """Start a table if a line that was read as prose is a header too.

        A line that starts with a whole sentence is read as prose, so that a stream need not wait for its end.
        """
        header = header_in(line, 0)
        if header and header.is_tight and header.personal_labels:
            self._table = _Table(header)

    def end_unless_personal(self) -> None:
        """End the table at a Markdown fence. One with personal columns goes on, in case that was a malformed row."""
        if self._table and self._table.header.personal_labels:
            self._table.after_blank = True
        else:
            self._table = None

    def _read_in_table(self, table: _Table, cursor: Cursor, line: Line) -> Reading | None:
        """Read a line below a header, which may also start the next table."""
        if _is_other_syntax(table.header, line.text):
            if not table.header.personal_labels:
                self._table = None
            return None
        if _LATEX_RULE.fullmatch(line.text):
            return Reading([], line.end)
        if _RULE.fullmatch(line.text):
            table.is_confirmed = True
            return Reading([], line.end)
        header = header_in(line.text, line.start)
        if header and (next_table := table.next_table(header, line.text)):
            self._table = next_table
            return Reading(header.cells, line.end)
        reading = table.read_row(cursor, line)
        if table.is_over:
            self._table = None
        return reading


def heads_personal_data(line: str) -> bool:
    """Whether a line is the header of a table with a personal column."""
    header = header_in(line, 0)
    return bool(header and header.personal_labels)


def _is_other_syntax(header: Header, line: str) -> bool:
    """Whether a line below a header is JSON or a fence, and not a row whose first cell happens to be one."""
    if not _OTHER_SYNTAX.match(line):
        return False
    if not header.personal_labels:
        return True
    cells, _ = cells_at(Cursor(line, last=True), header.separator)
    if len(cells) < 2:
        return True
    is_row = len(cells) == len(header.columns) and not line.rstrip().endswith(("}", "},", "{"))
    return not is_row and "```" not in line


def _row_without_header(line: Line) -> Reading | None:
    """Read a line as a person's record if one of its cells is an email address."""
    separator = guess_separator(line.text)
    if "@" not in line.text or separator == NO_SEPARATOR or not is_tight(line.text, separator):
        return None
    cells, _ = cells_at(Cursor(line.text, last=True), separator)
    label_row(cells, [])
    if not any(UNLABELLED in cell.suspects and cell.kind == "field" for cell in cells):
        return None
    label_pairs(cells)
    for cell in cells:
        cell.separator = separator
        cell.start += line.start
        cell.end += line.start
    return Reading(cells, line.end)
