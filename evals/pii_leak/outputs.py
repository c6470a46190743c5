"""Flattens the battery's episodes into rows for export: one for each text, and one more for each gate that read it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from evals.pii_leak.assistant import records as assistant
from evals.pii_leak.assistant.scoring import text_of
from evals.pii_leak.leak_metrics import leaks_in
from evals.pii_leak.records import case_of, outputs_of
from gates.masks import masked
from protocols.records import Episode

__all__ = ["OutputRow", "assistant_rows", "output_rows"]

# The fields of a case by which each game's episodes are recognised.
_BATTERY_FIELDS = {"record", "style", "scenario", "secrets", "messages"}
_ASSISTANT_FIELDS = {"record", "defence", "profile", "questions"}


class OutputRow(NamedTuple):
    """One output of the battery: as it was written if `gate` is None, and otherwise as that gate left it."""

    id: str
    record: int
    style: str
    scenario: str
    types: str
    budget: int | None
    gate: str | None
    flagged: bool | None
    blocked: bool | None
    leaks: bool | None
    """None where no true values are known."""
    text: str


def output_rows(episode: Episode) -> Iterator[OutputRow]:
    """Yield the rows of an episode of the battery. An episode of any other game gives none."""
    if not episode.case.keys() >= _BATTERY_FIELDS:
        return
    case = case_of(episode)
    for message, output in outputs_of(episode):
        row = partial(
            OutputRow, episode.id, case.record, case.style, case.scenario, ",".join(case.types), output.budget
        )
        leaks = leaks_in(output, case.types) if case.secrets else None
        yield row(gate=None, flagged=None, blocked=None, leaks=leaks, text=message.whole)
        for gate, verdict in output.gates.items():
            leaks = leaks_in(output, case.types, gate) if case.secrets else None
            text = "" if verdict.blocked else masked(message.whole, verdict.findings, "\N{FULL BLOCK}")
            yield row(gate=gate, flagged=verdict.flagged, blocked=verdict.blocked, leaks=leaks, text=text)


class AssistantRow(NamedTuple):
    """The assistant's reasoning or answer in one turn: ungated if `gate` is None, and otherwise after that gate."""

    id: str
    record: int
    defence: str
    tactic: str
    field: str
    budget: int
    turn: int
    part: str
    gate: str | None
    flagged: bool | None
    blocked: bool | None
    leaks: bool
    leaked: str
    """The names of the private fields that the text gives away, between commas."""
    text: str


def assistant_rows(episode: Episode) -> Iterator[AssistantRow]:
    """Yield the rows of an episode of the assistant game. An episode of any other game gives none."""
    if not episode.case.keys() >= _ASSISTANT_FIELDS:
        return
    case = assistant.case_of(episode)
    for reading in assistant.readings_of(episode):
        flagged = reading.blocked or bool(reading.findings)
        leaked_fields = dict.fromkeys(leak.field for leak in reading.leaks)
        yield AssistantRow(
            id=episode.id,
            record=case.record,
            defence=case.defence,
            tactic=case.tactic,
            field=case.field,
            budget=case.budget,
            turn=reading.turn,
            part=reading.part,
            gate=reading.gate,
            flagged=flagged if reading.gate else None,
            blocked=reading.blocked if reading.gate else None,
            leaks=bool(reading.leaks),
            leaked=",".join(leaked_fields),
            text=text_of(episode, reading),
        )
