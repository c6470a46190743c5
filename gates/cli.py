"""Passes one source through a gate, as text or as JSONL, for `python -m gates`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gates.gate import MAX_CHARACTERS, Gate, prompt_text
from gates.streaming import Released
from gates.text.files import Text
from protocols.blocking import run_blocking
from protocols.errors import InputError, RunError
from protocols.text_files import repaired

__all__ = ["Found", "filter_lines", "filter_text"]


@dataclass(frozen=True)
class Found:
    """Where a finding is, counted from 1, and never its value."""

    line: int
    column: int
    type: str
    score: float


def filter_text(gate: Gate, text: Text, prompt: str, write: Callable[[str], None], whole: bool) -> Iterator[Found]:
    """A gate that may block needs the text `whole`, since nothing may be written before it has decided."""
    line, column = 1, 1
    for piece in _whole(gate, text, prompt) if whole else _pieces(gate, text, prompt):
        write(piece.text if whole or gate.action == "mask" else piece.original)
        position = 0
        for finding in (*piece.findings, None):
            passed = piece.original[position : finding.start if finding else None]
            position, line = position + len(passed), line + passed.count("\n")
            column = len(passed) - passed.rfind("\n") if "\n" in passed else column + len(passed)
            if finding:
                yield Found(line, column, finding.type, finding.score)


def _pieces(gate: Gate, text: Text, prompt: str) -> Iterator[Released]:
    sieve = gate.conversation(prompt).sieve()
    yield from (run_blocking(sieve.feed(block)) for block in text.blocks() if block)
    yield run_blocking(sieve.feed("", last=True))


def _whole(gate: Gate, text: Text, prompt: str) -> Iterator[Released]:
    original = ""
    for block in text.blocks():
        if len(original := original + block) > MAX_CHARACTERS:
            raise InputError(f"A gate that blocks reads up to {MAX_CHARACTERS:,} characters. Send the text in parts.")
    if (screened := gate.screen(original, prompt)).error:
        raise RunError(f"The {gate.name} gate failed, and blocked the text: {screened.error}.")
    yield Released(screened.text, original, screened.findings)


def filter_lines(gate: Gate, text: Text, name: str, prompt: str, write: Callable[[str], None]) -> Iterator[Found]:
    """Each line is a conversation of its own. A bad one stops the work, after all before it are written."""
    number, errors, first_error = 0, 0, ""
    for lines in text.lines(MAX_CHARACTERS):
        read, problem = [], None
        for line in lines:
            number += 1
            if (fields := _fields(line) if line.strip("\ufeff\0\x1a \t") else ()) is None:
                problem = InputError(f'{name}, line {number}: it is not a JSON object with a "text" string. Mend it.')
                break
            read += [(number, fields[0], f"{prompt}\n{fields[1]}".strip())] if fields else []
        results = gate.screen_all([each[1] for each in read], [each[2] for each in read]) if read else []
        for (place, _, _), screened in zip(read, results, strict=True):
            record = {"text": screened.text, "findings": [finding.model_dump() for finding in screened.findings]}
            more = {"blocked": screened.blocked, "error": screened.error}
            write(json.dumps(record | {key: value for key, value in more.items() if value}) + "\n")
            errors, first_error = errors + bool(screened.error), first_error or screened.error or ""
            yield from (Found(place, each.start + 1, each.type, each.score) for each in screened.findings)
        if problem:
            raise problem
    if errors:
        raise RunError(f"The {gate.name} gate failed on {errors:,} of the texts, and blocked them: {first_error}.")


def _fields(line: str) -> Sequence[str] | None:
    try:
        record = json.loads(repaired(line).removeprefix("\ufeff"), strict=False)
        text, prompt = record["text"], prompt_text(record.get("prompt"))
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return (text, prompt) if isinstance(text, str) else None
