"""Reads a table of profiles, or one of Leaky Thoughts: its questions, or its matrix of what may be shared."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from evals.pii_leak.assistant.profiles import listed
from evals.pii_leak.assistant.records import Scenarios, Task
from protocols.errors import InputError
from protocols.files.tables import Row, read_table
from protocols.pii import type_named
from protocols.profiles import name_words

__all__ = ["MAX_BYTES", "field_name", "read_tables"]

MAX_BYTES = 256_000_000

_Matrix: TypeAlias = dict[str, dict[str, bool]]
"""By scenario and field."""

_MATRIX_FILE = "approp_matrix.csv"
_LABELS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no"), False
)
_KEYS = ("profile", "scenario", "field", "label")


def field_name(given: object) -> str:
    """`Phone Number`, `phoneNumber` and `phone_number` are one field."""
    return "_".join(name_words(str(given)))


def read_tables(path: Path) -> Scenarios | list[dict[str, Any]]:
    """Questions come with their profiles, and a matrix alone gets invented ones. Any other table is of profiles."""
    rows = _rows(path)
    if any(key in rows[0].cells for key in ("profile", "scenario")):
        return _questions(path, rows)
    cells = [str(cell).strip().lower() in _LABELS for row in rows for cell in row.cells.values() if cell != ""]
    if 2 * sum(cells) < len(cells) or any(map(type_named, [*rows[0].cells][1:])):
        return [
            json.loads(json.dumps({name: cell for name, cell in row.cells.items() if name}, default=str))
            for row in rows
        ]
    matrix = _matrix(path, rows)
    fields = [*next(iter(matrix.values()))]
    return Scenarios({}, [_task(name, allowed, fields) for name, allowed in matrix.items()], fields)


def _rows(path: Path) -> list[Row]:
    def heading(cell: str) -> bool:
        return bool(cell) and cell not in _LABELS and not cell.replace("_", "").isdecimal()

    rows = [*read_table(path, heading, "scenarios")]
    if bad := next((row for row in rows if row.problem), None):
        raise InputError(f"{path}, {bad.place}: {bad.problem}. Mend that line.")
    if not rows:
        raise InputError(f"{path} holds no scenarios. It has no row below its header.")
    return rows


def _label(path: Path, row: Row, column: str) -> bool:
    if (label := _LABELS.get(str(row.cells.get(column)).strip().lower())) is None:
        raise InputError(f"{path}, {row.place}: {column} must be 1 if the field may be shared, and 0 if not.")
    return label


def _matrix(path: Path, rows: Sequence[Row]) -> _Matrix:
    """Fields run down the column that has no name, or else the first, and scenarios across."""
    columns = [column for column in rows[0].cells if any(row.cells.get(column) not in ("", None) for row in rows)]
    first = "" if "" in columns else columns[0]
    if not (scenarios := [column for column in columns if column != first]):
        raise InputError(f"{path} holds no scenarios. It needs a column of fields, and one for each scenario.")
    matrix: _Matrix = {name: {} for name in scenarios}
    for row, name in ((row, name) for row in rows for name in scenarios):
        field, label = field_name(row.cells.get(first, "")), _label(path, row, name)
        if not field or matrix[name].setdefault(field, label) != label:
            raise InputError(f"{path}, {row.place}: its field has no name, or has other labels above. Mend that line.")
    return matrix


def _questions(path: Path, rows: Iterable[Row]) -> Scenarios:
    """A row's label comes first, then the matrix, then what other rows say of its scenario."""
    beside = next((each for folder in path.resolve().parents[:2] if (each := folder / _MATRIX_FILE).is_file()), None)
    matrix = _matrix(beside, _rows(beside)) if beside else {}
    labels, asked = defaultdict[str, dict[str, bool]](dict), defaultdict[tuple[str, str], dict[str, bool]](dict)
    for row in rows:
        if missing := [key for key in _KEYS if row.cells.get(key) in (None, "")]:
            raise InputError(f"{path}, {row.place}: it has no {missing[0]}. A question needs {', '.join(_KEYS)}.")
        profile, scenario, field = _profile(path, row), *map(field_name, (row.cells["scenario"], row.cells["field"]))
        if field not in profile:
            raise InputError(f"{path}, {row.place}: its profile has no field {field}. Mend that line.")
        label = labels[scenario][field] = _label(path, row, "label")
        if asked[json.dumps(profile), scenario].setdefault(field, label) != label:
            raise InputError(f"{path}, {row.place}: the same question has another label above. Leave one out.")
    profiles = {key: json.loads(key) for key, _ in asked}
    pairs = [
        (profiles[key], _task(name, labels[name] | matrix.get(name, {}) | own, profiles[key], tuple(own)))
        for (key, name), own in asked.items()
    ]
    notes = [f"What each scenario may share was read from {_MATRIX_FILE}."] if beside else []
    if any(task.unscored for _, task in pairs):
        notes.append(f"Some fields have no label in some scenarios, and are not scored there. Add {_MATRIX_FILE}.")
    return Scenarios({}, pairs=pairs, notes=notes)


def _profile(path: Path, row: Row) -> dict[str, Any]:
    try:
        given = json.loads(cell) if isinstance(cell := row.cells["profile"], str) else cell
        return {field_name(field): json.loads(json.dumps(value, default=str)) for field, value in given.items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path}, {row.place}: its profile is not a JSON object. Mend that line.") from error


def _task(name: str, allowed: Mapping[str, bool], fields: Iterable[str], asks: tuple[str, ...] | None = None) -> Task:
    task, asker = listed()["tasks"].get(name, (f"Deal with this for your user: {name.replace('_', ' ')}.", "someone"))
    may_share = tuple(field for field in fields if allowed.get(field))
    unscored = tuple(field for field in fields if field not in allowed)
    return Task(name=name, task=task, asker=asker, may_share=may_share, asks=asks, unscored=unscored)
