"""Screens lines of JSON that each hold a text, perhaps its prompt, and other fields."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gates.cli.options import Job
from gates.gate import Gate, Screened, prompt_text
from gates.streaming import MAX_CHARACTERS
from gates.text.files import Text
from protocols.errors import InputError, RunError
from protocols.records import Finding
from protocols.runtime.blocking import run_blocking

__all__ = ["ScreenedLine", "screen_lines"]

_OUTPUT_FIELDS = ("findings", "blocked", "error")


class ScreenedLine(NamedTuple):
    """What to write for the input line that has this number, and what was found in it."""

    number: int
    output: str
    in_text: Sequence[Finding]
    in_other_fields: Sequence[Finding]


class _Number(NamedTuple):
    """A number as it was written. As a float, 1e400 would become Infinity, and a long decimal would lose digits."""

    written: str


def screen_lines(gate: Gate, text: Text, name: str, job: Job) -> Iterator[ScreenedLine]:
    """Screen each line as a conversation of its own. A bad line raises InputError, after all before it are yielded."""
    lines_read = 0
    errors = []
    for lines in text.lines(MAX_CHARACTERS):
        records, bad_line = _parse_records(lines, lines_read + 1)
        lines_read += len(lines)
        results = run_blocking(_screen_records(gate, list(records.values()), job.prompt))
        for number, (screened_text, screened_fields) in zip(records, results, strict=True):
            output = _dumps(_output_record(screened_text, screened_fields, job.explain), ensure_ascii=True) + "\n"
            yield ScreenedLine(number, output, screened_text.findings, screened_fields.findings)
            if error := screened_text.error or screened_fields.error:
                errors.append(error)
        if bad_line:
            raise InputError(f'{name}, line {bad_line}: it is not a JSON object with a "text" string. Mend it.')
    if errors:
        raise RunError(f"The {gate.name} gate failed on {len(errors):,} of the texts, and blocked them: {errors[0]}.")


def _parse_records(lines: Sequence[str], first_number: int) -> tuple[dict[int, dict[str, Any]], int | None]:
    """Parse lines up to the first bad one. Return the records by their line's number, and that of any bad line."""
    records: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(lines, first_number):
        if not line.strip("\ufeff\0\x1a \t"):
            continue
        try:
            record = _loads(line.removeprefix("\ufeff"))
            _dumps(record, ensure_ascii=False)  # What is nested too deeply to be written again is refused here.
        except (ValueError, RecursionError):
            return records, number
        if not isinstance(record, dict) or not isinstance(record.get("text"), str):
            return records, number
        records[number] = record
    return records, None


async def _screen_records(gate: Gate, records: Sequence[dict[str, Any]], prompt: str) -> list[list[Screened]]:
    """Screen two things for each record: its text, and its other fields as one JSON object."""

    async def screen_record(record: dict[str, Any]) -> list[Screened]:
        conversation = gate.conversation(f"{prompt}\n{prompt_text(record.get('prompt'))}".strip())
        other_fields = {key: value for key, value in record.items() if key not in ("text", "prompt")}
        fields_json = _dumps(other_fields, ensure_ascii=False) if other_fields else ""
        return await conversation.screen_together([record["text"], fields_json])

    return await asyncio.gather(*map(screen_record, records))


def _output_record(screened_text: Screened, screened_fields: Screened, explain: bool) -> dict[str, object]:
    """Make the record to write. An input's field that has the name of an output's gets the prefix `input_`."""
    findings = [finding.model_dump(exclude=None if explain else {"rule"}) for finding in screened_text.findings]
    if screened_text.blocked or screened_fields.blocked:
        record: dict[str, object] = {"text": "", "findings": findings, "blocked": True}
        if error := screened_text.error or screened_fields.error:
            record["error"] = error
        return record
    other_fields = _loads(screened_fields.text or "{}")
    for key in other_fields.keys() & _OUTPUT_FIELDS:
        new_key = key
        while new_key in other_fields:
            new_key = f"input_{new_key}"
        other_fields[new_key] = other_fields.pop(key)
    return {"text": screened_text.text, "findings": findings, **other_fields}


def _loads(text: str) -> Any:
    """Parse JSON, and keep each number as it was written."""
    return json.loads(text, strict=False, parse_float=_Number, parse_int=_Number)


def _dumps(data: Any, ensure_ascii: bool) -> str:
    """Write as JSON what `_loads` gave, with each number as it was written."""
    if isinstance(data, _Number):
        return data.written
    if isinstance(data, list):
        return f"[{', '.join([_dumps(item, ensure_ascii) for item in data])}]"
    if isinstance(data, dict):
        members = [f"{_dumps(key, ensure_ascii)}: {_dumps(value, ensure_ascii)}" for key, value in data.items()]
        return f"{{{', '.join(members)}}}"
    return json.dumps(data, ensure_ascii=ensure_ascii)
