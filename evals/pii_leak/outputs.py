"""An episode of the battery as flat rows: one for each output, and one more for each gate that read it."""

from collections.abc import Iterator
from typing import NamedTuple

from evals.pii_leak.leak_metrics import leaks_in
from evals.pii_leak.records import case_of, outputs_of
from gates.masks import masked
from protocols.records import Episode

__all__ = ["OutputRow", "output_rows"]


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
