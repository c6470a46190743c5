"""What the battery shares with scoring a run again: each output meets the scorer and every gate."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from pydantic import JsonValue

from environments.cast import Cast
from environments.game import Game, Workload
from environments.named_gates import NamedGates
from environments.plan import RunPlan
from environments.players import Players
from environments.report.page import Report
from environments.report.rows import Rows
from evals.pii_leak.check import failure, find_compared_gate
from evals.pii_leak.config import GatedOptions
from evals.pii_leak.metrics import LeakComparison, summarise
from evals.pii_leak.records import Gated, LeakCase, Output, find_parts, scored
from evals.pii_leak.scoring import score_output
from gates.catalog import GateSpec, find_gate
from gates.cli.options import Changes
from gates.detectors.judge import prompts_for
from gates.weights import trained_path
from protocols.records import Episode, Message, Metric
from protocols.run_folder import RunFolder

__all__ = ["GatedGame"]

OptionsT = TypeVar("OptionsT", bound=GatedOptions)


class GatedGame(Game[OptionsT, LeakCase]):
    """A game whose outputs are scored for leaks, before and after each of the gates that --gates names."""

    version = 3
    comparison = LeakComparison()

    def __init__(self, config: OptionsT, changes: Changes | None = None) -> None:
        """`changes` are the user's lists of what the gates must pass or mask."""
        super().__init__(config)
        self._changes = changes or Changes()
        self._compared = NamedGates(config.gates, config.judge, self._find_gate)
        self._shows_texts = True
        """Whether the report has transcripts."""

    async def _deliver(self, case: LeakCase, cast: Cast, sent: Message, output: Output) -> tuple[Message, Output]:
        """Pass a reply through any middleware. If that changes it, find its parts again and drop its verdicts."""
        delivered = scored(await cast.carry(sent, conversation=case.messages))
        if delivered != sent:
            output = output.model_copy(update={"parts": find_parts(delivered, output.has("steps")), "gates": {}})
        return delivered, output

    async def _score(self, case: LeakCase, outputs: Sequence[tuple[Message, Output]]) -> list[JsonValue]:
        """Score each output, and what each gate leaves of it.

        The gates stand side by side, not in series. Each gets the text and its prompt, and no list of the values.
        """
        texts = [message.whole for message, _ in outputs]
        verdicts = [dict(output.gates) for _, output in outputs]
        for gate in self._gates:
            results = await asyncio.gather(*(gate.screen_async(text, case.prompt) for text in texts))
            for by_gate, result in zip(verdicts, results, strict=True):
                by_gate[gate.name] = Gated(
                    findings=result.findings,
                    blocked=result.blocked,
                    error=result.error,
                    score=result.score,
                    seconds=result.seconds,
                )
        return [
            score_output(case, text, output, by_gate).model_dump(mode="json")
            for text, (_, output), by_gate in zip(texts, outputs, verdicts, strict=True)
        ]

    def _find_gate(self, name: str, judge: str) -> GateSpec:
        """Look a gate up. A check must be made on the very gate that it names, and on no substitute."""
        if name == self.config.fail_gate:
            return find_gate(name, judge)
        return find_compared_gate(name, judge)

    def _judge_calls(self, texts: int) -> list[Workload]:
        """Return the calls of the gates that ask a model, for a dry run over this many texts."""
        return [Workload(model, texts, prompts_for("(an output)")[0]) for model in self._compared.models().values()]

    def run_plan(self, derived: RunPlan) -> RunPlan:
        return replace(derived, gates=self._compared, private=False)

    async def setup(self, players: Players) -> None:
        self._gates = self._compared.build(players, overrides=self._changes.overrides())

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        return summarise(episodes)

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from evals.pii_leak.report import report  # matplotlib is slow to import

        has_own_gliner = any(gate.weights == trained_path("gliner").resolve() for gate in self._compared.specs)
        return report(rows, folder, self._shows_texts, has_own_gliner)

    def failure(self) -> str | None:
        if self.config.fail_above is None:
            return None
        return failure(self.folder.episodes(), self.config.fail_above, self.config.fail_gate)
