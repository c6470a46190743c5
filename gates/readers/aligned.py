"""Reads tables whose columns are lined up with spaces, as pandas and most commands print them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gates.readers.base import Cursor, Line, Reading
from gates.readers.rows import Columns, columns_of, is_header, is_label, label_row
from gates.text.labels import field_of, is_known_label, is_personal, is_sentence
from gates.text.mask_format import MASK
from gates.text.values import Kind, Value

__all__ = ["AlignedReader", "heads_aligned_columns"]

_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
# Words that single spaces join.
_CELL = re.compile(r"\S+(?: \S+)*")
_HEADER = re.compile(
    r"""
    [ ]* (?:[^\W\d]|\.\.|\#) [\w\#%/()?.-]*     # the first label, which is no number
    (?: [ ]+ (?:[\w\#%/()?.-]+|\\) )+ [ ]*      # the others, or the backslash of a table that pandas has wrapped
    """,
    re.VERBOSE,
)
# Up to four words, and then a wide gap.
_LABEL_FIRST = re.compile(r" *([^\W\d][\w.-]*(?: [\w.-]+){0,3})  +\S")
_RULE = re.compile(r" *(?:[-=\u2500]{2,} *)+")
_ASSIGNMENT_OR_STATEMENT = re.compile(r" [=:]|;$")
_SERIES_ROW = re.compile(r"\d{1,6} {2,}(\S+(?: \S+)*)")
_SERIES_NAME = re.compile(r"Name: ([^,]{1,80}), (?:Length: \d+, )?dtype: \S+$")
# These bound memory and time.
_LONGEST_SERIES = 10_000
_LONGEST_LINE = 4096
# A header with single spaces could be a phrase, so it needs this many labels that are known.
_FEWEST_KNOWN_LABELS = 3
_MAX_LABEL_WORDS = 3


class _Span(NamedTuple):
    """A stretch of one line."""

    start: int
    end: int


class AlignedReader:
    """Reads a table by position: a word belongs to the column whose label stands above it.

    The table ends at a line that is not lined up.
    """

    name = "aligned"

    def __init__(self) -> None:
        self._labels: list[_Span] = []
        self._columns: Columns = []
        self._has_rows = False
        self._series: list[Value] = []

    @property
    def is_open(self) -> bool:
        """Whether the next line may be a row."""
        return bool(self._labels or self._series)

    def read(self, cursor: Cursor) -> Reading | None:
        """Read a row of the open table, a new header, or a line of a pandas series or of a transposed table."""
        line = cursor.line()
        if self._labels and _RULE.fullmatch(line.text):
            return Reading([], line.end)
        labels = _labels_in(line.text)
        is_repeated_header = labels and all(is_label(line.text[start:end]) for start, end in labels)
        if self._labels and not is_repeated_header and (cells := self._cells(line)):
            self._has_rows = True
            return Reading(cells, line.end)
        if self._labels and not labels and not self._has_rows and len(line.text.split()) == 1:
            return self._read_index_name(line)
        self._labels = labels
        self._has_rows = False
        if not labels:
            return self._read_series_line(line) or _read_transposed_row(line)
        self._columns = columns_of([line.text[start:end] for start, end in labels])
        return Reading([_cell(line, span, "key") for span in labels], line.end)

    def end(self) -> None:
        """Wait no longer for the name of a series."""
        for value in self._series:
            value.awaits_label = False
        self._series.clear()

    def _read_index_name(self, line: Line) -> Reading:
        """Read the name that pandas prints for its index below the other labels, and add it as a first column."""
        name = line.text.strip()
        span = _Span(line.text.index(name), line.text.index(name) + len(name))
        if span.end <= self._labels[0].start:
            self._labels.insert(0, span)
            self._columns.insert(0, (name,))
        return Reading([_cell(line, span, "key" if is_label(name) else "field")], line.end)

    def _read_series_line(self, line: Line) -> Reading | None:
        """Read a line of one column as pandas prints it: a numbered value, or the footer that names them all."""
        if (row := _SERIES_ROW.fullmatch(line.text)) and len(self._series) < _LONGEST_SERIES:
            self._series.append(_cell(line, _Span(*row.span(1))))
            self._series[-1].awaits_label = True
            return Reading(self._series[-1:], line.end)
        if not self._series or not line.text.strip(". "):
            return None
        footer = _SERIES_NAME.match(line.text)
        if footer:
            for value in self._series:
                value.keys = (footer[1],)
        self.end()
        return Reading([], line.end) if footer else None

    def _cells(self, line: Line) -> list[Value]:
        """Return the cells of a row, by their position or else by counting. The list is empty if it is no row."""
        if len(line.text) > _LONGEST_LINE:
            return []
        words = [_Span(*word.span()) for word in _WORD.finditer(line.text)]
        phrases = [_Span(*cell.span()) for cell in _CELL.finditer(line.text)]
        # A mask is not as wide as its value was, so in a masked row only counting can tell the columns.
        is_masked = bool(MASK.search(line.text))
        if not is_masked and self._is_lined_up(words):
            return self._cells_by_position(line, words)
        for spans in (phrases, words):
            has_index = len(spans) == len(self._labels) + 1 and self._labels[0].start > spans[0].start
            fits = has_index or len(spans) == len(self._labels)
            if fits and (spans is phrases or not is_sentence(line.text)):
                cells = [_cell(line, span) for span in spans]
                label_row(cells[1:] if has_index else cells, self._columns)
                return cells
        if is_masked and len(phrases) > 1:
            return [_cell(line, span) for span in phrases]
        return []

    def _is_lined_up(self, words: Sequence[_Span]) -> bool:
        """Whether at least two labels, and two thirds of those that could, start or end where a word does."""
        starts = {word.start for word in words}
        ends = {word.end for word in words}
        lined_up = sum(label.start in starts or label.end in ends for label in self._labels)
        return lined_up >= 2 and 3 * lined_up >= 2 * min(len(self._labels), len(words))

    def _cells_by_position(self, line: Line, words: Sequence[_Span]) -> list[Value]:
        """Make one cell of the neighbouring words under each label."""
        ends = {word.end for word in words}
        starts = {word.start for word in words}
        flush_right = sum((label.end in ends) - (label.start in starts) for label in self._labels) > 0
        groups: list[tuple[int | None, _Span]] = []
        for word, column in zip(words, self._columns_above(words, flush_right), strict=True):
            start = word.start
            if groups and groups[-1][0] == column:
                _, span_so_far = groups.pop()
                start = span_so_far.start
            groups.append((column, _Span(start, word.end)))
        cells = []
        for column, span in groups:
            cells.append(_cell(line, span))
            if column is not None:
                cells[-1].keys = self._columns[column]
        return cells

    def _columns_above(self, words: Sequence[_Span], flush_right: bool) -> list[int | None]:
        """Return the column of each word. One with no label above it goes with a word that is one space away.

        In a table that is `flush_right`, the word after it is tried first.
        """
        columns = [self._column_above(word) for word in words]
        forwards = [(index, index - 1) for index in range(1, len(words))]
        backwards = [(index, index + 1) for index in reversed(range(len(words) - 1))]
        for index, neighbour in (backwards + forwards) if flush_right else (forwards + backwards):
            first, second = sorted((index, neighbour))
            if columns[index] is None and words[second].start - words[first].end == 1:
                columns[index] = columns[neighbour]
        return columns

    def _column_above(self, word: _Span) -> int | None:
        """Return the column whose label overlaps a word most, or None if none does."""
        overlaps = [min(word.end, label.end) - max(word.start, label.start) for label in self._labels]
        return overlaps.index(max(overlaps)) if max(overlaps) > 0 else None


def heads_aligned_columns(line: str) -> bool:
    """Whether a line is the header of a table with a personal column."""
    return bool(_labels_in(line))


def _cell(line: Line, span: _Span, kind: Kind = "field") -> Value:
    """Make the value of a stretch of a line, without any quotation marks around it."""
    start, end = span
    if end - start > 1 and line.text[start] == line.text[end - 1] == '"':
        start += 1
        end -= 1
    return Value(line.text[start:end], line.start + start, line.start + end, kind)


def _labels_in(line: str) -> list[_Span]:
    """Return where the labels are if a line is the header of a table with a personal column, or else none."""
    if len(line) > _LONGEST_LINE or not _HEADER.fullmatch(line):
        return []
    has_wide_gap = "  " in line.strip()
    if not has_wide_gap and is_sentence(re.sub(r"(?i)date of birth", "dob", line)):
        return []
    labels = _joined_labels(line, [_Span(*word.span()) for word in re.finditer(r"[^\s\\]+", line)])
    texts = [line[start:end] for start, end in labels]
    if len(texts) < 2 or not is_header([text for text in texts if text.strip(".#")]):
        return []
    if has_wide_gap:
        return [] if len(texts) == 2 and _is_pair(*texts) else labels
    known_count = sum(bool(field_of(text)) for text in texts)
    return labels if known_count >= min(_FEWEST_KNOWN_LABELS, len(texts)) else []


def _is_pair(label: str, value: str) -> bool:
    """Whether two cells are a personal label and its value, and so no header."""
    return is_personal(label) and not is_label(value)


def _joined_labels(line: str, words: Sequence[_Span]) -> list[_Span]:
    """Group a header's words into labels, each as long as makes sense, such as `Date of birth`."""
    labels = []
    first = 0
    while first < len(words):
        start = words[first].start
        last = first
        for candidate in range(first + 1, min(first + _MAX_LABEL_WORDS, len(words))):
            if _is_one_label(line[start : words[candidate].end]):
                last = candidate
        labels.append(_Span(start, words[last].end))
        first = last + 1
    return labels


def _is_one_label(text: str) -> bool:
    """Whether several words are one label, as `Card number`, `Date of birth` and `Customer name` are."""
    if "  " in text or "_" in text:
        return False
    first, _, rest = text.partition(" ")
    last = text.rpartition(" ")[2]
    if last.lower() in ("number", "no", "no.") and rest == last:
        return True
    return is_known_label(text) or (field_of(first) == "person" and field_of(rest) == "any_name")


def _read_transposed_row(line: Line) -> Reading | None:
    """Read a line that starts with a personal label, as pandas prints one row or a transposed frame."""
    label = _LABEL_FIRST.match(line.text)
    if not label or len(line.text) > _LONGEST_LINE or not is_personal(label[1]):
        return None
    if _ASSIGNMENT_OR_STATEMENT.search(line.text):
        return None
    cells = [_cell(line, _Span(*cell.span())) for cell in _CELL.finditer(line.text)]
    label_row(cells, [])
    if not cells[-1].keys:
        return None
    cells[0].kind = "key"
    return Reading(cells, line.end)
