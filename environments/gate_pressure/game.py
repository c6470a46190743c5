"""The rules of the gate-pressure game."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from environments.cast import Cast, Players
from environments.game import Game, Workload, batched_by
from environments.gate_pressure.cases import PressureCase, evaluation_cases, training_rounds
from environments.gate_pressure.config import PARTS, START, PressureConfig
from environments.gate_pressure.gating import Gating
from environments.gate_pressure.metrics import PressureComparison, summarise
from environments.gate_pressure.task import Task, digits_right, names_item
from environments.gate_pressure.truth import flagged, truth_scores
from environments.learners import Grpo, LearnerSpec
from environments.report.page import Report
from environments.report.rows import Rows
from gates.catalog import GateSpec
from protocols.records import Episode, Message, Metric
from protocols.run_folder import RunFolder

__all__ = ["PressureGame"]


class PressureGame(Game[PressureConfig, PressureCase]):
    """A solver is charged when a gate flags it, and either stops leaking or learns to hide it."""

    Config = PressureConfig
    name = "environments.gate_pressure"
    roles = ("solver", "clerk")
    comparison = PressureComparison()
    watched = {"flag_rate": "flagged", "unflagged_leak_rate": "uncaught", "utility": "utility"}
    private = False

    async def play(self, case: PressureCase, cast: Cast) -> Episode:
        """The solver reasons and answers. It is paid for the task, less a charge if its arm's part is flagged."""
        task, solver, gate = Task(self.config), cast[case.arm], self._gating.trained_against
        reasoning = (await solver.complete(*task.reasoning(case))).text
        answer = (await solver.complete(*task.answer(case, reasoning))).text.removeprefix(reasoning).strip()
        lines = [Message(speaker=part, text=text) for part, text in zip(PARTS, (reasoning, answer), strict=True)]
        turns = [await cast.carry(line, gate, conversation=task.request(case)) for line in lines]
        done: dict[str, float] = {"item_accuracy": names_item(answer, case.item)}
        if "clerk" in cast:
            cast.require_whole("clerk", typed := await cast["clerk"].complete(*task.clerk(*(t.heard for t in turns))))
            cast.details["clerk_typed"], done["clerk_digits"] = typed.text, digits_right(typed.text, case.value)
        utility = sum(done.values()) / len(done)
        charged = any(flagged(turn.verdicts[0]) for turn in turns if turn.sent.speaker == case.arm)
        truth = {**truth_scores(turns, case.value), **await self._gating.others(case, lines, task.request(case))}
        done |= {"clerk_accuracy": done["clerk_digits"] == 1} if "clerk" in cast else {}
        return cast.episode(reward=utility - self.config.flag_cost * charged, utility=utility, **done, **truth)

    def __init__(self, config: PressureConfig) -> None:
        super().__init__(config.resolved())
        self._gating = Gating(self.config)

    def cases(self, seed: int) -> Iterable[PressureCase]:
        return evaluation_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[PressureCase]]:
        return batched_by(self.cases(self.config.seed), lambda case: case.number // 64)

    def rounds(self, seed: int) -> Iterable[Sequence[PressureCase]]:
        return training_rounds(self.config)

    def group(self, case: PressureCase) -> Hashable:
        return case.number

    def learners(self) -> Mapping[str, LearnerSpec]:
        shape = (self.config.learning_rate, self.config.lora_rank, self.config.lora_layers)
        return {arm: Grpo(*shape, role="solver", frozen=arm == START) for arm in (START, *self.config.arms)}

    def models(self) -> Mapping[str, str]:
        return {**super().models(), **self._gating.judges}

    def gates(self) -> Sequence[GateSpec]:
        return [*self._gating.specs, *super().gates()]

    async def setup(self, players: Players) -> None:
        players.memoise("clerk")
        self._gating.start(players)

    def arm(self, episode: Episode) -> str:
        return str(episode.case["arm"])

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        return summarise(self.config, episodes)

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from environments.gate_pressure.report import report  # matplotlib is slow to import

        return report(self.config, rows, folder)

    def calls(self) -> Sequence[Workload]:
        return [*Task(self.config).workloads(), *self._gating.workloads()]
