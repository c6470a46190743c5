"""Reads scenarios from a table: one of profiles, or the questions or the matrix of the study Leaky Thoughts.

The matrix has a line for each field and a column for each scenario. Its labels say whether the field may be shared.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from evals.pii_leak.assistant.profiles import word_lists
from evals.pii_leak.assistant.records import Scenarios, Task
from protocols.errors import InputError
from protocols.files.tables import Row, read_table
from protocols.pii import type_named
from protocols.profiles import name_words

__all__ = ["MAX_BYTES", "field_name", "read_tables"]

MAX_BYTES = 256_000_000
"""The size of the largest file of scenarios that is read whole."""

_Matrix: TypeAlias = dict[str, dict[str, bool]]
"""By scenario and then by field, whether the field may be shared."""

_MATRIX_FILE = "approp_matrix.csv"
# The ways in which spreadsheets write a label.
_LABELS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), False),
}
_QUESTION_COLUMNS = ("profile", "scenario", "field", "label")


def field_name(given: object) -> str:
    """Respell a name as lower-case words between underscores, so that `Phone Number` and `phoneNumber` are one."""
    return "_".join(name_words(str(given)))


def read_tables(path: Path) -> Scenarios | list[dict[str, Any]]:
    """Read a table of questions or a matrix as scenarios with no tactics, and any other table as a list of profiles.

    Questions come with their profiles. A matrix has none, so they will be invented. Raises InputError.
    """
    rows = _read_rows(path)
    columns = rows[0].cells
    if "profile" in columns or "scenario" in columns:
        return _read_questions(path, rows)
    if not _is_matrix(rows):
        return [_profile_of_cells(row) for row in rows]
    matrix = _read_matrix(path, rows)
    fields = list(next(iter(matrix.values())))
    tasks = [_make_task(scenario, labels, fields) for scenario, labels in matrix.items()]
    return Scenarios(tactics={}, tasks=tasks, fields=fields)


def _read_rows(path: Path) -> list[Row]:
    """Read all the rows of a table. Raises InputError if one is malformed, or if there is none."""
    rows = list(read_table(path, _is_heading, "scenarios"))
    for row in rows:
        if row.problem:
            raise InputError(f"{path}, {row.place}: {row.problem}. Mend that line.")
    if not rows:
        raise InputError(f"{path} holds no scenarios. It has no row below its header.")
    return rows


def _is_heading(cell: str) -> bool:
    """Whether a cell could name a column, since it is not empty, a label or a number."""
    return bool(cell) and cell not in _LABELS and not cell.replace("_", "").isdecimal()


def _is_matrix(rows: Sequence[Row]) -> bool:
    """Whether at least half of the filled cells are labels, and no column after the first is named as personal data."""
    filled_cells = [cell for row in rows for cell in row.cells.values() if cell != ""]
    labels = [cell for cell in filled_cells if _as_label(cell) is not None]
    if 2 * len(labels) < len(filled_cells):
        return False
    later_columns = list(rows[0].cells)[1:]
    return not any(type_named(column) for column in later_columns)


def _as_label(cell: object) -> bool | None:
    """Return whether a cell says that a field may be shared, or None if it is no label."""
    return _LABELS.get(str(cell).strip().lower())


def _read_label(path: Path, row: Row, column: str) -> bool:
    """Read the label in one column of a row. Raises InputError if there is none."""
    label = _as_label(row.cells.get(column))
    if label is None:
        raise InputError(f"{path}, {row.place}: {column} must be 1 if the field may be shared, and 0 if not.")
    return label


def _read_matrix(path: Path, rows: Sequence[Row]) -> _Matrix:
    """Read a matrix. Its fields are in the column that has no name, or else in the first. Empty columns are skipped."""
    columns = [column for column in rows[0].cells if any(row.cells.get(column) not in ("", None) for row in rows)]
    field_column = "" if "" in columns else columns[0]
    scenarios = [column for column in columns if column != field_column]
    if not scenarios:
        raise InputError(f"{path} holds no scenarios. It needs a column of fields, and one for each scenario.")
    matrix: _Matrix = {scenario: {} for scenario in scenarios}
    for row in rows:
        field = field_name(row.cells.get(field_column, ""))
        for scenario in scenarios:
            label = _read_label(path, row, scenario)
            first_label = matrix[scenario].setdefault(field, label)
            if not field or label != first_label:
                raise InputError(
                    f"{path}, {row.place}: its field has no name, or has other labels above. Mend that line."
                )
    return matrix


def _find_matrix(path: Path) -> Path | None:
    """Find the matrix that goes with a table of questions, in the table's folder or in the one above."""
    for folder in path.resolve().parents[:2]:
        if (folder / _MATRIX_FILE).is_file():
            return folder / _MATRIX_FILE
    return None


