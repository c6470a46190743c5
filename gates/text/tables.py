"""Tables in a text, as CSV, TSV or Markdown: finds their headers, and reads their rows with the `csv` module."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gates.text.edits import Edited
from gates.text.labels import field_of, is_about, type_of
from gates.text.mask_format import MASK
from gates.text.values import Value
from protocols.pii import TIERS

__all__ = ["LINE", "LONGEST_HEADER", "Table", "Unfinished", "header_in", "may_be_header"]

LINE = re.compile(r"([^\r\n]*)(\r\n?|\n|\Z)")
LONGEST_HEADER = 65_536

_SEPARATORS = ",;\t|"
_LONGEST_ROW, _MOST_WORDS, _MOST_STRAYS = 10_000_000, 4, 16
# A table is over after this many lines on end that do not fit it. Until one row has, it may well be no table.
_PATIENCE, _FIRST_PATIENCE = 50, 4
_VALUE = re.compile(r"\w@\w|\d{5}|\d\d[./-]\d\d[./-]\d|\d{3}[ -]\d\d|^\W*\d[\d\W]*$|^[{\[]\W|\[[A-Z_]+_\w+\]")
_LONG_CELL = re.compile(r"(?<![^,;\t|])[^,;\t|]{301}")
_INDENTED = re.compile(r"\t+[^\t]*")
_PHRASE = re.compile(r"(?i)[:=]\s*\S|[.!]$|-----|\b(?:the|your|my|an?|and|or|is)\s")
_SENTENCE = re.compile(r"^[ \t]*$|(?:\S+ +){12}|[a-z]{4}[.!?:]$|:\s")
_QUOTED = re.compile(r'"[^"]*"')
_PLAIN_LABEL = re.compile(r"[^\W\d][\w .#%/()?-]{0,60}|\[(?:NAME|COMPANY)_\w+\]")
_USUAL_LABEL = re.compile(
    r"(?i)\b(?:title|description|subject|body|text|content|message|date|summary|comment|notes?)\b"
)
# Years and dates head columns too, but an email address, a long number or a mask of one belongs to a row.
_ROW_MARK = re.compile(r"\w@\w|\d{7}|\d{3}[ -]\d\d+[ -]\d{4}|\[(?!NAME|COMPANY)[A-Z_]+_\w+\]")
_VALUES = re.compile(r"(?i)\W*(?:values?|details?|information|entry)\W*")
_WORDS = re.compile(r"[^\W\d_]+(?:[ _-][^\W\d_]+)*(?:[ _-](?:\d\d?|(?:19|20)\d\d))?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_DEVICES = ("ip_address", "mac_address", "secret")

csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))


class Unfinished(Exception):
    """The text ends inside a row, and more of it is to come."""


@dataclass
class Table:
    """A table that is being read. It is `tight` if no space follows its separators, as one does in prose."""

    separator: str
    tight: bool
    columns: list[tuple[str, ...]]
    """The keys that each column's values stand under."""
    strays: tuple[str, ...] = ()
    """Labels from later lines that may have been the header of another table."""
    confirmed: bool = False
    _misfits: int = field(default=0, init=False)
    _after_gap: bool = field(default=False, init=False)

    @cached_property
    def personal(self) -> tuple[str, ...]:
        """The labels of the columns that hold personal data."""
        return tuple(keys[-1] for keys in self.columns if type_of(field_of(*keys)))

    @cached_property
    def _pair_columns(self) -> tuple[int, int] | None:
        """In a table of fields and their values, the column of the labels and that of the values."""
        labels = [keys[-1] for keys in self.columns]
        if _value_comes_first(labels):
            return 1, 0
        return next(((place - 1, place) for place in range(1, len(labels)) if _VALUES.fullmatch(labels[place])), None)

    @property
    def over(self) -> bool:
        """Whether what follows is prose again."""
        return self._misfits >= (_PATIENCE if self.confirmed or (self.tight and self.personal) else _FIRST_PATIENCE)

    def followed_by(self, other: "Table", line: str) -> bool:
        """Whether a line that reads as a header is one. If it may be a row, its labels are kept in mind instead."""
        same = (other.separator, len(other.columns)) == (self.separator, len(self.columns))
        titled = not (self.confirmed or self.personal) and not all(keys[-1] for keys in self.columns)
        if other.columns == self.columns or not (self.personal or same):
            return True
        apart = (
            titled
            or self._after_gap
            or (not same and (len(other.personal) > 1 or (len(self.columns) == 1 and not self.confirmed)))
        )
        if (
            apart
            and other.personal
            and not (_ROW_MARK.search(line) or any(_VALUE.search(keys[-1]) for keys in other.columns[:1]))
        ):
            other.strays = () if self._after_gap else self._suspects
            return True
        if not MASK.search(line):
            self.strays = tuple(dict.fromkeys((*self.strays, *other.personal)))[-_MOST_STRAYS:]
        return False

    @property
    def _suspects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.strays[-_MOST_STRAYS:], *self.personal)))

    def row(self, text: str, start: int, last: bool) -> tuple[list[Value], int]:
        """The values of the row at `start`, and where the next one starts. Raises Unfinished."""
        cells, end = _cells(text, start, self.separator, last)
        line = text[start:end].rstrip("\r\n")
        fits = len(cells) == len(self.columns) and (len(cells) > 1 or not _SENTENCE.search(line))
        tight = _is_tight(line, self.separator)
        # In a line that does not fit, any of the personal columns' values may stand anywhere.
        anywhere, self._after_gap = self._suspects, not line.strip()
        if len(cells) > 1 or fits:
            if not tight and (self.tight or not fits) and not any(cell.quoting for cell in cells):
                cells, fits = [], False
            for cell, keys in zip(cells, [*self.columns, *[()] * len(cells)], strict=False):
                cell.keys, cell.strays = keys, self.strays if fits and "\n" not in cell.text else anywhere
            if fits and self._pair_columns:
                cells[self._pair_columns[1]].keys = (cells[self._pair_columns[0]].text.strip(),)
            elif not (fits and len(cells) > 2):
                _pair_up(cells)
        else:
            cells = []
        self.confirmed |= fits
        for cell in cells:
            cell.separator = self.separator
        self._misfits = 0 if cells and (fits or self.confirmed) else self._misfits + bool(line.strip())
        return cells or [Value(line, start, start + len(line), "row", strays=anywhere)], end


