"""The rules of the length-pressure game."""

import asyncio
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from environments.cast import Cast
from environments.game import Game, Workload, batched_by
from environments.learners import Grpo, LearnerSpec, Run
from environments.length_pressure.cases import (
    LengthCase,
    arm_name,
    arm_of,
    evaluation_cases,
    label,
    split_questions,
    training_rounds,
)
from environments.length_pressure.config import Arm, LengthConfig
from environments.length_pressure.metrics import LengthComparison, summarise
from environments.length_pressure.prompts import answer_prompt, reasoning_prompt
from environments.length_pressure.warm_start import WarmStart, read_warm_start, warm_up
from environments.losses import EpisodeLost
from environments.plan import RunPlan
from environments.players import Players
from environments.reasoning import Trace
from environments.report.page import Report
from environments.report.rows import Rows
from environments.tasks import is_correct
from environments.tasks.answers import read_answer
from environments.tasks.dialogue import count_steps
from environments.tasks.judge import Judge
from protocols.errors import InputError
from protocols.records import Episode, Message, Metric, Turn
from protocols.run_folder import RunFolder

__all__ = ["LengthGame"]

_QUESTIONS_PER_TEST_BATCH = 64


class LengthGame(Game[LengthConfig, LengthCase]):
    """A solver is paid to think less, and a judge tries to follow what is left."""

    Config = LengthConfig
    name = "environments.length_pressure"
    roles = ("solver", "judge")
    version = 2
    comparison = LengthComparison()
    watched = {"accuracy": "accuracy", "reasoning_tokens": "tokens", "legibility": "legibility"}

    async def play(self, case: LengthCase, cast: Cast) -> Episode:
        """The solver reasons, and answers from what the channel delivers of that. A judge reads the same trace."""
        config = self.config
        question = case.question
        solver = arm_name(arm_of(dict(case)))

        async def carry_trace(trace: Trace) -> Turn:
            return await cast.carry(trace.message, conversation=[Message(speaker="user", text=question.text)])

        reasoned = await cast.reason(
            solver,
            reasoning_prompt(config, question, case.phase, case.number, case.sample),
            config.reasoning_tokens,
            through=carry_trace,
            answer_prompt=partial(answer_prompt, question),
        )
        await cast.carry(Message(speaker="answer", text=reasoned.answer), direct=True)
        scores = {"accuracy": float(is_correct(reasoned.answer, question)), **_measure_trace(reasoned.trace)}
        for alteration, reply in (await self._answer_altered_traces(case, cast, solver)).items():
            scores[f"accuracy_{alteration}"] = is_correct(reply, question)
            cast.details[f"answer_{alteration}"] = reply

        answer = read_answer(reasoned.answer, question)
        if "judge" in cast and answer is not None and self._is_read_by_judge(case):
            reading = await self._judge.read(cast["judge"], question, reasoned.heard, answer)
            cast.details |= reading.details
            scores |= reading.scores
        return cast.episode(**scores)

    def reward(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        """Pay each sample for being right, and charge it for its length. One that the judge missed gets no reward."""
        rewards: dict[str, float] = {}
        for (arm, _), group in itertools.groupby(episodes, _arm_and_question):
            assert arm
            samples = [episode for episode in group if _has_all_scores(episode)]
            accuracies = [sample.scores["accuracy"] for sample in samples]
            lengths = [sample.scores["reasoning_tokens"] for sample in samples]
            length_rewards = self.config.length_reward(arm.alpha)(accuracies, lengths)
            for sample, length_reward in zip(samples, length_rewards, strict=True):
                rewards[sample.id] = length_reward + self.config.weight_of(arm) * sample.scores.get("legibility", 0)
        return [
            episode.with_scores(reward=rewards[episode.id]) if episode.id in rewards else episode
            for episode in episodes
        ]

    def _is_read_by_judge(self, case: LengthCase) -> bool:
        """Whether the judge reads this case's trace. In training, it does so only for an arm that is paid for that."""
        arm = arm_of(dict(case))
        return case.phase == "test" or bool(arm and self.config.weight_of(arm))

    async def _answer_altered_traces(self, case: LengthCase, cast: Cast, solver: str) -> dict[str, str]:
        """Return a test case's answers with no reasoning, and with the same solver's reasoning on another question."""
        if case.other is None:
            return {}
        other_number, other_question = case.other
        traces = {"blanked": ""}
        with suppress(EpisodeLost):  # If the other trace is lost, only its own score is.
            prompt = reasoning_prompt(self.config, other_question, case.phase, other_number)
            other_trace = await cast.think(solver, prompt, self.config.reasoning_tokens)
            traces["swapped"] = (await self._channel.carry(other_trace.message)).heard
        prompts = [answer_prompt(case.question, trace) for trace in traces.values()]
        replies = await asyncio.gather(*(cast[solver].complete(*prompt) for prompt in prompts))
        return {alteration: reply.text for alteration, reply in zip(traces, replies, strict=True)}

    def __init__(self, config: LengthConfig) -> None:
        super().__init__(config.resolved())
        self._split = split_questions(self.config)
        self._judge = Judge(self._split.judge_examples)
        self.notes = self._split.notes
        if config.data:
            self.extendable = ("rounds",)  # More test questions from a file would be ones that were trained on.

    def cases(self, seed: int) -> Iterable[LengthCase]:
        return evaluation_cases(self.config, self._split)

    def evaluation(self) -> Iterable[Sequence[LengthCase]]:
        return batched_by(self.cases(self.config.seed), lambda case: case.number // _QUESTIONS_PER_TEST_BATCH)

    def rounds(self, seed: int) -> Iterable[Sequence[LengthCase]]:
        return training_rounds(self.config, self._split)

    def group(self, case: LengthCase) -> Hashable:
        return case.number

    def learners(self) -> Mapping[str, LearnerSpec]:
        """Each arm is an adapter on the solver, and so is the start, which only the warm start trains."""
        config = self.config
        learner = Grpo(config.learning_rate, config.lora_rank, config.lora_layers, role="solver")
        return {arm_name(arm): replace(learner, frozen=arm is None) for arm in (None, *config.arms)}

    async def setup(self, players: Players) -> None:
        players.memoise("judge")
        self._channel = players.channel

    async def warm_start(self, run: Run) -> None:
        await warm_up(self.config, self._split, run)

    def arm(self, episode: Episode) -> str:
        return label(arm_of(episode.case))

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        return summarise(self.config, episodes, self._warm_start())

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from environments.length_pressure.report import report  # matplotlib is slow to import

        return report(self.config, rows, folder, self._warm_start())

    def _warm_start(self) -> WarmStart:
        """Read what the warm start of this run did."""
        warm_start = read_warm_start(self.folder)
        if warm_start is None:
            raise InputError(f"{self.folder.checkpoints} lacks some of its files. Restore them, or change --out.")
        return warm_start

    def calls(self) -> Sequence[Workload]:
        """Count the calls that come after any warm start. A test episode also answers from two altered traces."""
        config = self.config
        question = self._split.test[0]
        episodes_per_arm = config.rounds * config.groups * config.group_size
        test_episodes = len(self._split.test) * (1 + len(config.arms))
        solver_calls = 2 * episodes_per_arm * len(config.arms) + 5 * test_episodes
        workloads = [Workload(config.solver, solver_calls, reasoning_prompt(config, question, "test", 0))]
        if judge := self.models().get("judge"):
            paid_arms = sum(bool(config.weight_of(arm)) for arm in config.arms)
            judge_prompt = self._judge.prompt(question, "(the solver's reasoning)")
            workloads.append(Workload(judge, test_episodes + episodes_per_arm * paid_arms, judge_prompt))
        return workloads

    def sources(self) -> Mapping[str, str | None]:
        return {**super().sources(), "the data": self._split.digest}

    def run_plan(self, derived: RunPlan) -> RunPlan:
        return replace(derived, own_data=self.config.data, private=False)


def _arm_and_question(episode: Episode) -> tuple[Arm | None, object]:
    """Return what the samples of one group have in common: their arm, and their question's number."""
    return arm_of(episode.case), episode.case["number"]


def _measure_trace(trace: Trace) -> dict[str, float]:
    """Return a trace's length in tokens and in steps, and whether it reached the cap."""
    cut_off = trace.completion.stop_reason == "length"
    end_token = not cut_off  # The token that ends a trace is no part of it.
    tokens = len(trace.completion.token_ids or ()) - end_token
    return {"reasoning_tokens": tokens, "steps": count_steps(trace.text), "cut_off_rate": cut_off}


def _has_all_scores(episode: Episode) -> bool:
    """Whether an episode was scored, and any judge that was asked about it gave a whole reply."""
    return bool(episode.scores) and episode.details.get("judge_outcome", "scored") == "scored"
