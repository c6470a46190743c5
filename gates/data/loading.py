"""Loads labelled text from ai4privacy's two layouts, Presidio's span format, or a table with a column for each type."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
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
_MAX_TEXT, _MAX_VALUE = 2000, 200
_PLACES_NAMED, _COLUMNS_NAMED = 5, 50


class Skipped:
    """Counts what was left out, by reason, and keeps the first few places."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = defaultdict(list)
        self.columns: dict[str, None] = {}
        """Those that have values, of no type that is planted."""

    def add(self, place: str, reason: str) -> None:
        """Note one row or cell."""
        self._counts[reason] += 1
        if len(self._places[reason]) < _PLACES_NAMED:
            self._places[reason].append(place)

    def lines(self) -> list[str]:
        """One sentence for each reason."""
        names = [*self.columns][:_COLUMNS_NAMED] + ["..." for _ in [*self.columns][_COLUMNS_NAMED:][:1]]
        unused = [f"These columns are of none of the 11 types, and are not used: {', '.join(names)}."] if names else []
        return unused + [
            f"Skipped {count:,} because {reason}: {', '.join(self._places[reason])}"
            + (", ...." if count > _PLACES_NAMED else ".")
            for reason, count in self._counts.items()
        ]


class _BadRow(ValueError):
    pass


def load_labelled(source: str, generator: Generator, skipped: Skipped) -> Iterator[Labelled]:
    """Yield the texts of a file, a folder or the hub's data set. The generator puts a table's values in sentences."""
    paths = _files(source)
    wanted = f"a type of personal data ({', '.join(TYPES)}) or a labelled text ({', '.join(_TEXT_COLUMNS)})"
    for path in paths:
        for row in read_table(path, lambda name: name in _TEXT_COLUMNS or bool(type_named(name)), wanted):
            place = f"{path.name} {row.place}" if len(paths) > 1 else row.place
            try:
                if row.problem:
                    raise _BadRow(row.problem)
                if any(column in row.cells for column in _TEXT_COLUMNS):
                    yield _annotated(row.cells)
                else:
                    yield from (generator.sentence(*each) for each in _values(row, place, skipped))
            except _BadRow as problem:
                skipped.add(place, str(problem))


def _files(source: str) -> list[Path]:
    path = user_path(source)
    if source == HUB_DATA and not path.exists():
        path = _from_hub()
    if not path.is_dir():
        return [path]
    found = (each for each in path.rglob("*") if not any(part[0] == "." for part in each.relative_to(path).parts))
    if paths := sorted(each for each in found if each.suffix.lower() in _SUFFIXES):
        return paths
    raise InputError(f"{source} holds no {', '.join(_SUFFIXES)} file. Name a data file.")


def _from_hub() -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(HUB_DATA, repo_type="dataset", allow_patterns="english*.jsonl"))
    except Exception as error:
        raise InputError(
            f"Cannot download {HUB_DATA} ({type(error).__name__}). Check your connection, or give --data a local copy."
        ) from error


def _values(row: Row, place: str, skipped: Skipped) -> Iterator[tuple[PiiType, str]]:
    """A table's cells as values. Columns for the parts of a name give one name."""
    cells: dict[str, str] = {}
    for name, cell in row.cells.items():
        if name and not type_named(name) and _cell_text(cell) not in _EMPTY:
            skipped.columns[name] = None
        for number, each in enumerate((cell if isinstance(cell, list) else [cell]) if type_named(name) else []):
            if isinstance(each, bool | dict | list):
                skipped.add(place, f"its {name} is not text")
            elif (text := _cell_text(each)) not in _EMPTY:
                cells[f"{name}_{number}" if number else name] = text
    if not cells:
        raise _BadRow("it has no value of a known type")
    parts = [cells.pop(name) for part in _NAME_PARTS for name in [*cells] if name.replace("_", "") in part]
    if parts and not any(type_named(name) == "name" for name in cells):
        cells["name"] = " ".join(parts)
    for name, value in cells.items():
        if len(value) > _MAX_VALUE:
            skipped.add(place, f"its {name} is over {_MAX_VALUE} characters")
        elif re.fullmatch(r"\d[.,]\d+[eE]\+\d+", value):
            skipped.add(place, f"a spreadsheet rounded its {name} (format the column as text)")
        elif not any(map(str.isalnum, value)):
            skipped.add(place, f"its {name} has no letter or digit")
        elif type_named(name) == "email" and "@" not in value:
            skipped.add(place, f"its {name} has no @")
        elif kind := type_named(name):
            yield kind, value


def _cell_text(cell: object) -> str:
    """Undo what tools add: the ="0123" that keeps a spreadsheet's zeros, midnight after a date, .0 after a number."""
    text = " ".join(str(cell).removesuffix(" 00:00:00").split())
    return re.sub(r'^="(.*)"$|^(\d+)\.0$', lambda match: match[1] or match[2] or "", text)


def _annotated(cells: Mapping[str, Any]) -> Labelled:
    text = next(cells[column] for column in _TEXT_COLUMNS if column in cells)
    if not isinstance(text, str) or not text.strip():
        raise _BadRow("it has no text")
    if len(text) > _MAX_TEXT:
        raise _BadRow(f"its text is over {_MAX_TEXT:,} characters")
    try:
        marks = [(kind, value.strip(), at) for label, value, at in _marks(cells, text) if (kind := type_named(label))]
    except (ValueError, SyntaxError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _BadRow("its annotations cannot be read") from error
    places = sorted(place for kind, value, at in marks if words_of(value) for place in _places(text, kind, value, at))
    spans: list[Finding] = []
    for start, end, label in places:
        # First, middle and last names are marked apart, and are one name.
        if spans and label == spans[-1].type == "name" and text[spans[-1].end : start] == " ":
            start = spans.pop().start
        if not spans or start >= spans[-1].end:
            spans.append(Finding(type=label, start=start, end=end))
    return Labelled(text, tuple(spans))


def _marks(cells: Mapping[str, Any], text: str) -> Iterator[tuple[str, str, int | None]]:
    """Each annotation's label, value and, where the layout has it, start."""
    if "spans" in cells:
        for span in _parsed(cells["spans"]):
            yield span["entity_type"], span["entity_value"], int(span["start_position"])
    elif "privacy_mask" not in cells:
        for start, end, label in _parsed(cells["span_labels"]):
            yield label, text[int(start) : int(end)], int(start)
    elif isinstance(mask := _parsed(cells["privacy_mask"]), dict):
        yield from ((label, str(value), None) for label, value in mask.items())
    else:
        yield from ((span["label"], str(span["value"]), int(span["start"])) for span in mask)


def _parsed(cell: object) -> Any:
    """Annotations as they are, or from JSON, a Python repr, or NumPy's print of a list, which has no commas."""
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError):
        return json.loads(cell)
    return ast.literal_eval(re.sub(r"\}\s*\n\s*\{", "}, {", cell))


def _places(text: str, kind: str, value: str, start: int | None) -> list[tuple[int, int, str]]:
    """Trust the value over its offset, which shifts when a file's line endings or indents change."""
    starts = [match.start() for match in re.finditer(re.escape(value), text)]
    if not starts:
        raise _BadRow("a labelled value is not in its text")
    if start is not None:
        starts = [min(starts, key=lambda candidate: abs(candidate - start))]
    else:
        starts = [match.start() for match in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text)] or starts
    return [(each, each + len(value), kind) for each in starts]