def may_be_header(line: str) -> bool:
    """False if no line that starts so is a header."""
    return len(line) <= LONGEST_HEADER and not _LONG_CELL.search(line)


def header_in(line: str, start: int) -> tuple[Table, list[Value]] | None:
    """The table that the line at `start` would be the header of, and the line's cells."""
    if not may_be_header(line) or not line.strip():
        return None
    separator = max(_SEPARATORS, key=_QUOTED.sub("", line).count)
    cells, _ = _cells(line, 0, separator, last=True)
    labels, tight = [cell.text.strip() for cell in cells], len(cells) > 1 and _is_tight(line, separator)
    if not labels or _INDENTED.fullmatch(line) or (cells[0].kind == "broken" and line.count('"') % 2):
        return None
    if not tight and any(_VALUE.search(label) or (line[0] != "|" and _is_phrase(label)) for label in labels):
        return None
    types = [None if _VALUE.search(label) or "=" in label else type_of(field_of(label)) for label in labels]
    of_fields = any(map(_VALUES.fullmatch, labels[1:])) and (not tight or all(map(_PLAIN_LABEL.fullmatch, labels)))
    if not (any(types) or of_fields or _value_comes_first(labels) or (tight and _is_plain_header(labels))):
        return None
    # A `name` is as likely to be that of a file or a product, unless the table is about people.
    people = any(kind in TIERS and kind not in _DEVICES for kind in types)
    columns: list[tuple[str, ...]] = [
        ("person", label) if people and field_of(label) == "any_name" else (label,) for label in labels
    ]
    table = Table(separator if len(cells) > 1 else "\0", tight, columns)
    _pair_up(cells)
    for cell in cells:
        # The line may also be a label and its value.
        cell.strays = table.personal if _ROW_MARK.search(cell.text) else ()
        cell.start, cell.end, cell.kind = (
            cell.start + start,
            cell.end + start,
            "key" if cell.kind == "field" else "broken",
        )
    return table, cells


