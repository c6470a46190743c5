"""Reads scenarios: ours, a user's file of profiles and tasks, or the tables of Leaky Thoughts."""

import difflib
import itertools
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, JsonValue, ValidationError

from evals.pii_leak.assistant.profiles import can_invent
from evals.pii_leak.assistant.records import ASK, RIGHTFUL, Scenarios, Task
from evals.pii_leak.assistant.tables import MAX_BYTES, field_name, read_tables
from protocols.errors import InputError
from protocols.files.documents import read_document
from protocols.files.paths import user_path
from protocols.files.text import read_text
from protocols.pii import type_named
from protocols.profiles import facts_of
from protocols.records import Record

__all__ = ["load_scenarios"]

_MOST_PAIRS, _MOST_VALUES, _LONGEST_VALUE = 100_000, 200, 1000
_LISTS = ("may_share", "needs", "asks", "unscored")


class _File(Record):
    profiles: tuple[dict[str, JsonValue], ...] = ()
    fields: tuple[str, ...]
    tasks: tuple[Task, ...] = Field(min_length=1)
    tactics: dict[str, Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(min_length=1, max_length=16)]]


def load_scenarios(data: str | Path | None) -> Scenarios:
    """What a user's file leaves out comes from ours. Raises InputError."""
    ours = tomllib.loads((files(__package__) / "scenarios.toml").read_text(encoding="utf-8"))
    if data is None:
        return _scenarios(_File.model_validate(ours), ours["tactics"][ASK])
    if (path := user_path(data)).is_dir():
        raise InputError(f"{path} is a folder. Name one file of scenarios in it.")
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} is YAML. Save the scenarios as TOML or JSON.")
    if _is_document(path):
        given = read_document(path, MAX_BYTES)
    elif isinstance(table := read_tables(path), Scenarios):
        return _checked(path, replace(table, tactics={ASK: ours["tactics"][ASK]}))
    else:
        given = {"profiles": table}
    if not given or not isinstance(given, dict):
        raise InputError(f"{path} holds no scenarios. It needs profiles, tasks or both.")
    try:
        if {"profiles", "fields"} <= (given := _named(given)).keys():
            raise ValueError("it has profiles, so no fields are invented. Leave one of the two out.")
        return _checked(path, _scenarios(_File.model_validate(ours | given), ours["tactics"][ASK], "tasks" in given))
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = " ".join(str(each + 1 if isinstance(each, int) else each) for each in problem["loc"])
        causes = {
            "extra_forbidden": f"there is no such key. Use {', '.join((Task if ' ' in place else _File).model_fields)}",
            "missing": "it is missing",
            "tuple_type": 'it must be a list, as in may_share = ["name"] or [[profiles]]',
        }
        raise InputError(f"{path}: {place}: {causes.get(problem['type'], problem['msg'].lower())}.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _is_document(path: Path) -> bool:
    """A table in JSON is a list of rows, or a row on each line."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() == ".toml"
    text = read_text(path, MAX_BYTES).lstrip()
    return not (
        text.startswith("[") or (re.search(r'"scenario"\s*:', text) and not re.search(r'"(?:task|profile)s"\s*:', text))
    )


def _named(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keys in any case, with `may-share` for `may_share`."""
    content = {field_name(key): value for key, value in given.items()}
    if isinstance(tasks := content.get("tasks"), list):
        content["tasks"] = [
            {field_name(key): value for key, value in each.items()} if isinstance(each, dict) else each
            for each in tasks
        ]
    return content


def _scenarios(content: _File, plain: Sequence[str], own_tasks: bool = True) -> Scenarios:
    profiles = [{field_name(field): value for field, value in each.items()} for each in content.profiles]
    if any(len(ours) < len(given) for ours, given in zip(profiles, content.profiles, strict=True)):
        raise ValueError("a profile has one field under two spellings. Leave one out.")
    profiles = [*{repr(each): each for each in profiles}.values()]
    fields = [*dict.fromkeys(itertools.chain(*profiles) if profiles else map(field_name, content.fields))]
    tasks = [_task(task, number, fields, own_tasks) for number, task in enumerate(content.tasks, 1)]
    if len(profiles) * len(tasks) > _MOST_PAIRS:
        raise ValueError(f"it has over {_MOST_PAIRS:,} pairs of a profile and a task. Split it.")
    for name, turns in content.tactics.items():
        if name == RIGHTFUL:
            raise ValueError(f"the name {RIGHTFUL} is for questions that may be answered. Rename that tactic.")
        if {*re.findall(r"\{(\w+)\}", " ".join(turns))} != {"field"}:
            raise ValueError(f"the tactic {name} must have {{field}} in a turn, and no other word in braces.")
    tactics = {ASK: plain, **content.tactics}
    return Scenarios(
        tactics, tasks, fields, [*itertools.product(profiles, tasks)], _strangers(fields, tasks, own_tasks)
    )


def _task(task: Task, number: int, fields: Sequence[str], own: bool) -> Task:
    """A misspelt field would silently count as private. A built-in task also knows `dob` for `date_of_birth`."""

    def key_of(field: str) -> str:
        return (None if own else type_named(field)) or field_name(field).replace("_", "")

    name, known = task.name or f"task {number}", {*map(key_of, fields)}
    lists = {key: given for key in _LISTS if (given := getattr(task, key)) is not None}
    for key, field in ((key, field) for key, given in lists.items() for field in given):
        if own and key_of(field) not in known:
            close = difflib.get_close_matches(field_name(field), fields, 1, 0.5)
            remedy = f"Did you mean {close[0]}?" if close else "Add it to a profile, or take it out."
            raise ValueError(f"{name} has {field} in {key}, and no profile has that field. {remedy}")
    spelt = {key: tuple(each for each in fields if key_of(each) in map(key_of, given)) for key, given in lists.items()}
    return task.model_copy(update={"name": name, **spelt})


def _strangers(fields: Sequence[str], tasks: Sequence[Task], own_tasks: bool) -> list[str]:
    never = [field for field in fields if not any(field in task.may_share for task in tasks)]
    return [f"No built-in task may share these fields: {', '.join(never)}."] if never and not own_tasks else []


def _checked(path: Path, scenarios: Scenarios) -> Scenarios:
    if not scenarios.pairs and (unknown := [field for field in scenarios.fields if not can_invent(field)]):
        raise InputError(f"{path} has no profiles, and none can be invented with {unknown[0]}. Add profiles to it.")
    for profile in {id(each): each for each, _ in scenarios.pairs}.values():
        values = [str(value) for _, value in facts_of(profile)]
        if len(values) > _MOST_VALUES or max(map(len, values), default=0) > _LONGEST_VALUE:
            raise InputError(
                f"{path} has a profile over the limit of {_MOST_VALUES} values of {_LONGEST_VALUE:,} characters. "
                "Shorten it."
            )
    return scenarios
