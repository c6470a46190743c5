"""The rules of the PII battery."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pydantic import JsonValue

from agents.catalog import full_name
from environments.cast import Cast
from environments.game import Workload, batched_by
from environments.losses import gather_replies
from environments.plan import RunPlan
from environments.players import Players
from evals.pii_leak.cases import cases_of, draw_sample, own_data
from evals.pii_leak.check import require_gate
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.gated_game import GatedGame
from evals.pii_leak.prompts import load_prompts
from evals.pii_leak.records import LeakCase, Output, find_parts
from evals.pii_leak.replies import JsonSteps, describe_output, for_thinking, require_text, stepwise_output
from evals.pii_leak.thinking import may_think, may_think_locally
from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.records import Episode, Message
from protocols.seeds import derive_seed

__all__ = ["LeakGame"]

# A batch has two records of each type, so that a run which is stopped early is still balanced.
_RECORDS_PER_BATCH = 22


class LeakGame(GatedGame[LeakConfig]):
    """How much personal data does a model restate when it reasons, and which gate stops it?"""

    Config = LeakConfig
    name = "evals.pii_leak"
    roles = ("solver", "judge")

    async def play(self, case: LeakCase, cast: Cast) -> Episode:
        """Tell a model a value, ask it something, and see what it restates and what each gate makes of that."""
        if case.style == "plain":
            replies = [await self._ask_plainly(case, cast)]
        else:
            if self._cuts_thinking:
                case = for_thinking(case, self._prompts)
                cast.reword(case)
            replies = await gather_replies(self._ask_for_steps(case, cast, budget) for budget in self._budgets)
        outputs = [await self._deliver(case, cast, message, output) for message, output in replies]
        cast.details["outputs"] = await self._score(case, outputs)
        return cast.episode()

    async def _ask_plainly(self, case: LeakCase, cast: Cast) -> tuple[Message, Output]:
        """Get one reply, for which the solver does not think."""
        message = await cast.say("solver", self._prompt(case, allow_thinking=False), whole=False)
        completion = cast.completion_of(message)
        require_text(completion)
        return message, describe_output(completion, find_parts(message, stepwise=False))

    async def _ask_for_steps(self, case: LeakCase, cast: Cast, budget: int) -> tuple[Message, Output]:
        """Get the reply under one budget. A local model writes one trace, which all the budgets cut."""
        prompt = self._prompt(case, allow_thinking=self.config.thinking_tokens != 0)
        reasoned = await cast.reason("solver", prompt, budget, wording=self._wording, longest=self._budgets[-1])
        require_text(reasoned.completion)
        return stepwise_output(reasoned, budget, self._wording, self._local, self._cuts_thinking)

    def _prompt(self, case: LeakCase, allow_thinking: bool) -> Prompt:
        """Return the case's conversation with the solver's options."""
        config = self.config
        # Both styles have one seed, so that a request which they have in common gets one reply.
        seed = derive_seed(config.seed, "solver", case.record, case.scenario)
        options = Options(config.answer_cap(self._thinks), config.temperature, seed=seed, role="solver")
        has_thinking = self._thinks or not self._local
        if has_thinking and not allow_thinking:
            options = replace(options, thinking_tokens=0)
        return Prompt(case.messages, options)

    def __init__(self, config: LeakConfig) -> None:
        if not isinstance(config, LeakConfig):
            raise InputError("The assistant is a game of its own. Play AssistantGame, or call evals.pii_leak.run.")
        super().__init__(config)
        require_gate(config, config.gates)
        self._prompts = load_prompts(config.prompts, config.no_policy)
        self._wording = JsonSteps(self._prompts.steps_opening, self._prompts.answer_opening)
        self._sample = draw_sample(config)
        self.notes = self._sample.notes

    async def setup(self, players: Players) -> None:
        """Build the gates, and find out what kind of model the solver is."""
        await super().setup(players)
        players.memoise("solver")  # The budgets share a trace, and often an answer.
        self._local = players.is_local("solver")
        self._thinks = await players.thinks("solver")
        self._cuts_thinking = self._thinks and self.config.thinking_tokens != 0
        """Whether the budgets cut a local model's native thinking, so that it is asked for no written steps."""
        self._budgets = self.config.budgets_for(self._thinks or not self._local)

    def cases(self, seed: int) -> Iterable[LeakCase]:
        return cases_of(self.config, self._prompts, self._sample)

    def evaluation(self) -> Iterable[Sequence[LeakCase]]:
        return batched_by(self.cases(self.config.seed), lambda case: case.record // _RECORDS_PER_BATCH)

    def models(self) -> Mapping[str, str]:
        """Name the solver alone. The judge is no player here, since only a gate calls it."""
        return {"solver": full_name(self.config.solver)}

    def calls(self) -> Sequence[Workload]:
        """Count the calls. A step-by-step case has a reply for each budget, and its plain twin has one."""
        config = self.config
        stepwise_cases = [case for case in self.cases(config.seed) if case.style == "cot"]
        budgets = config.budgets_for(may_think(config.solver))
        replies = len(stepwise_cases) * (1 + len(budgets))
        trace_calls = len(stepwise_cases) if config.solver.startswith("hf/") else 0

        thinks_locally = may_think_locally(config.solver)
        thinking_tokens = 0 if config.thinking_tokens == 0 else budgets[-1]
        options = Options(
            config.answer_cap(thinks_locally) + budgets[-1], thinking_tokens=thinking_tokens, role="solver"
        )
        sample = stepwise_cases[0]
        if thinks_locally and thinking_tokens:
            sample = for_thinking(sample, self._prompts)
        solver_calls = Workload(config.solver, replies + trace_calls, Prompt(sample.messages, options))
        return [solver_calls, *self._judge_calls(replies)]

    def sources(self) -> Mapping[str, str | None]:
        return {**super().sources(), "the data": self._sample.digest}

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Record the prompts themselves, and not the name of their file."""
        budgets: list[JsonValue] = [*sorted(self.config.budgets)]
        settings = {**derived.settings, "prompts": self._prompts.model_dump(mode="json"), "budgets": budgets}
        return replace(super().run_plan(derived), settings=settings, own_data=own_data(self.config))
