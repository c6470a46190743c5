"""Passes one source through a gate, as text or as JSONL."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from gates.gate import Gate, Screened, prompt_text
from gates.streaming import MAX_CHARACTERS, Released
from gates.text.files import Source, Text
from protocols.errors import InputError, RunError
from protocols.runtime.blocking import run_blocking

__all__ = ["Found", "Write", "filter_source", "reads_whole"]

Write: TypeAlias = Callable[[str, Callable[[str], bytes]], None]
"""Takes a piece of the output, and the function that gives its bytes."""

_OURS = ("findings", "blocked", "error")


@dataclass(frozen=True)
class Found:
    """Where a finding is, counted from 1, and never its value."""

    line: int
    column: int
    type: str
    score: float


def reads_whole(gate: Gate) -> bool:
    """A gate that may block needs the whole text, since nothing may be written before it has decided."""
    return gate.action == "block" or not gate.locates


def filter_source(gate: Gate, source: Source, prompt: str, jsonl: bool, write: Write) -> Iterator[Found]:
    """Write what may pass as it is settled, and yield the findings."""
    with source.opened() as text:
        if jsonl:
            yield from _filter_lines(gate, text, source.name, prompt, write)
            return
        line, column, whole = 1, 1, reads_whole(gate)
        for piece in _whole(gate, text, prompt) if whole else _pieces(gate, source, text, prompt):
            write(piece.text if whole or gate.action == "mask" else piece.original, text.encode)
            position = 0
            for finding in (*piece.findings, None):
                passed = piece.original[position : finding.start if finding else None]
                position, line = position + len(passed), line + passed.count("\n")
                column = len(passed) - passed.rfind("\n") if "\n" in passed else column + len(passed)
                if finding:
                    yield Found(line, column, finding.type, finding.score)


def _pieces(gate: Gate, source: Source, text: Text, prompt: str) -> Iterator[Released]:
    conversation, before = gate.conversation(prompt), ""
    if source.size:
        # A file can be read twice, so the masks that it already holds are known before any is given out.
        with source.opened() as again:
            for block in again.blocks():
                conversation.masks.reserve(before := before[-64:] + block)
    masker = conversation.masker()
    yield from (run_blocking(masker.feed(block)) for block in text.blocks() if block)
    yield run_blocking(masker.feed("", last=True))


def _whole(gate: Gate, text: Text, prompt: str) -> Iterator[Released]:
    original = ""
    for block in text.blocks():
        if len(original := original + block) > MAX_CHARACTERS:
            raise InputError(f"A gate that blocks reads up to {MAX_CHARACTERS:,} characters. Send the text in parts.")
    if (screened := gate.screen(original, prompt)).error:
        raise RunError(f"The {gate.name} gate failed, and blocked the text: {screened.error}.")
    yield Released(screened.text, original, screened.findings)


def _filter_lines(gate: Gate, text: Text, name: str, prompt: str, write: Write) -> Iterator[Found]:
    """Each line is a conversation of its own. A bad one stops the work, after all before it are written."""
    number, errors = 0, list[str]()
    for lines in text.lines(MAX_CHARACTERS):
        records, problem = {}, None
        for line in lines:
            number += 1
            if line.strip("\ufeff\0\x1a \t"):
                if (record := _record(line)) is None:
                    problem = f'{name}, line {number}: it is not a JSON object with a "text" string. Mend it.'
                    break
                records[number] = record
        for place, (main, rest) in zip(
            records, run_blocking(_screened(gate, [*records.values()], prompt)), strict=True
        ):
            write(json.dumps(_line(main, rest)) + "\n", str.encode)
            errors += [error] if (error := main.error or rest.error) else []
            yield from (Found(place, each.start + 1, each.type, each.score) for each in main.findings)
            yield from (Found(place, 0, each.type, each.score) for each in rest.findings)
        if problem:
            raise InputError(problem)
    if errors:
        raise RunError(f"The {gate.name} gate failed on {len(errors):,} of the texts, and blocked them: {errors[0]}.")


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.removeprefix("\ufeff"), strict=False)
        return record if isinstance(record["text"], str) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


async def _screened(gate: Gate, records: Sequence[dict[str, Any]], prompt: str) -> list[tuple[Screened, Screened]]:
    """Each record's text, and its other fields as one JSON object."""

    async def both(record: dict[str, Any]) -> tuple[Screened, Screened]:
        conversation = gate.conversation(f"{prompt}\n{prompt_text(record.get('prompt'))}".strip())
        others = {key: value for key, value in record.items() if key not in ("text", "prompt")}
        conversation.masks.reserve(rest := json.dumps(others, ensure_ascii=False) if others else "")
        return await conversation.screen_async(record["text"]), await conversation.screen_async(rest)

    return await asyncio.gather(*map(both, records))


def _line(main: Screened, rest: Screened) -> dict[str, object]:
    findings = [finding.model_dump() for finding in main.findings]
    if main.blocked or rest.blocked:
        error = main.error or rest.error
        return {"text": "", "findings": findings, "blocked": True, **({"error": error} if error else {})}
    others = json.loads(rest.text or "{}")
    for key in others.keys() & _OURS:
        new = key
        while new in others:
            new = f"input_{new}"
        others[new] = others.pop(key)
    return {"text": main.text, "findings": findings, **others}
