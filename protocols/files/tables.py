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
_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_JSON_OPENING = re.compile(r'(?:[^\n{"]*\n){0,5}?[ \t]*(?=\{\s*"|\[\s*[{\]])')
# Numbers stay as they were written, so that none is rounded.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


@dataclass(frozen=True)
class Row:
    """Cells by column, whose names are in lower case with `_` between words. A bad row has a `problem` instead."""

    place: str
    """Such as `line 7`."""
    cells: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None


def read_table(path: Path, known: Callable[[str], bool], wanted: str) -> Iterator[Row]:
    """Yield the rows that are not empty. The header has a column that is `known`; `wanted` says which in an error."""
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith(b"PAR1"):
        rows = _parquet_rows(path, data)
    elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive. Save the table as CSV, JSON, JSONL or Parquet.")
    else:
        text = decode(data, path, tidy=True)
        text = text if "\n" in text else text.replace("\r", "\n")
        if opening := _JSON_OPENING.match(text):
            spread = re.compile(r"\[|\{\s*\n").match(text, opening.end())
            rows = _json_values(path, text, opening.end()) if spread else _json_lines(text)
        else:
            rows = _delimited_rows(path, text, known, wanted)
    return (row for row in rows if row.problem or any(cell != "" for cell in row.cells.values()))


def _column(name: object) -> str:
    return "_".join(words_of(str(name)))


def _clean(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_clean(key): _clean(item) for key, item in value.items()}
    return [_clean(item) for item in value] if isinstance(value, list) else value


def _columns(names: Iterable[object]) -> list[str]:
    """A name that is repeated gets a number, so that no cell is lost."""
    columns: list[str] = []
    for name in map(_column, names):
        columns.append(f"{name}_{len(columns)}" if name in columns else name)
    return columns


def _row(place: str, content: object) -> Row:
    if not isinstance(content, dict):
        return Row(place, problem="it is not a JSON object")
    try:
        return Row(place, dict(zip(_columns(content), map(_clean, content.values()), strict=True)))
    except RecursionError:
        return Row(place, problem="it is nested too deeply")


def _parquet_rows(path: Path, data: bytes) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches(1024)
        for number, content in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield _row(f"row {number}", content)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file. Save it again.") from error


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text), start=1):
        if line.strip():
            try:
                content = _JSON.decode(line.rstrip().removesuffix(","))
            except (json.JSONDecodeError, RecursionError):
                yield Row(f"line {number}", problem="it is not valid JSON")
            else:
                yield _row(f"line {number}", content)


def _json_values(path: Path, text: str, position: int) -> Iterator[Row]:
    """Read a list of objects, or objects that each take several lines. Neither can go on after a broken one."""
    if text[:position].strip():
        yield Row("line 1", problem="it is not valid JSON")
    listed, line, counted = text[position] == "[", 1, 0
    position += listed
    while (position := _skip(text, position)) < len(text) and not (listed and text[position] == "]"):
        line, counted = line + text.count("\n", counted, position), position
        try:
            content, position = _JSON.raw_decode(text, position)
        except (json.JSONDecodeError, RecursionError) as error:
            at = getattr(error, "lineno", line)
            raise InputError(f"{path}, line {at}: it is not valid JSON. Mend that line.") from error
        yield _row(f"line {line}", content)
    if listed and (position >= len(text) or _skip(text, position + 1) < len(text)):
        raise InputError(f"{path}, line {line}: the JSON list is cut off, or more follows it. Save one whole list.")


def _skip(text: str, position: int) -> int:
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position


def records_of(text: Iterable[str], separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """For lines with their ends: each record's first line, and its cells, or None if its quotation marks are broken."""
    csv.field_size_limit(_MAX_BYTES)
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
    """The early row that, under some separator, names the most known columns."""
    headers = (
        # A single column has no separator, so a comma in it is part of a value.
        Header(line, separator if len(cells) > 1 else "\0", cells, sum(map(known, cells)))
        for separator in _SEPARATORS
        for line, cells in itertools.islice(records_of(lines, separator), ROWS_ABOVE_HEADER)
        if cells
    )
    return max(headers, key=lambda each: (each.known, -each.line, len(each.cells)), default=Header(0, "\0", [], 0))


def _delimited_rows(path: Path, text: str, known: Callable[[str], bool], wanted: str) -> Iterator[Row]:
    above, separator, header, count = find_header(
        [*io.StringIO(text[:1_000_000], None)], lambda cell: known(_column(cell))
    )
    if not count:
        raise InputError(f"{path} has no header that names {wanted}.")
    columns = _columns(header)
    for line, cells in records_of(io.StringIO(text, None), separator):
        if line <= above or cells == header:
            continue
        if cells is None:
            # An open quotation mark swallows the rows below it, so skipping this one would lose them unsaid.
            raise InputError(f"{path}, line {line}: a quotation mark is out of place. Mend that line.")
        if any(cells[len(columns) :]) or (any(cells) and any(map(known, columns[len(cells) :])) and len(cells) == 1):
            yield Row(f"line {line}", problem=f"its cells do not fit the header's {len(columns)} columns")
        else:
            yield Row(f"line {line}", dict(zip(columns, cells, strict=False)))
