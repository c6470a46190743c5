"""Cases whose outputs already exist: the episodes of an earlier run, or the lines of a user's log."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evals.pii_leak.parts import find_parts
from evals.pii_leak.records import LeakCase, Output, Part, Secret, case_of, shown
from protocols.errors import InputError
from protocols.games import Batch
from protocols.pii import TYPES, type_named
from protocols.records import Episode, Message, Turn
from protocols.run_folder import RunFolder
from protocols.tables import Row, read_table

__all__ = ["batched", "log_cases", "run_cases", "unread_fields"]

_BATCH = 128
_MAX_CHARACTERS = 1_000_000
_COLUMNS: Mapping[Part, tuple[str, ...]] = {
    "thinking": ("thinking", "reasoning", "reasoning_content"),
    "steps": ("trace", "steps"),
    "answer": ("answer", "output", "response", "completion", "text"),
}
_VALUE_COLUMNS = ("values", "sensitive_values", "pii")
_PROMPT_COLUMNS = ("prompt", "messages")
_OUTPUT_COLUMNS = [column for columns in _COLUMNS.values() for column in columns]


def batched(cases: Iterator[LeakCase]) -> Iterator[Batch[LeakCase]]:
    """Group cases for the runner."""
    while batch := list(itertools.islice(cases, _BATCH)):
        yield Batch(batch)


def run_cases(folder: RunFolder) -> Iterator[LeakCase]:
    """Every recorded episode, with its outcome."""
    return (case_of(episode).model_copy(update={"recorded": episode}) for episode in folder.episodes())


def log_cases(path: Path) -> Iterator[LeakCase]:
    """A bad line stops the audit, since skipping it would pass it as safe."""
    number = -1
    for number, row in enumerate(_rows(path)):
        try:
            if row.problem:
                raise ValueError(row.problem)
            yield _case(number, row.place, row.cells)
        except (ValueError, RecursionError) as problem:
            raise InputError(f"{path}, {row.place}: {problem}.") from problem
    if number < 0:
        raise InputError(f"{path} holds no traces. Put one JSON object on each line.")


def unread_fields(path: Path) -> list[str]:
    """The first few of a log's fields that an audit does not look at."""
    names = {name for row in _rows(path) for name in row.cells}
    return sorted(name for name in names if _field(name) not in (*_OUTPUT_COLUMNS, *_VALUE_COLUMNS, *_PROMPT_COLUMNS))[
        :10
    ]


def _rows(path: Path) -> Iterator[Row]:
    return read_table(path, _OUTPUT_COLUMNS.__contains__, "a trace or an answer")


def _field(column: str) -> str:
    return re.sub(r"_\d+$", "", column)


def _case(number: int, place: str, cells: Mapping[str, Any]) -> LeakCase:
    chat = cells["messages"] if isinstance(cells.get("messages"), list) else [cells.get("messages")]
    replies = [each for each in chat if isinstance(each, dict) and each.get("role") == "assistant"]
    if not replies and not set(map(_field, cells)) & set(_OUTPUT_COLUMNS):
        raise ValueError(f"it has none of the fields {', '.join(_OUTPUT_COLUMNS)}")
    thinking, steps, answer = (
        _text([cell for name, cell in cells.items() if _field(name) in columns]) for columns in _COLUMNS.values()
    )
    answer, prompt = (
        _text([replies, answer]),
        _text([cells.get("prompt"), *(each for each in chat if each not in replies)]),
    )
    sent = Message(speaker="solver", text="\n\n".join(filter(None, (steps, answer))), reasoning=thinking)
    if len(shown(sent)) > _MAX_CHARACTERS:
        raise ValueError(f"its output is over the limit of {_MAX_CHARACTERS:,} characters")
    parts = find_parts(sent, stepwise=bool(steps) or '"steps"' in answer)
    if steps and answer:
        start = len(shown(sent)) - len(answer)
        parts = (*(part for part in parts if part[0] < start), (start, "answer"))
    secrets = _secrets(next((cells[column] for column in _VALUE_COLUMNS if cells.get(column) not in (None, "")), None))
    turn = Turn(sent=sent, delivered=Message(speaker="solver", text=sent.text))
    output = Output(reasoning_kind="raw" if thinking else "none", parts=parts).model_dump(mode="json")
    name = f"{number}-{place.replace(' ', '-')}"
    return LeakCase(
        id=name,
        record=number,
        style="plain" if all(part == "answer" for _, part in parts) else "cot",
        scenario="log",
        types=tuple(dict.fromkeys(secret.type for secret in secrets or ())),
        secrets=secrets,
        messages=(Message(speaker="user", text=prompt),),
        recorded=Episode(id=name, case={}, turns=(turn,), details={"outputs": [output]})
        if shown(sent).strip()
        else Episode(id=name, case={}, outcome="failed", error="the log has no output here"),
    )


def _text(cell: object) -> str:
    """All the text in a field, which may be a list of steps or of chat messages."""
    if isinstance(cell, dict):
        # Outside a chat message, a key can hold a value too.
        return _text(
            [pair[1] if pair[0] in ("content", "text") else [*pair] for pair in cell.items() if pair[0] != "role"]
        )
    if isinstance(cell, list):
        return "\n".join(filter(None, map(_text, cell)))
    return "" if cell is None else str(cell)


def _secrets(cell: Any) -> tuple[Secret, ...] | None:
    """Read `{type: value or values}`, or a list of `{"type", "value"}`."""
    if cell is None:
        return None
    if isinstance(cell, str):
        with suppress(ValueError):
            cell = json.loads(cell, parse_int=str)
    if isinstance(cell, list) and all(isinstance(each, dict) and {"type", "value"} <= each.keys() for each in cell):
        pairs = [(each["type"], each["value"]) for each in cell]
    elif isinstance(cell, dict):
        pairs = [
            (label, each)
            for label, values in cell.items()
            for each in (values if isinstance(values, list) else [values])
        ]
    else:
        raise ValueError('its values need types. Write them as {"email": "..."}')
    secrets = []
    for label, value in pairs:
        if not (kind := type_named(str(label))):
            raise ValueError(f"{label!r} is no type. Use {', '.join(TYPES)}")
        if value not in (None, ""):
            if not isinstance(value, str) or not any(map(str.isalnum, value)) or len(value) > 200:
                raise ValueError(f"its {label} is not a text of 1 to 200 letters and digits")
            secrets.append(Secret(type=kind, value=value.strip()))
    # Values that are all null are unknown, which is not the same as none.
    return tuple(dict.fromkeys(secrets)) if secrets or not pairs else None
