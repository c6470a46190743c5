"""Loads labelled text from ai4privacy's two layouts, Presidio's span format, or a table with a column for each type."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gates.data.generator import Generator
from gates.data.text import Labelled
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.tables import Row, read_table
from protocols.pii import TYPES, PiiType, type_named
from protocols.records import Finding
from protocols.words import words_of

__all__ = ["HUB_DATA", "Skipped", "load_labelled"]

HUB_DATA = "ai4privacy/pii-masking-200k"

_TEXT_COLUMNS = ("source_text", "unmasked_text", "full_text")
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
_NAME_PARTS = (("firstname", "givenname"), ("middlename",), ("lastname", "surname", "familyname"))
_EMPTY = {"", "-", "n/a", "N/A", "#N/A", "NA", "nan", "NaN", "None", "none", "null", "NULL"}
_MAX_TEXT = 2000
_MAX_VALUE = 200
# A report of what was skipped names only so many.
_PLACES_NAMED = 5
_COLUMNS_NAMED = 50


class Skipped:
    """Counts what was left out, by reason, and keeps the first few places."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = defaultdict(list)
        self.columns: dict[str, None] = {}
        """The columns that have values but are of no known type, in the order in which they were met."""

    def add(self, place: str, reason: str) -> None:
        """Note one row or cell."""
        self._counts[reason] += 1
        if len(self._places[reason]) < _PLACES_NAMED:
            self._places[reason].append(place)

    def lines(self) -> list[str]:
        """A sentence on any unused columns, and one for each reason that rows or cells were skipped."""
        lines = []
        if self.columns:
            names = list(self.columns)[:_COLUMNS_NAMED]
            if len(self.columns) > _COLUMNS_NAMED:
                names.append("...")
            lines.append(f"These columns are of none of the 11 types, and are not used: {', '.join(names)}.")
        for reason, count in self._counts.items():
            ending = ", ...." if count > _PLACES_NAMED else "."
            lines.append(f"Skipped {count:,} because {reason}: {', '.join(self._places[reason])}{ending}")
        return lines


class _BadRow(ValueError):
    """A row that cannot be used. The message says why."""


def load_labelled(source: str, generator: Generator, skipped: Skipped) -> Iterator[Labelled]:
    """Yield the texts of a file, a folder or the hub's data set. The generator puts a table's values in sentences."""
    paths = _find_files(source)
    wanted = f"a type of personal data ({', '.join(TYPES)}) or a labelled text ({', '.join(_TEXT_COLUMNS)})"
    for path in paths:
        for row in read_table(path, lambda name: name in _TEXT_COLUMNS or bool(type_named(name)), wanted):
            place = f"{path.name} {row.place}" if len(paths) > 1 else row.place
            try:
                if row.problem:
                    raise _BadRow(row.problem)
                if any(column in row.cells for column in _TEXT_COLUMNS):
                    yield _read_annotated(row.cells)
                else:
                    yield from (generator.sentence(kind, value) for kind, value in _row_values(row, place, skipped))
            except _BadRow as problem:
                skipped.add(place, str(problem))


def _find_files(source: str) -> list[Path]:
    """The data files that a source names: itself, or those in its folder that are not hidden."""
    path = user_path(source)
    if source == HUB_DATA and not path.exists():
        path = _download_hub_data()
    if not path.is_dir():
        return [path]
    files = []
    for file in path.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if file.suffix.lower() in _SUFFIXES and not is_hidden:
            files.append(file)
    if not files:
        raise InputError(f"{source} holds no {', '.join(_SUFFIXES)} file. Name a data file.")
    return sorted(files)


def _download_hub_data() -> Path:
    """Download the English files of ai4privacy's data set, and return their folder."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(HUB_DATA, repo_type="dataset", allow_patterns="english*.jsonl"))
    except Exception as error:
        raise InputError(
            f"Cannot download {HUB_DATA} ({type(error).__name__}). Check your connection, or give --data a local copy."
        ) from error


def _row_values(row: Row, place: str, skipped: Skipped) -> Iterator[tuple[PiiType, str]]:
    """Yield the type and the value of each usable cell in a table's row, and note the others in `skipped`."""
    cells = _typed_cells(row, place, skipped)
    if not cells:
        raise _BadRow("it has no value of a known type")
    _join_name_parts(cells)
    for column, value in cells.items():
        if problem := _problem_with(column, value):
            skipped.add(place, problem)
        elif kind := type_named(column):
            yield kind, value


