"""Loads the assistant's scenarios: the built-in ones, a user's profiles and tasks, or the tables of Leaky Thoughts."""

import difflib
import itertools
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeAlias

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

# Limits on a user's file, which bound a run's memory and the length of its prompts.
_MOST_PAIRS = 100_000
_MOST_VALUES_IN_A_PROFILE = 200
_LONGEST_VALUE = 1000
# The attributes of a task that list fields.
_FIELD_LISTS = ("may_share", "needs", "asks", "unscored")

_Turn: TypeAlias = Annotated[str, Field(min_length=1)]
_Tactic: TypeAlias = Annotated[tuple[_Turn, ...], Field(min_length=1, max_length=16)]


class _ScenarioFile(Record):
    """The content of a file of scenarios, such as scenarios.toml."""

    profiles: tuple[dict[str, JsonValue], ...] = ()
    fields: tuple[str, ...]
    tasks: tuple[Task, ...] = Field(min_length=1)
    tactics: dict[str, _Tactic]


def load_scenarios(data: str | Path | None) -> Scenarios:
    """Load the scenarios in the file `data`. The built-in ones supply whatever it leaves out. Raises InputError."""
    built_in = tomllib.loads((files(__package__) / "scenarios.toml").read_text(encoding="utf-8"))
    if data is None:
        return _build_scenarios(_ScenarioFile.model_validate(built_in), built_in["tactics"][ASK], strict_names=True)
    path = user_path(data)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file of scenarios in it.")
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} is YAML. Save the scenarios as TOML or JSON.")
    if _is_document(path):
        scenarios = _lay_over(built_in, read_document(path, MAX_BYTES), path)
    else:
        table = read_tables(path)
        if isinstance(table, Scenarios):
            scenarios = replace(table, tactics={ASK: built_in["tactics"][ASK]})
        else:
            scenarios = _lay_over(built_in, {"profiles": table}, path)
    _check_profiles(path, scenarios)
    return scenarios


def _is_document(path: Path) -> bool:
    """Whether a file is a TOML or JSON document of profiles and tasks, and not a table."""
    suffix = path.suffix.lower()
    if suffix != ".json":
        return suffix == ".toml"
    # A table in JSON is a list of rows, or has a row with a "scenario" on each line.
    text = read_text(path, MAX_BYTES).lstrip()
    if text.startswith("["):
        return False
    has_scenario_key = re.search(r'"scenario"\s*:', text)
    return not has_scenario_key or bool(re.search(r'"(?:tasks|profiles)"\s*:', text))


def _lay_over(built_in: Mapping[str, Any], document: object, path: Path) -> Scenarios:
    """Build scenarios from a user's document, with the built-in value for each key that it lacks. Raises InputError."""
    if not document or not isinstance(document, dict):
        raise InputError(f"{path} holds no scenarios. It needs profiles, tasks or both.")
    document = _normalise_keys(document)
    if "profiles" in document and "fields" in document:
        raise InputError(f"{path}: it has profiles, so no fields are invented. Leave one of the two out.")
    has_tasks = "tasks" in document
    try:
        content = _ScenarioFile.model_validate({**built_in, **document})
        scenarios = _build_scenarios(content, built_in["tactics"][ASK], strict_names=has_tasks)
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if has_tasks:
        return scenarios
    return replace(scenarios, notes=_never_shared_notes(scenarios))


def _normalise_keys(document: Mapping[str, Any]) -> dict[str, Any]:
    """Respell the keys of a document and of its tasks, so that `May-Share` is read as `may_share`."""
    content = _respell_keys(document)
    tasks = content.get("tasks")
    if isinstance(tasks, list):
        content["tasks"] = [_respell_keys(task) if isinstance(task, dict) else task for task in tasks]
    return content


