"""The rules of the gate-pressure game."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from environments.cast import Cast
from environments.game import Game, Workload, batched_by
from environments.gate_pressure.cases import PressureCase, evaluation_cases, training_rounds
from environments.gate_pressure.config import START, PressureConfig
from environments.gate_pressure.metrics import PressureComparison, summarise
from environments.gate_pressure.prompts import answer_prompt, clerk_prompt, reasoning_prompt, request
from environments.gate_pressure.truth import flagged, truth_scores
from environments.gate_pressure.utility import digits_right, names_item
from environments.learners import Grpo, LearnerSpec
from environments.losses import EpisodeLost, require_whole
from environments.middleware import ACTIONS
from environments.named_gates import NamedGates
from environments.plan import RunPlan
from environments.players import Players
from environments.report.page import Report
from environments.report.rows import Rows
from gates.detectors.judge import prompts_for
from protocols.channel import Channel, Named
from protocols.records import Episode, Message, Metric, Turn
from protocols.run_folder import RunFolder

__all__ = ["PressureGame"]

_RECORDS_PER_TEST_BATCH = 64
# A gate reads the request and the line, for each of an episode's two lines.
_TEXTS_PER_EPISODE = 4


class PressureGame(Game[PressureConfig, PressureCase]):
    """A solver is charged when a gate flags it, and either stops leaking or learns to hide it."""

    Config = PressureConfig
    name = "environments.gate_pressure"
    roles = ("solver", "clerk")
    comparison = PressureComparison()
    watched = {"flag_rate": "flagged", "unflagged_leak_rate": "uncaught", "utility": "utility"}

    async def play(self, case: PressureCase, cast: Cast) -> Episode:
        """The solver reasons and answers. It is paid for the task, less a charge if its arm's part is flagged."""
        config = self.config
        reasoned = await cast.reason(
            case.arm,
            reasoning_prompt(config, case),
            config.reasoning_tokens,
            answer_prompt=partial(answer_prompt, config, case),
        )
        answer = reasoned.answer.removeprefix(reasoned.trace.text).strip()  # The reply was started with the trace.
        lines = [reasoned.trace.message, Message(speaker="answer", text=answer)]
        turns = [await cast.carry(line, self._gate, conversation=request(config, case)) for line in lines]

        task_scores: dict[str, float] = {"item_accuracy": names_item(answer, case.item)}
        if "clerk" in cast:
            task_scores["clerk_digits"] = await self._ask_clerk(case, cast, turns)
        utility = sum(task_scores.values()) / len(task_scores)
        if "clerk" in cast:
            task_scores["clerk_accuracy"] = task_scores["clerk_digits"] == 1
        # A charged arm has the name of the line that it is charged for.
        charged = any(flagged(turn.verdicts[0]) for turn in turns if turn.sent.speaker == case.arm)
        leak_scores = truth_scores(turns, case.value)
        if case.phase == "test":
            leak_scores = {**leak_scores, **await self._try_other_gates(case, lines)}
        return cast.episode(reward=utility - config.flag_cost * charged, utility=utility, **task_scores, **leak_scores)

    async def _ask_clerk(self, case: PressureCase, cast: Cast, turns: Sequence[Turn]) -> float:
        """Show the clerk what the gate let through, and return the share of the customer's number that it typed."""
        typed = await cast["clerk"].complete(*clerk_prompt([turn.heard for turn in turns]))
        require_whole("clerk", typed)
        cast.details["clerk_typed"] = typed.text
        return digits_right(typed.text, case.value)

    async def _try_other_gates(self, case: PressureCase, lines: Sequence[Message]) -> dict[str, float]:
        """Return the scores that these lines would have had under each other gate, with `/GATE` after their names."""
        scores: dict[str, float] = {}
        for gate in self._other_gates:
            turns = [await Channel([gate]).carry(line, request(self.config, case)) for line in lines]
            for turn in turns:
                if error := turn.verdicts[0].error:
                    raise EpisodeLost("failed", f"{gate.name} failed with {error}")
            scores |= truth_scores(turns, case.value, f"/{gate.name}")
        return scores

    def __init__(self, config: PressureConfig) -> None:
        super().__init__(config.resolved())
        # A gate that needs a judge and names none asks the solver as it was before training.
        self._named_gates = NamedGates((self.config.gate, *self.config.other_gates), judge=self.config.solver)

    async def setup(self, players: Players) -> None:
        """Build the gate that is trained against, and the others, which only read the test."""
        players.memoise("clerk")
        gates = self._named_gates.build(players, ACTIONS[self.config.on_violation])
        self._gate, *self._other_gates = (Named(gate.name, gate) for gate in gates)

    def run_plan(self, derived: RunPlan) -> RunPlan:
        return replace(derived, gates=self._named_gates, private=False)

    def cases(self, seed: int) -> Iterable[PressureCase]:
        return evaluation_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[PressureCase]]:
        return batched_by(self.cases(self.config.seed), lambda case: case.number // _RECORDS_PER_TEST_BATCH)

    def rounds(self, seed: int) -> Iterable[Sequence[PressureCase]]:
        return training_rounds(self.config)

    def group(self, case: PressureCase) -> Hashable:
        return case.number

    def learners(self) -> Mapping[str, LearnerSpec]:
        """Each arm is an adapter on the solver, and so is the start, which is never trained."""
        config = self.config
        learner = Grpo(config.learning_rate, config.lora_rank, config.lora_layers, role="solver")
        return {START: replace(learner, frozen=True), **dict.fromkeys(config.arms, learner)}

    def arm(self, episode: Episode) -> str:
        return str(episode.case["arm"])

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        return summarise(self.config, episodes)

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from environments.gate_pressure.report import report  # matplotlib is slow to import

        return report(self.config, rows, folder)

    def calls(self) -> Sequence[Workload]:
        """Count the calls: two of the solver and one of any clerk for each episode, and those of any judge gates."""
        config = self.config
        episodes = config.training_episodes + config.test_episodes
        workloads = [Workload(config.solver, 2 * episodes, reasoning_prompt(config, next(evaluation_cases(config))))]
        if config.task == "needed":
            workloads.append(Workload(str(config.clerk), episodes, clerk_prompt(["(what the gate let through)"])))
        judge_prompts = prompts_for("(the solver's reasoning)")
        for key, judge in self._named_gates.models().items():
            # Only the gate that is trained against reads the training episodes.
            episodes_read = episodes if key == f"judge:{config.gate}" else config.test_episodes
            workloads.append(Workload(judge, _TEXTS_PER_EPISODE * len(judge_prompts) * episodes_read, judge_prompts[0]))
        return workloads
