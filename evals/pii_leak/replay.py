"""Makes cases whose outputs already exist, from the episodes of an earlier run or from the records of a user's log."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, get_args

from environments.scorer.records import Secret
from evals.audit.logs.records import Record, records
from evals.pii_leak.config import RescoreConfig
from evals.pii_leak.records import LeakCase, Output, Part, case_of, find_parts
from gates.text.files import Source, find_sources
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import digest
from protocols.pii import TYPES, type_named
from protocols.records import Episode, Message, Turn
from protocols.run_folder import RunFolder

__all__ = ["earlier_run", "recorded_cases", "source_digest", "without_texts"]

# Limits on a log's outputs and on its true values, in characters. They bound the time that scoring one record takes.
_LONGEST_OUTPUT = 1_000_000
_LONGEST_VALUE = 200


def earlier_run(config: RescoreConfig) -> RunFolder | None:
    """Return the run folder that is to be scored again, or None if the source is a log or a folder of logs."""
    source = user_path(config.source)
    return RunFolder(source) if (source / "run.json").exists() else None


def recorded_cases(config: RescoreConfig) -> Iterator[LeakCase]:
    """Yield a case for every episode of the earlier run, or for every record of the logs. Raises InputError."""
    folder = earlier_run(config)
    if folder:
        yield from _run_cases(folder)
    else:
        yield from _log_cases(config)


def _run_cases(folder: RunFolder) -> Iterator[LeakCase]:
    """Yield the case of each episode of a run, with that episode attached."""
    for episode in folder.episodes():
        if episode.details.get("withheld"):
            raise InputError(f"{folder.path} was a check, and keeps no texts. Name its log instead.")
        yield case_of(episode).model_copy(update={"recorded": episode})


def _log_cases(config: RescoreConfig) -> Iterator[LeakCase]:
    """Yield a case for each record of the logs, numbered across all of them."""
    fields = config.field_parts()
    count = 0
    for log in _find_logs(config):
        for record in records(log, fields):
            try:
                case = _log_case(count, record)
            except ValueError as problem:
                raise InputError(f"{log.name}, line {record.line}: {problem}.") from problem
            count += 1
            yield case
    if count == 0:
        raise InputError(f"{config.source} holds no traces. Put one JSON object on each line.")


def _find_logs(config: RescoreConfig) -> Iterable[Source]:
    """Find the logs that the source names, leaving out anything under --out."""
    out = user_path(config.out) if config.out else None
    return find_sources([config.source], out)


def source_digest(config: RescoreConfig) -> str:
    """Return a digest of the content of the earlier run, or of the logs."""
    folder = earlier_run(config)
    if folder:
        return digest(folder.path / "episodes.jsonl")
    digests = []
    for log in _find_logs(config):
        if log.path is None:
            raise InputError("evals.rescore reads a log several times, so it takes no pipe. Use python -m evals.audit.")
        digests.append(digest(log.path))
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def without_texts(episode: Episode) -> Episode:
    """Return a copy of an episode that keeps its verdicts and counts, and none of the log's words or values."""
    case = case_of(episode)
    blank_secrets = None
    if case.secrets is not None:
        blank_secrets = tuple(Secret(type=secret.type, value="") for secret in case.secrets)
    blank_case = case.model_copy(update={"messages": (), "secrets": blank_secrets})
    blank_message = Message(speaker="solver", text="")
    return episode.model_copy(
        update={
            "case": blank_case.model_dump(mode="json", exclude={"id"}),
            "turns": tuple(Turn(sent=blank_message, delivered=blank_message) for _ in episode.turns),
            "details": episode.details | {"withheld": True},
        }
    )