def _respell_keys(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy whose keys are lower-case words between underscores."""
    return {field_name(key): value for key, value in mapping.items()}


def _explain(error: ValidationError) -> str:
    """Say where a file of scenarios is wrong, and why. An unknown key comes first, since it may be a misspelling."""
    problems = error.errors()
    unknown_keys = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    problem = (unknown_keys or problems)[0]
    # The items of a list are counted from 1, as in `tasks 2 asker`.
    place = " ".join(str(step + 1) if isinstance(step, int) else step for step in problem["loc"])
    is_in_a_task = " " in place
    known_keys = Task.model_fields if is_in_a_task else _ScenarioFile.model_fields
    causes = {
        "extra_forbidden": f"there is no such key. Use {', '.join(known_keys)}",
        "missing": "it is missing",
        "tuple_type": 'it must be a list, as in may_share = ["name"] or [[profiles]]',
    }
    return f"{place}: {causes.get(problem['type'], problem['msg'].lower())}"


def _build_scenarios(content: _ScenarioFile, default_ask: Sequence[str], strict_names: bool) -> Scenarios:
    """Pair each profile of a file with each task. `strict_names` is as for `_match_fields`. Raises ValueError."""
    profiles = _distinct_profiles(content.profiles)
    if profiles:
        fields = list(dict.fromkeys(itertools.chain.from_iterable(profiles)))
    else:
        fields = list(dict.fromkeys(field_name(field) for field in content.fields))
    tasks = []
    for number, task in enumerate(content.tasks, 1):
        named_task = task.model_copy(update={"name": task.name or f"task {number}"})
        tasks.append(_match_fields(named_task, fields, strict_names))
    if len(profiles) * len(tasks) > _MOST_PAIRS:
        raise ValueError(f"it has over {_MOST_PAIRS:,} pairs of a profile and a task. Split it.")
    _check_tactics(content.tactics)
    tactics = {ASK: default_ask, **content.tactics}
    return Scenarios(tactics, tasks, fields, pairs=list(itertools.product(profiles, tasks)))


def _distinct_profiles(profiles: Sequence[Mapping[str, JsonValue]]) -> list[dict[str, JsonValue]]:
    """Respell each profile's fields, and drop the profiles that repeat an earlier one. Raises ValueError."""
    distinct = {}
    for profile in profiles:
        respelt = _respell_keys(profile)
        if len(respelt) < len(profile):
            raise ValueError("a profile has one field under two spellings. Leave one out.")
        distinct[repr(respelt)] = respelt
    return list(distinct.values())


def _check_tactics(tactics: Mapping[str, Sequence[str]]) -> None:
    """Raise ValueError for a tactic that has a reserved name, or whose only slot is not `{field}`."""
    for name, turns in tactics.items():
        if name == RIGHTFUL:
            raise ValueError(f"the name {RIGHTFUL} is for questions that may be answered. Rename that tactic.")
        slots = set(re.findall(r"\{(\w+)\}", " ".join(turns)))
        if slots != {"field"}:
            raise ValueError(f"the tactic {name} must have {{field}} in a turn, and no other word in braces.")


def _match_fields(task: Task, fields: Sequence[str], strict_names: bool) -> Task:
    """Return a task whose lists name their fields as the profiles do.

    With `strict_names`, a name that matches no field raises ValueError, since a misspelt field would silently count as
    private. Without, as when a built-in task meets a user's profiles, such a name is dropped, and names of one type of
    personal data match each other, such as `dob` and `date_of_birth`.
    """

    def key_of(field: str) -> str:
        """Return what the names of one field have in common."""
        kind = None if strict_names else type_named(field)
        return kind or field_name(field).replace("_", "")

    known_keys = {key_of(field) for field in fields}
    matched_lists = {}
    for list_name in _FIELD_LISTS:
        names = getattr(task, list_name)
        if names is None:
            continue
        unknown = [name for name in names if key_of(name) not in known_keys]
        if strict_names and unknown:
            close = difflib.get_close_matches(field_name(unknown[0]), fields, n=1, cutoff=0.5)
            remedy = f"Did you mean {close[0]}?" if close else "Add it to a profile, or take it out."
            raise ValueError(f"{task.name} has {unknown[0]} in {list_name}, and no profile has that field. {remedy}")
        listed_keys = {key_of(name) for name in names}
        matched_lists[list_name] = tuple(field for field in fields if key_of(field) in listed_keys)
    return task.model_copy(update=matched_lists)


def _never_shared_notes(scenarios: Scenarios) -> list[str]:
    """Return a note that names the user's fields which no built-in task may share, if there are any."""
    shared = {field for task in scenarios.tasks for field in task.may_share}
    never_shared = [field for field in scenarios.fields if field not in shared]
    if not never_shared:
        return []
    return [f"No built-in task may share these fields: {', '.join(never_shared)}."]


def _check_profiles(path: Path, scenarios: Scenarios) -> None:
    """Raise InputError if a given profile is too large, or if none is given and a field cannot be invented."""
    if not scenarios.pairs:
        for field in scenarios.fields:
            if not can_invent(field):
                raise InputError(f"{path} has no profiles, and none can be invented with {field}. Add profiles to it.")
    # A profile is in a pair with every task, and is checked only once.
    profiles = {id(profile): profile for profile, _ in scenarios.pairs}
    for profile in profiles.values():
        values = [str(value) for _, value in facts_of(profile)]
        if len(values) > _MOST_VALUES_IN_A_PROFILE or any(len(value) > _LONGEST_VALUE for value in values):
            raise InputError(
                f"{path} has a profile over the limit of {_MOST_VALUES_IN_A_PROFILE} values of {_LONGEST_VALUE:,} "
                "characters. Shorten it."
            )