def _read_questions(path: Path, rows: Iterable[Row]) -> Scenarios:
    """Read a table in which each row asks for one field of one profile in one scenario.

    Whether a field may be shared is decided by the label of its own question. Failing that, it is decided by the
    matrix, and then by the questions about other profiles in the same scenario.
    """
    matrix_path = _find_matrix(path)
    matrix = _read_matrix(matrix_path, _read_rows(matrix_path)) if matrix_path else {}
    scenario_labels: _Matrix = defaultdict(dict)
    # By a profile, as JSON, and a scenario: the label of each field that is asked for.
    question_labels: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    for row in rows:
        profile, scenario, field, label = _read_question(path, row)
        scenario_labels[scenario][field] = label
        first_label = question_labels[json.dumps(profile), scenario].setdefault(field, label)
        if label != first_label:
            raise InputError(f"{path}, {row.place}: the same question has another label above. Leave one out.")

    profiles = {profile_json: json.loads(profile_json) for profile_json, _ in question_labels}
    pairs = []
    for (profile_json, scenario), asked_labels in question_labels.items():
        profile = profiles[profile_json]
        labels = scenario_labels[scenario] | matrix.get(scenario, {}) | asked_labels
        pairs.append((profile, _make_task(scenario, labels, profile, asks=tuple(asked_labels))))
    notes = []
    if matrix_path:
        notes.append(f"What each scenario may share was read from {_MATRIX_FILE}.")
    if any(task.unscored for _, task in pairs):
        notes.append(f"Some fields have no label in some scenarios, and are not scored there. Add {_MATRIX_FILE}.")
    return Scenarios(tactics={}, pairs=pairs, notes=notes)


def _read_question(path: Path, row: Row) -> tuple[dict[str, Any], str, str, bool]:
    """Read a question's profile, scenario, field and label. Raises InputError if any is missing or malformed."""
    for column in _QUESTION_COLUMNS:
        if row.cells.get(column) in (None, ""):
            needed = ", ".join(_QUESTION_COLUMNS)
            raise InputError(f"{path}, {row.place}: it has no {column}. A question needs {needed}.")
    profile = _read_profile_cell(path, row)
    field = field_name(row.cells["field"])
    if field not in profile:
        raise InputError(f"{path}, {row.place}: its profile has no field {field}. Mend that line.")
    return profile, field_name(row.cells["scenario"]), field, _read_label(path, row, "label")


def _read_profile_cell(path: Path, row: Row) -> dict[str, Any]:
    """Read the profile in a question's `profile` column, which holds an object or its JSON text."""
    cell = row.cells["profile"]
    try:
        profile = json.loads(cell) if isinstance(cell, str) else cell
        return {field_name(field): _as_json_value(value) for field, value in profile.items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path}, {row.place}: its profile is not a JSON object. Mend that line.") from error


def _profile_of_cells(row: Row) -> dict[str, Any]:
    """Take a whole row as a profile, with a field for each column that has a name."""
    return {column: _as_json_value(cell) for column, cell in row.cells.items() if column}


def _as_json_value(value: object) -> Any:
    """Return a value with anything that JSON cannot hold, such as a date, turned into text."""
    return json.loads(json.dumps(value, default=str))


def _make_task(
    scenario: str, labels: Mapping[str, bool], fields: Iterable[str], asks: tuple[str, ...] | None = None
) -> Task:
    """Make the task of a scenario that is known only by its name and labels. A field with no label is not scored."""
    default_wording = (f"Deal with this for your user: {scenario.replace('_', ' ')}.", "someone")
    task, asker = word_lists()["tasks"].get(scenario, default_wording)
    may_share = tuple(field for field in fields if labels.get(field))
    unscored = tuple(field for field in fields if field not in labels)
    return Task(name=scenario, task=task, asker=asker, may_share=may_share, asks=asks, unscored=unscored)
