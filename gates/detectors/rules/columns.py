"""Tables in a text, whose header says what is personal in every row: CSV, TSV or Markdown."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gates.detectors.base import Candidate
from gates.detectors.rules.validation import SURE
from protocols.pii import TIERS, type_named

__all__ = ["Row", "column_candidates", "rows"]

_LONGEST_LINE, _LONGEST_LABEL = 8192, 40
_LINE = re.compile(r"([^\r\n]+)([\r\n]*)")
_CELLS = {mark: re.compile(rf' *"((?:[^"]|"")*+)" *(?:[{mark}]|\Z)|([^{mark}]*)[{mark}]?') for mark in ",;\t|"}
_BLANK = re.compile(r"(?i)[\W_]*(?:n/?a|nan|null|none|unknown)?[\W_]*")
_NUMBERED = re.compile(r"\d|\w@|[a-fA-F]{2}[:-]")


class Row(NamedTuple):
    """A line of a table, with its header's line. The header is a row too, with no cells."""

    header: str
    start: int
    end: int
    cells: tuple[tuple[str, int, int], ...]
    """The type and the span of each cell in a personal column."""


def rows(text: str, growing: bool = False) -> Iterator[Row]:
    """A table ends at a line with another number of cells. In a `growing` text, the last line may have fewer."""
    header, mark, kinds = "", "", tuple[str | None, ...]()
    for line in _LINE.finditer(text) if "\n" in text or "\r" in text else ():
        start, end = line.span(1)
        fits = end - start <= _LONGEST_LINE
        spans = _cells(line[1], mark) if header and fits and line[1] != header else []
        if spans and (len(spans) == len(kinds) or (growing and not line[2])):
            cells = zip(kinds, spans, strict=False)
            yield Row(header, start, end, tuple((kind, start + a, start + b) for kind, (a, b) in cells if kind))
        elif fits and line[2] and (found := _header(line[1])):
            header, (mark, kinds) = line[1], found
            yield Row(header, start, end, ())
        else:
            header = ""


def column_candidates(text: str, growing: bool = False) -> Iterator[Candidate]:
    """Each cell of a personal column that is not blank."""
    for kind, start, end in (cell for row in rows(text, growing) for cell in row.cells):
        cell = text[start:end]
        if not _BLANK.fullmatch(cell) and (TIERS[kind] == "A" or (len(cell) >= 4 and _NUMBERED.search(cell))):
            yield Candidate(kind, end - len(cell.lstrip()), start + len(cell.rstrip()), SURE, "rules")


def _cells(line: str, mark: str) -> list[tuple[int, int]]:
    spans = [cell.span(cell.lastindex or 0) for cell in _CELLS[mark].finditer(line)]
    return spans if line.endswith(mark) else spans[:-1]


def _header(line: str) -> tuple[str, tuple[str | None, ...]] | None:
    if (mark := max(_CELLS, key=line.count)) not in line:
        return None
    labels = [line[start:end].strip() for start, end in _cells(line, mark)]
    if max(map(len, labels)) > _LONGEST_LABEL:
        return None
    kinds = tuple(map(_type_named, labels))
    # A lone `name` is as likely to be that of a file or a product, and a line with values in it is a row.
    if not any(kinds) or set(kinds) <= {"name", None} or any(re.search(r"\d{3}|@", label) for label in labels):
        return None
    return mark, kinds


_type_named = lru_cache(4096)(type_named)
