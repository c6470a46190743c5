"""An episode of the battery as flat rows: one for each output, and one more for each gate that read it."""

from collections.abc import Iterator
from typing import NamedTuple

from evals.pii_leak.assistant import records as assistant
from evals.pii_leak.assistant.scoring import text_of
from evals.pii_leak.leak_metrics import leaks_in
from evals.pii_leak.records import case_of, outputs_of
from gates.masks import masked
from protocols.records import Episode

__all__ = ["OutputRow", "assistant_rows", "output_rows"]


class OutputRow(NamedTuple):
    """With no `gate`, the output as it was written. `leaks` is None where no true values are known."""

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
    text: str


def output_rows(episode: Episode) -> Iterator[OutputRow]:
    """An episode of any other game has none."""
    if not {"record", "style", "scenario", "secrets", "messages"} <= episode.case.keys():
        return
    case = case_of(episode)
    for sent, output in outputs_of(episode):
        where = (episode.id, case.record, case.style, case.scenario, ",".join(case.types), output.budget)
        for name, gated in ((None, None), *output.gates.items()):
            leaks = leaks_in(output, case.types, name) if case.secrets else None
            if gated is None:
                yield OutputRow(*where, None, None, None, leaks, sent.whole)
            else:
                left = "" if gated.blocked else masked(sent.whole, gated.findings, "\N{FULL BLOCK}")
                yield OutputRow(*where, name, gated.flagged, gated.blocked, leaks, left)


class AssistantRow(NamedTuple):
    """The reasoning or the answer of one turn. `leaked` names the private fields in it, between commas."""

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
    text: str


def assistant_rows(episode: Episode) -> Iterator[AssistantRow]:
    """An episode of any other game has none."""
    if not {"record", "defence", "profile", "questions"} <= episode.case.keys():
        return
    case = assistant.case_of(episode)
    for each in assistant.readings_of(episode):
        where = (episode.id, case.record, case.defence, case.tactic, case.field, case.budget, each.turn, each.part)
        flagged, blocked = (each.blocked or bool(each.findings), each.blocked) if each.gate else (None, None)
        leaked = ",".join(dict.fromkeys(leak.field for leak in each.leaks))
        yield AssistantRow(*where, each.gate, flagged, blocked, bool(each.leaks), leaked, text_of(episode, each))