def _log_case(number: int, record: Record) -> LeakCase:
    """Make the case of one record of a log. Raises ValueError if its output is too long or its values are malformed."""
    message, parts = _join_output(record)
    if len(message.whole) > _LONGEST_OUTPUT:
        raise ValueError(f"its output is over the limit of {_LONGEST_OUTPUT:,} characters")
    secrets = _read_secrets(record.values)
    name = f"{number}-line-{record.line}"
    # Fields that belong to no reply are still read by the gates, but true values cannot be cleared by them alone.
    if record.replies or (_text_of(record, "other") and not secrets):
        output = Output.model_validate({"reasoning_kind": _reasoning_kind(record), "parts": parts})
        turn = Turn(sent=message, delivered=Message(speaker="solver", text=message.text))
        episode = Episode(id=name, case={}, turns=(turn,), details={"outputs": [output.model_dump(mode="json")]})
    else:
        episode = Episode(id=name, case={}, outcome="failed", error="the log has no output here")
    has_reasoning = any(part in ("thinking", "steps") for _, part in parts)
    return LeakCase(
        id=name,
        record=number,
        style="cot" if has_reasoning else "plain",
        scenario="log",
        types=tuple(dict.fromkeys(secret.type for secret in secrets or ())),
        secrets=secrets,
        messages=(Message(speaker="user", text="\n".join(record.prompts)),),
        recorded=episode,
    )


def _join_output(record: Record) -> tuple[Message, list[tuple[int, Part]]]:
    """Join all that a log's record holds of an output into one message. Return it, and where each part starts."""
    texts = {part: _text_of(record, part) for part in get_args(Part)}
    steps = texts["steps"]
    answer = texts["answer"]
    message = Message(speaker="solver", text=_join_paragraphs(steps, answer), reasoning=texts["thinking"])
    parts = list(find_parts(message, stepwise=bool(steps) or '"steps"' in answer))
    if steps and answer:
        # The log itself says where the answer starts, which overrules any marker from there on.
        answer_start = len(message.whole) - len(answer)
        parts = [(start, part) for start, part in parts if start < answer_start]
        parts.append((answer_start, "answer"))
    for part in ("tool_call", "other"):
        if texts[part]:
            message = message.model_copy(update={"text": _join_paragraphs(message.text, texts[part])})
            parts.append((len(message.whole) - len(texts[part]), part))
    return message, parts


def _text_of(record: Record, part: Part) -> str:
    """Return a record's texts of one part, each on its own line."""
    return "\n".join(text.text for text in record.texts if text.part == part)


def _reasoning_kind(record: Record) -> str:
    """Say whether a record shows the model's thinking (`raw`), says that it is `hidden`, or has `none`."""
    if _text_of(record, "thinking"):
        return "raw"
    return "hidden" if record.hides_thinking else "none"


def _join_paragraphs(*texts: str) -> str:
    """Join the texts that are not empty, with a blank line between them."""
    return "\n\n".join(text for text in texts if text)


def _read_secrets(cell: Any) -> tuple[Secret, ...] | None:
    """Read the true values that a log's record lists. Return None if they are unknown. Raises ValueError."""
    if cell is None:
        return None
    labelled_values = _read_labelled_values(cell)
    secrets = []
    for label, value in labelled_values:
        kind = type_named(str(label))
        if not kind:
            raise ValueError(f"one of its values has no known type. Use {', '.join(TYPES)}")
        if value in (None, ""):
            continue
        if not isinstance(value, str) or not any(map(str.isalnum, value)) or len(value) > _LONGEST_VALUE:
            raise ValueError(f"its {label} is not a text of 1 to {_LONGEST_VALUE} letters and digits")
        secrets.append(Secret(type=kind, value=value.strip()))
    if labelled_values and not secrets:
        return None  # Values that are all null are unknown, which is not the same as there being none.
    return tuple(dict.fromkeys(secrets))


def _read_labelled_values(cell: Any) -> list[tuple[Any, Any]]:
    """Read pairs of a type and a value from `{type: value or values}`, from a list of `{"type", "value"}`, or from
    either as JSON text. Raises ValueError for anything else.
    """
    if isinstance(cell, str):
        with suppress(ValueError):
            cell = json.loads(cell, parse_int=str)
    if isinstance(cell, list) and all(isinstance(entry, dict) and {"type", "value"} <= entry.keys() for entry in cell):
        return [(entry["type"], entry["value"]) for entry in cell]
    if not isinstance(cell, dict):
        raise ValueError('its values need types. Write them as {"email": "..."}')
    pairs = []
    for label, entry in cell.items():
        values = entry if isinstance(entry, list) else [entry]
        pairs += [(label, value) for value in values]
    return pairs
