"""Splits one row of a delimited table into cells, and guesses the character that separates them."""

import csv
import re
from collections.abc import Iterator, Sequence

from gates.readers.base import LONGEST_VALUE, Cursor, Line, doubled_value
from gates.text.values import Kind, Value

__all__ = ["NO_SEPARATOR", "SEPARATORS", "cells_at", "escaped_cells", "guess_separator", "is_tight"]

SEPARATORS = ",;\t|│┃┆\x1f&"
NO_SEPARATOR = "\0"
"""Stands for the separator of a table with one column."""

_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_WORDS = re.compile(r'"[^"]*"(?: "[^"]*")+ ?')
_LATEX_ROW_END = "\\\\"

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_VALUE))


def guess_separator(line: str) -> str:
    """Return the separator that a line has most often outside quotation marks. `&` counts only in LaTeX."""
    if _QUOTED_WORDS.fullmatch(line):
        return " "
    unquoted = _QUOTED.sub("", line)
    candidates = SEPARATORS if line.rstrip().endswith(_LATEX_ROW_END) else SEPARATORS.removesuffix("&")
    separator = max(candidates, key=unquoted.count)
    return separator if separator in unquoted else NO_SEPARATOR


def is_tight(line: str, separator: str) -> bool:
    """Whether some separator in a line has no space after it. Programs write so, and people do not."""
    if separator in "\t ":
        return True
    unquoted = _QUOTED.sub('""', line)
    spaced_count = unquoted.count(f"{separator} ") + line.endswith(f" {separator}")
    return unquoted.count(separator) > spaced_count


def cells_at(cursor: Cursor, separator: str, quote: str = '"') -> tuple[list[Value], int]:
    """Return the cells of the row at the cursor, and where the next row starts.

    A row whose quotation marks are out of place ends with its line, so that it cannot swallow the rows below.
    """
    first = cursor.line()
    if separator == "&":
        cells = first.text.rstrip().removesuffix(_LATEX_ROW_END).rstrip().split(" & ")
        return list(_locate_plain_cells(cells, first.start, len(" & "), "field")), first.end
    end = first.end

    def lines() -> Iterator[str]:
        """Yield lines for as long as the `csv` module asks, and note where the last of them ends."""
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
        return list(_locate_plain_cells(first.text.split(separator), first.start, 1, "broken")), first.end
    return list(_locate_csv_cells(cursor.text, first.start, cells, separator, quote)), end


def escaped_cells(line: Line, separator: str) -> list[Value]:
    """Return the cells of a row in which a backslash escapes the separator."""
    cells = re.split(rf"(?<!\\){re.escape(separator)}", line.text)
    return list(_locate_plain_cells(cells, line.start, 1, "field"))


def _locate_plain_cells(cells: Sequence[str], position: int, gap: int, kind: Kind) -> Iterator[Value]:
    """Yield the values of cells that are written from `position` on, with `gap` characters between them."""
    for cell in cells:
        yield Value(cell, position, position + len(cell), kind)
        position += len(cell) + gap


def _locate_csv_cells(text: str, position: int, cells: Sequence[str], separator: str, quote: str) -> Iterator[Value]:
    """Yield the values of cells that the `csv` module has parsed. It does not say where they are written."""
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