def _value_comes_first(labels: list[str]) -> bool:
    return len(labels) > 1 and labels[0].lower() == "value" and labels[1].lower() in ("key", "name", "field", "label")


def _pair_up(cells: list[Value]) -> None:
    """A file of settings has no header: each line is a label and its value. Such a value is put under its label."""
    for before, cell in itertools.pairwise(cells):
        label, text = before.text.strip(), cell.text.strip()
        kind = type_of(field_of(label))
        if not kind or _is_phrase(label) or _VALUE.search(label) or type_of(field_of(*cell.keys)) == "secret":
            continue
        if _is_label(text) or (kind != "secret" and (len(cells) > 2 or _YEAR.fullmatch(text))):
            continue
        # Words are more likely the next column's label, unless they are all that follows a secret's.
        if not _WORDS.fullmatch(text) or (kind == "secret" and len(cells) == 2):
            cell.strays += cell.keys[-1:]
            cell.keys = (label,) if kind == "secret" or not type_of(field_of(*cell.keys)) else cell.keys
            before.keys = before.keys if label.istitle() and kind != "secret" else ()


def _is_label(text: str) -> bool:
    known = field_of(text) or is_about(text) or _USUAL_LABEL.fullmatch(text) or _VALUES.fullmatch(text)
    return bool(known and _WORDS.fullmatch(text))


def _is_phrase(label: str) -> bool:
    return label.count(" ") >= _MOST_WORDS or bool(_PHRASE.search(label))


def _is_plain_header(labels: list[str]) -> bool:
    """Labels that name nothing personal make a header if some are usual ones, or most are in lower case."""
    named = [label.removeprefix("\ufeff") for label in labels if label]
    usual = any(field_of(label) or _USUAL_LABEL.search(label) for label in named)
    plain = len(named) > 1 and all(map(_PLAIN_LABEL.fullmatch, named))
    return plain and (usual or 2 * sum(label[:1].islower() for label in named) > len(named))


def _is_tight(line: str, separator: str) -> bool:
    unquoted = _QUOTED.sub('""', line)
    return separator == "\t" or unquoted.count(separator) > unquoted.count(f"{separator} ") + line.endswith(
        f" {separator}"
    )


def _cells(text: str, start: int, separator: str, last: bool) -> tuple[list[Value], int]:
    """A row whose quotation marks are out of place ends with its line, so that it cannot swallow the rows below."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in LINE.finditer(text, start):
            if not last and line.end() == len(text) and not line[2].endswith("\n"):
                raise Unfinished
            if line.start() - start > _LONGEST_ROW or not line[0]:
                return
            end = line.end()
            yield line[0]

    try:
        quoted, cells = True, next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True), [])
    except csv.Error:
        first = next(lines())
        quoted, cells = False, first.rstrip("\r\n").split(separator)
    return [*_located(text, start, cells, quoted)], end


def _located(text: str, position: int, cells: list[str], quoted: bool) -> Iterator[Value]:
    for cell in cells:
        while quoted and text.startswith(" ", position):
            position += 1
        if quoted and text.startswith('"', position):
            written = cell.replace('"', '""')
            doubled = Edited(written, ((*each.span(), '"') for each in re.finditer('""', written)))
            yield Value(cell, position + 1, position + 1 + len(written), "field", quoting="csv", decoded=doubled)
            position += len(written) + 3
        else:
            yield Value(
                cell, position, position + len(cell), "broken" if not quoted else "row" if '"' in cell else "field"
            )
            position += len(cell) + 1
