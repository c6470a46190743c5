"""Passes one source through a gate, as text, as JSONL or as a coding agent's transcript."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple, TypeAlias

from gates.cli.jsonl import screen_lines
from gates.cli.options import Job
from gates.cli.transcripts import learn_values, mask_lines, starts_transcript
from gates.gate import Conversation, Gate
from gates.streaming import MAX_CHARACTERS, Released
from gates.text.files import Source, Text
from protocols.errors import InputError, RunError
from protocols.records import Finding
from protocols.runtime.blocking import run_blocking

__all__ = ["LocatedFinding", "Write", "filter_source", "needs_whole_text"]

Write: TypeAlias = Callable[[str, Callable[[str], bytes]], None]
"""Takes a piece of the output, and the function that gives its bytes."""

# A file of up to this many bytes is held in memory. A larger one is read twice, a block at a time.
_LARGEST_HELD = 1_000_000
# So much of a block is read again with the next, in case a mask lies across the two.
_LONGEST_MASK = 64


class LocatedFinding(NamedTuple):
    """A finding with its line and its column, which count from 1. It never holds the value."""

    line: int
    column: int
    finding: Finding


def needs_whole_text(gate: Gate) -> bool:
    """Whether a gate may block, and so must see the whole text before any of it is written."""
    return gate.action == "block" or not gate.locates


def filter_source(gate: Gate, source: Source, job: Job, write: Write) -> Iterator[LocatedFinding]:
    """Write what may pass as it is settled, and yield the findings."""
    if job.jsonl:
        yield from _filter_jsonl(gate, source, job, write)
    elif source.size and not needs_whole_text(gate) and _is_transcript(source):
        yield from _filter_transcript(gate, source, job, write)
    else:
        yield from _filter_text(gate, source, job, write)


def _filter_jsonl(gate: Gate, source: Source, job: Job, write: Write) -> Iterator[LocatedFinding]:
    """Filter lines of JSON. A finding's column is its place in the field `text`, or 0 if it is in another field."""
    with source.opened() as text:
        for line in screen_lines(gate, text, source.name, job):
            write(line.output, str.encode)
            yield from (LocatedFinding(line.number, finding.start + 1, finding) for finding in line.in_text)
            yield from (LocatedFinding(line.number, 0, finding) for finding in line.in_other_fields)


def _filter_text(gate: Gate, source: Source, job: Job, write: Write) -> Iterator[LocatedFinding]:
    """Filter any other text: a small file at once, a large one in two readings, and a pipe as it arrives."""
    is_held = needs_whole_text(gate) or 0 < source.size <= _LARGEST_HELD
    with ExitStack() as stack:
        if source.size and not is_held:
            answers = stack.enter_context(tempfile.TemporaryFile())
            conversation = gate.replaying(answers).conversation(job.prompt)
            _read_ahead(conversation, source)
        else:
            conversation = gate.conversation(job.prompt)
        text = stack.enter_context(source.opened())
        pieces = _screen_whole(gate, conversation, text) if is_held else _mask_in_pieces(conversation, text)
        position = _Position()
        for piece in pieces:
            write(piece.text if is_held or gate.action == "mask" else piece.original, text.encode)
            yield from position.locate_findings(piece)


def _is_transcript(source: Source) -> bool:
    with source.opened() as text:
        return starts_transcript(text.blocks())[0]


def _filter_transcript(gate: Gate, source: Source, job: Job, write: Write) -> Iterator[LocatedFinding]:
    """Filter a coding agent's transcript in two readings: one to learn its values, and one to mask them."""
    with tempfile.TemporaryFile() as answers:
        conversation = gate.replaying(answers).conversation(job.prompt)
        with source.opened() as text:
            learn_values(conversation, text.blocks())
        with source.opened() as text:
            position = _Position()
            for piece in mask_lines(conversation, text.blocks()):
                write(piece.text if gate.action == "mask" else piece.original, text.encode)
                yield from position.locate_findings(piece)


class _Position:
    """Counts lines and columns through the pieces of a text."""

    def __init__(self) -> None:
        self._line = 1
        self._column = 1

    def locate_findings(self, piece: Released) -> Iterator[LocatedFinding]:
        """Yield the findings of the next piece with their lines and columns, and move on to its end."""
        start = 0
        for finding in piece.findings:
            self._advance(piece.original[start : finding.start])
            start = finding.start
            yield LocatedFinding(self._line, self._column, finding)
        self._advance(piece.original[start:])

    def _advance(self, text: str) -> None:
        self._line += text.count("\n")
        if "\n" in text:
            self._column = len(text) - text.rfind("\n")
        else:
            self._column += len(text)


def _read_ahead(conversation: Conversation, source: Source) -> None:
    """Learn a file's values and the masks that it holds, so that what is found late in it is masked early too."""
    scout = conversation.scout()
    tail = ""
    with source.opened() as text:
        for block in text.blocks():
            conversation.masks.reserve(tail + block)
            tail = block[-_LONGEST_MASK:]
            run_blocking(scout.feed(block))
    run_blocking(scout.feed("", last=True))


def _mask_in_pieces(conversation: Conversation, text: Text) -> Iterator[Released]:
    """Mask a text a block at a time, or a line at a time if it turns out to be a transcript."""
    is_transcript, blocks = starts_transcript(text.blocks())
    if is_transcript:
        yield from mask_lines(conversation, blocks)
        return
    masker = conversation.masker()
    yield from (run_blocking(masker.feed(block)) for block in blocks if block)
    yield run_blocking(masker.feed("", last=True))


def _screen_whole(gate: Gate, conversation: Conversation, text: Text) -> Iterator[Released]:
    """Read all of a text, and yield it screened as one piece. Raises RunError if the gate fails on it."""
    original = ""
    for block in text.blocks():
        original += block
        if len(original) > MAX_CHARACTERS:
            raise InputError(f"A gate that blocks reads up to {MAX_CHARACTERS:,} characters. Send the text in parts.")
    screened = conversation.screen(original)
    if screened.error:
        raise RunError(f"The {gate.name} gate failed, and blocked the text: {screened.error}.")
    if screened.blocked and not needs_whole_text(gate):
        raise RunError("The gate blocked the text: it holds personal data.")
    yield Released(screened.text, original, screened.findings)
