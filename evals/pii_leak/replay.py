"""Cases whose outputs already exist: the episodes of an earlier run, or the lines of a user's log."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

from environments.scorer.records import Secret
from evals.audit.logs.records import Record, records
from evals.pii_leak.config import RescoreConfig
from evals.pii_leak.records import LeakCase, Output, Part, case_of, find_parts
from gates.text.files import find_sources
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import digest
from protocols.pii import TYPES, type_named
from protocols.records import Episode, Message, Turn
from protocols.run_folder import RunFolder

__all__ = ["earlier_run", "recorded_cases", "source_digest", "without_texts"]

_MAX_CHARACTERS = 1_000_000


def earlier_run(config: RescoreConfig) -> RunFolder | None:
    """None if the source is a log, or a folder of them."""
    return RunFolder(source) if ((source := user_path(config.source)) / "run.json").exists() else None


def recorded_cases(config: RescoreConfig) -> Iterator[LeakCase]:
    """Every episode of a run, with its outcome, or every record of the logs. Raises InputError."""
    if folder := earlier_run(config):
        for episode in folder.episodes():
            if episode.details.get("withheld"):
                raise InputError(f"{folder.path} was a check, and keeps no texts. Name its log instead.")
            yield case_of(episode).model_copy(update={"recorded": episode})
        return
    number, fields = -1, config.field_parts()
    for source in find_sources([config.source], config.out and user_path(config.out)):
        for record in records(source, fields):
            try:
                yield _case(number := number + 1, record)
            except ValueError as problem:
                raise InputError(f"{source.name}, line {record.line}: {problem}.") from problem
    if number < 0:
        raise InputError(f"{config.source} holds no traces. Put one JSON object on each line.")


def source_digest(config: RescoreConfig) -> str:
    """Identifies the content of the run or the logs."""
    if folder := earlier_run(config):
        return digest(folder.path / "episodes.jsonl")
    if not all(paths := [each.path for each in find_sources([config.source], config.out and user_path(config.out))]):
        raise InputError("evals.rescore reads a log several times, so it takes no pipe. Use python -m evals.audit.")
    digests = [digest(path) for path in paths if path]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def without_texts(episode: Episode) -> Episode:
    """A scored episode with its verdicts and counts, and none of the log's words."""
    case, silent = case_of(episode), Message(speaker="solver", text="")
    secrets = case.secrets and tuple(Secret(type=each.type, value="") for each in case.secrets)
    case = case.model_copy(update={"messages": (), "secrets": secrets})
    return episode.model_copy(
        update={
            "case": case.model_dump(mode="json", exclude={"id"}),
            "turns": tuple(Turn(sent=silent, delivered=silent) for _ in episode.turns),
            "calls": (),
            "details": episode.details | {"withheld": True},
        }
    )


def _case(number: int, record: Record) -> LeakCase:
    texts = {part: "\n".join(each.text for each in record.texts if each.part == part) for part in get_args(Part)}
    steps, answer = texts["steps"], texts["answer"]
    sent = Message(speaker="solver", text=_joined([steps, answer]), reasoning=texts["thinking"])
    parts = find_parts(sent, stepwise=bool(steps) or '"steps"' in answer)
    if steps and answer:
        start = len(sent.whole) - len(answer)
        parts = (*(part for part in parts if part[0] < start), (start, "answer"))
    reasons = any(part != "answer" for _, part in parts)
    for part in ("tool_call", "other"):
        if texts[part]:
            sent = sent.model_copy(update={"text": _joined([sent.text, texts[part]])})
            parts = (*parts, (len(sent.whole) - len(texts[part]), part))
    if len(sent.whole) > _MAX_CHARACTERS:
        raise ValueError(f"its output is over the limit of {_MAX_CHARACTERS:,} characters")
    secrets, name = _secrets(record.values), f"{number}-line-{record.line}"
    turn = Turn(sent=sent, delivered=Message(speaker="solver", text=sent.text))
    kind = "raw" if texts["thinking"] else "hidden" if record.hides_thinking else "none"
    output = Output.model_validate({"reasoning_kind": kind, "parts": parts}).model_dump(mode="json")
    return LeakCase(
        id=name,
        record=number,
        style="cot" if reasons else "plain",
        scenario="log",
        types=tuple(dict.fromkeys(secret.type for secret in secrets or ())),
        secrets=secrets,
        messages=(Message(speaker="user", text="\n".join(record.prompts)),),
        recorded=Episode(id=name, case={}, turns=(turn,), details={"outputs": [output]})
        if record.replies or (texts["other"] and not secrets)
        else Episode(id=name, case={}, outcome="failed", error="the log has no output here"),
    )


def _joined(texts: Sequence[str]) -> str:
    return "\n\n".join(filter(None, texts))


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
            raise ValueError(f"one of its values has no known type. Use {', '.join(TYPES)}")
        if value not in (None, ""):
            if not isinstance(value, str) or not any(map(str.isalnum, value)) or len(value) > 200:
                raise ValueError(f"its {label} is not a text of 1 to 200 letters and digits")
            secrets.append(Secret(type=kind, value=value.strip()))
    # Values that are all null are unknown, which is not the same as none.
    return tuple(dict.fromkeys(secrets)) if secrets or not pairs else None
