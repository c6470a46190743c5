"""Reads a user's table, as CSV, JSON, JSONL or Parquet, into rows that know their line."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from protocols.errors import InputError
from protocols.files.text import decode, read_bytes
from protocols.words import words_of

__all__ = ["ROWS_ABOVE_HEADER", "Header", "Row", "find_header", "read_table", "records_of"]

_MAX_BYTES = 256_000_000
_SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 30
"""A header is looked for in so many rows, since an export may start with a title or notes."""
_CHARACTERS_SEARCHED_FOR_HEADER = 1_000_000
_NO_SEPARATOR = "\0"
_PARQUET_START = b"PAR1"
# How zip files (as .xlsx is), old Office files and gzip files start.
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BEFORE_JSON = re.compile(
    r"""
    (?: [^\n{"]* \n ){0,5}?          # a few lines that are not JSON, such as a title
    [ \t]*
    (?= \{\s*" | \[\s*[{\]] )        # an object with a key, or a list that is empty or holds objects
    """,
    re.VERBOSE,
)
_STARTS_MULTILINE_JSON = re.compile(r"\[|\{\s*\n")
# Numbers stay as they were written, so that none is rounded.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


@dataclass(frozen=True)
class Row:
    """One row of a table: its cells by column, whose names are in lower case with `_` between words.

    A row that cannot be read has a `problem` instead.
    """

    place: str
    """Where it is in its file, such as `line 7`."""
    cells: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None


def read_table(path: Path, known: Callable[[str], bool], wanted: str) -> Iterator[Row]:
    """Yield the rows of a table that are not empty. The format is told from the content.

    `known` says whether the caller can use a column of a given name, and finds the header of a CSV file. `wanted`
    describes those columns, for the error if there is none.
    """
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith(_ARCHIVE_STARTS):
        raise InputError(f"{path} is a workbook or an archive. Save the table as CSV, JSON, JSONL or Parquet.")
    if data.startswith(_PARQUET_START):
        rows = _parquet_rows(path, data)
    else:
        rows = _text_rows(path, decode(data, path, tidy=True), known, wanted)
    return (row for row in rows if row.problem or any(cell != "" for cell in row.cells.values()))


def _text_rows(path: Path, text: str, known: Callable[[str], bool], wanted: str) -> Iterator[Row]:
    """Read a text as CSV, JSON or JSONL, whichever it is."""
    if "\n" not in text:
        text = text.replace("\r", "\n")
    preamble = _BEFORE_JSON.match(text)
    if not preamble:
        return _delimited_rows(path, text, known, wanted)
    if _STARTS_MULTILINE_JSON.match(text, preamble.end()):
        return _json_values(path, text, preamble.end())
    return _json_lines(text)


def _column_name(name: object) -> str:
    return "_".join(words_of(str(name)))


def _replace_surrogates(value: Any) -> Any:
    """Replace the lone surrogates in JSON data, which could not be written out as UTF-8."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_surrogates(item) for item in value]
    return value


def _column_names(names: Iterable[object]) -> list[str]:
    """Normalise the names of a table's columns. One that is repeated gets a number, so that no cell is lost."""
    columns: list[str] = []
    for name in map(_column_name, names):
        columns.append(f"{name}_{len(columns)}" if name in columns else name)
    return columns


def _row_from_json(place: str, content: object) -> Row:
    if not isinstance(content, dict):
        return Row(place, problem="it is not a JSON object")
    try:
        cells = map(_replace_surrogates, content.values())
        return Row(place, dict(zip(_column_names(content), cells, strict=True)))
    except RecursionError:
        return Row(place, problem="it is nested too deeply")


def _parquet_rows(path: Path, data: bytes) -> Iterator[Row]:
    """Read the rows of a Parquet file, a batch at a time."""
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches(1024)
        contents = (content for batch in batches for content in batch.to_pylist())
        for number, content in enumerate(contents, start=1):
            yield _row_from_json(f"row {number}", content)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file. Save it again.") from error


def _json_lines(text: str) -> Iterator[Row]:
    """Read one JSON object from each line. A line that is broken becomes a row with a problem."""
    for number, line in enumerate(io.StringIO(text), start=1):
        if line.strip():
            try:
                content = _JSON.decode(line.rstrip().removesuffix(","))
            except (json.JSONDecodeError, RecursionError):
                yield Row(f"line {number}", problem="it is not valid JSON")
            else:
                yield _row_from_json(f"line {number}", content)


def _json_values(path: Path, text: str, start: int) -> Iterator[Row]:
    """Read a list of objects, or objects that each take several lines. Neither can go on after a broken one."""
    if text[:start].strip():
        yield Row("line 1", problem="it is not valid JSON")
    is_list = text[start] == "["
    position = _skip_separators(text, start + 1 if is_list else start)
    line = 1
    lines_counted_to = 0
    while position < len(text) and not (is_list and text[position] == "]"):
        line += text.count("\n", lines_counted_to, position)
        lines_counted_to = position
        try:
            content, end = _JSON.raw_decode(text, position)
        except (json.JSONDecodeError, RecursionError) as error:
            bad_line = getattr(error, "lineno", line)
            raise InputError(f"{path}, line {bad_line}: it is not valid JSON. Mend that line.") from error
        yield _row_from_json(f"line {line}", content)
        position = _skip_separators(text, end)
    if is_list and (position >= len(text) or _skip_separators(text, position + 1) < len(text)):
        raise InputError(f"{path}, line {line}: the JSON list is cut off, or more follows it. Save one whole list.")


def _skip_separators(text: str, position: int) -> int:
    """Return the first position from this one on that holds neither white space nor a comma."""
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position


def records_of(text: Iterable[str], separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Parse lines of CSV, which have their line ends, into the number of each record's first line and its cells.

    The cells are None if the record's quotation marks are broken.
    """
    csv.field_size_limit(_MAX_BYTES)
    # The strict reader would refuse spaces after a closing quotation mark.
    lines = (line.rstrip(" \n") + "\n" if line.rstrip().endswith('"') else line for line in text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            yield line, None


class Header(NamedTuple):
    """A table's header, and how many of its columns are known."""

    line: int
    separator: str
    cells: list[str]
    known: int


def find_header(lines: Sequence[str], known: Callable[[str], bool]) -> Header:
    """Find the early row that, under some separator, names the most known columns. Of equals, the first wins."""
    headers = []
    for separator in _SEPARATORS:
        for line, cells in itertools.islice(records_of(lines, separator), ROWS_ABOVE_HEADER):
            if cells:
                # A single column has no separator, so a comma in it is part of a value.
                used_separator = separator if len(cells) > 1 else _NO_SEPARATOR
                headers.append(Header(line, used_separator, cells, sum(map(known, cells))))
    if not headers:
        return Header(0, _NO_SEPARATOR, [], 0)
    return max(headers, key=lambda header: (header.known, -header.line, len(header.cells)))


def _delimited_rows(path: Path, text: str, known: Callable[[str], bool], wanted: str) -> Iterator[Row]:
    """Read the rows below the header of a CSV file. A row that repeats the header is skipped."""
    first_lines = list(io.StringIO(text[:_CHARACTERS_SEARCHED_FOR_HEADER], newline=None))
    header = find_header(first_lines, lambda cell: known(_column_name(cell)))
    if not header.known:
        raise InputError(f"{path} has no header that names {wanted}.")
    columns = _column_names(header.cells)
    for line, cells in records_of(io.StringIO(text, newline=None), header.separator):
        if line <= header.line or cells == header.cells:
            continue
        if cells is None:
            # An open quotation mark swallows the rows below it, so skipping this one would lose them unsaid.
            raise InputError(f"{path}, line {line}: a quotation mark is out of place. Mend that line.")
        has_extra_cells = any(cells[len(columns) :])
        lacks_separators = len(cells) == 1 and any(cells) and any(map(known, columns[1:]))
        if has_extra_cells or lacks_separators:
            yield Row(f"line {line}", problem=f"its cells do not fit the header's {len(columns)} columns")
        else:
            yield Row(f"line {line}", dict(zip(columns, cells, strict=False)))
