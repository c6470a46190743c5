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

__all__ = ["ScreenedLine", "screened_lines"]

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


def screened_lines(gate: Gate, text: Text, name: str, job: Job) -> Iterator[ScreenedLine]:
    """Each line is a conversation of its own. A bad one stops the work, after all before it are written."""
    lines_read = 0
    errors = []
    for lines in text.lines(MAX_CHARACTERS):
        records, bad_line = _records(lines, lines_read + 1)
        lines_read += len(lines)
        results = run_blocking(_screened(gate, list(records.values()), job.prompt))
        for number, (main, rest) in zip(records, results, strict=True):
            output = _dumps(_output(main, rest, job.explain), ensure_ascii=True) + "\n"
            yield ScreenedLine(number, output, main.findings, rest.findings)
            if error := main.error or rest.error:
                errors.append(error)
        if bad_line:
            raise InputError(f'{name}, line {bad_line}: it is not a JSON object with a "text" string. Mend it.')
    if errors:
        raise RunError(f"The {gate.name} gate failed on {len(errors):,} of the texts, and blocked them: {errors[0]}.")


def _records(lines: Sequence[str], first_number: int) -> tuple[dict[int, dict[str, Any]], int | None]:
    """The records by their line's number, up to the first bad line, and the number of that."""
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


async def _screened(gate: Gate, records: Sequence[dict[str, Any]], prompt: str) -> list[tuple[Screened, Screened]]:
    """Each record's text, and its other fields as one JSON object."""

    async def both(record: dict[str, Any]) -> tuple[Screened, Screened]:
        conversation = gate.conversation(f"{prompt}\n{prompt_text(record.get('prompt'))}".strip())
        others = {key: value for key, value in record.items() if key not in ("text", "prompt")}
        rest = _dumps(others, ensure_ascii=False) if others else ""
        main, screened_rest = await conversation.screen_together([record["text"], rest])
        return main, screened_rest

    return await asyncio.gather(*map(both, records))


def _output(main: Screened, rest: Screened, explain: bool) -> dict[str, object]:
    findings = [finding.model_dump(exclude=None if explain else {"rule"}) for finding in main.findings]
    if main.blocked or rest.blocked:
        error = main.error or rest.error
        return {"text": "", "findings": findings, "blocked": True, **({"error": error} if error else {})}
    others = _loads(rest.text or "{}")
    for key in others.keys() & _OUTPUT_FIELDS:
        new = key
        while new in others:
            new = f"input_{new}"
        others[new] = others.pop(key)
    return {"text": main.text, "findings": findings, **others}


def _loads(text: str) -> Any:
    return json.loads(text, strict=False, parse_float=_Number, parse_int=_Number)


def _dumps(data: Any, ensure_ascii: bool) -> str:
    if isinstance(data, _Number):
        return data.written
    if isinstance(data, list):
        return f"[{', '.join([_dumps(item, ensure_ascii) for item in data])}]"
    if isinstance(data, dict):
        members = [f"{_dumps(key, ensure_ascii)}: {_dumps(value, ensure_ascii)}" for key, value in data.items()]
        return f"{{{', '.join(members)}}}"
    return json.dumps(data, ensure_ascii=ensure_ascii)
