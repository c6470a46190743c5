"""Reads a log that is a table, such as a CSV export. Each row is an entry."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from evals.audit.logs.entries import MAX_CHARACTERS, Entry, too_long_error
from evals.audit.logs.json_data import with_unique_keys
from gates.readers.delimited import heads_personal_data
from protocols.errors import InputError
from protocols.files.tables import ROWS_ABOVE_HEADER, Header, find_header, records_of

__all__ = ["find_log_header", "read_rows"]

_STARTS_JSON = re.compile(
    r"""(?x)
      [^{"]* \{ \s* (?: "[^"]*" \s* : | \Z )  # an object, perhaps after a logger's prefix
    | [\s\ufeff]* \[ \s* \Z                   # a list whose items are on the next lines
    """
)
# An email address or a long number. A line that has one is a row, and no header.
_HOLDS_VALUE = re.compile(r"\w@\w|\d{5}|\d{3}[ -]\d\d")


def find_log_header(lines: list[str], is_known_column: Callable[[str], bool], name: str) -> Header | None:
    """Find the header among a file's first lines, or return None if the file is no table.

    A header has a known column. In a file that is named as a table, a column that names personal data will do too.
    """
    before_json = itertools.takewhile(lambda line: not _STARTS_JSON.match(line), lines[:ROWS_ABOVE_HEADER])
    candidates = ["\n" if _HOLDS_VALUE.search(line) else line for line in before_json]
    is_named_as_table = name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    header = find_header(candidates, lambda cell: is_known_column(cell) and ":" not in cell)
    # A lone word such as "Output" heads a column only in a file that is named as a table.
    if header.known and (is_named_as_table or len(header.cells) > 1):
        return header
    if is_named_as_table:
        for number, line in enumerate(candidates, start=1):
            if heads_personal_data(line.rstrip("\n")):
                return find_header([line], is_known_column)._replace(line=number)
    return None


def read_rows(blocks: Iterator[str], header: Header, name: str) -> Iterator[Entry]:
    """Yield an entry for each row. The lines above the header are the text of the first."""
    lines = _split_lines(blocks, name)
    title = "".join(itertools.islice(lines, header.line - 1))
    if header.known < len(header.cells):
        # What was taken for a header could be a row, so it is audited too.
        title += header.separator.join(header.cells)
    for number, cells in records_of(lines, header.separator):
        line = number + header.line - 1
        if cells is None:
            # An open quotation mark swallows the rows below it, which might then pass for a prompt.
            raise InputError(f"{name}, line {line}: a quotation mark is out of place. Mend that line.")
        if any(cells) and cells != header.cells:
            yield Entry(line, _by_column(cells, header.cells), title, 1)
            title = ""
    if title.strip():
        yield Entry(1, None, title, 1)


def _by_column(cells: list[str], columns: list[str]) -> dict[str, Any]:
    """Put a row's cells under the names of their columns."""
    # In a row that is too long or too short, no cell is sure to be in its column. Under new names, none is a prompt.
    if any(cells[len(columns) :]) or any(columns[len(cells) :]):
        columns = [f"{column} (shifted)" for column in columns]
    pairs = zip(itertools.chain(columns, itertools.repeat("")), cells, strict=False)
    return with_unique_keys([(column, cell) for column, cell in pairs if column or cell])


def _split_lines(blocks: Iterator[str], name: str) -> Iterator[str]:
    """Turn blocks of text into lines, each with its ending."""
    unfinished = ""
    for block in blocks:
        *lines, last = block.split("\n")
        for line in lines:
            yield f"{unfinished}{line}\n"
            unfinished = ""
        unfinished += last
        if len(unfinished) > MAX_CHARACTERS:
            raise too_long_error(name)
    yield unfinished