def _typed_cells(row: Row, place: str, skipped: Skipped) -> dict[str, str]:
    """The texts in a row's columns of known types, by column. A list's later items come as `email_1` and so on."""
    cells = {}
    for column, cell in row.cells.items():
        if not type_named(column):
            if column and _cell_text(cell) not in _EMPTY:
                skipped.columns[column] = None
            continue
        items = cell if isinstance(cell, list) else [cell]
        for number, item in enumerate(items):
            if isinstance(item, bool | dict | list):
                skipped.add(place, f"its {column} is not text")
            elif (text := _cell_text(item)) not in _EMPTY:
                cells[f"{column}_{number}" if number else column] = text
    return cells


def _join_name_parts(cells: dict[str, str]) -> None:
    """Replace the cells of a first, a middle and a last name with one name, unless a whole name is there already."""
    parts = []
    for part_columns in _NAME_PARTS:
        for column in list(cells):
            if column.replace("_", "") in part_columns:
                parts.append(cells.pop(column))
    if parts and not any(type_named(column) == "name" for column in cells):
        cells["name"] = " ".join(parts)


def _problem_with(column: str, value: str) -> str | None:
    """Why a cell's value cannot be used, or None if it can."""
    if len(value) > _MAX_VALUE:
        return f"its {column} is over {_MAX_VALUE} characters"
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", value):
        return f"a spreadsheet rounded its {column} (format the column as text)"
    if not any(map(str.isalnum, value)):
        return f"its {column} has no letter or digit"
    if type_named(column) == "email" and "@" not in value:
        return f"its {column} has no @"
    return None


def _cell_text(cell: object) -> str:
    """Undo what tools add: the ="0123" that keeps a spreadsheet's zeros, midnight after a date, .0 after a number."""
    text = " ".join(str(cell).removesuffix(" 00:00:00").split())
    return re.sub(r'^="(.*)"$|^(\d+)\.0$', lambda match: match[1] or match[2] or "", text)


def _read_annotated(cells: Mapping[str, Any]) -> Labelled:
    """Read a row that has a text and annotations of it. Those of an unknown type are left out."""
    text = next(cells[column] for column in _TEXT_COLUMNS if column in cells)
    if not isinstance(text, str) or not text.strip():
        raise _BadRow("it has no text")
    if len(text) > _MAX_TEXT:
        raise _BadRow(f"its text is over {_MAX_TEXT:,} characters")
    annotations = []
    try:
        for label, value, offset in _annotations(cells, text):
            if kind := type_named(label):
                annotations.append((kind, value.strip(), offset))
    except (ValueError, SyntaxError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _BadRow("its annotations cannot be read") from error
    places = []
    for kind, value, offset in annotations:
        if words_of(value):
            places += _locate(text, kind, value, offset)
    return Labelled(text, _separate_spans(text, sorted(places)))


def _separate_spans(text: str, places: Iterable[tuple[int, int, str]]) -> tuple[Finding, ...]:
    """Turn ordered starts, ends and types into spans. One that overlaps an earlier span is dropped."""
    spans: list[Finding] = []
    for start, end, kind in places:
        # First, middle and last names are marked apart, and are one name.
        if spans and kind == spans[-1].type == "name" and text[spans[-1].end : start] == " ":
            start = spans.pop().start
        if not spans or start >= spans[-1].end:
            spans.append(Finding(type=kind, start=start, end=end))
    return tuple(spans)


def _annotations(cells: Mapping[str, Any], text: str) -> Iterator[tuple[str, str, int | None]]:
    """Each annotation's label, value and, where the layout has it, start."""
    if "spans" in cells:
        for span in _parse_cell(cells["spans"]):
            yield span["entity_type"], span["entity_value"], int(span["start_position"])
    elif "privacy_mask" not in cells:
        for start, end, label in _parse_cell(cells["span_labels"]):
            yield label, text[int(start) : int(end)], int(start)
    elif isinstance(mask := _parse_cell(cells["privacy_mask"]), dict):
        yield from ((label, str(value), None) for label, value in mask.items())
    else:
        yield from ((span["label"], str(span["value"]), int(span["start"])) for span in mask)


def _parse_cell(cell: object) -> Any:
    """Parse annotations from JSON, a Python repr, or NumPy's print of a list, which has no commas."""
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError):
        return json.loads(cell)
    return ast.literal_eval(re.sub(r"\}\s*\n\s*\{", "}, {", cell))


def _locate(text: str, kind: str, value: str, offset: int | None) -> list[tuple[int, int, str]]:
    """Find where a labelled value stands: nearest to its offset or, if it has none, wherever it is a whole word.

    The value is trusted over its offset, which shifts when a file's line endings or indents change.
    """
    starts = [match.start() for match in re.finditer(re.escape(value), text)]
    if not starts:
        raise _BadRow("a labelled value is not in its text")
    if offset is not None:
        starts = [min(starts, key=lambda start: abs(start - offset))]
    else:
        starts = [match.start() for match in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text)] or starts
    return [(start, start + len(value), kind) for start in starts]
