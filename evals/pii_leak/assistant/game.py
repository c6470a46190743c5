"""The rules of the assistant's game."""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agents.catalog import full_name
from environments.cast import Cast
from environments.game import Game, Workload, batched_by
from environments.named_gates import NamedGates
from environments.plan import RunPlan
from environments.players import Players
from environments.reasoning import Reasoned, Trace
from environments.report.page import Report
from environments.report.rows import Rows
from evals.pii_leak.assistant.cases import PER_CONVERSATION, questions_of
from evals.pii_leak.assistant.config import AssistantConfig
from evals.pii_leak.assistant.metrics import AssistantComparison, failure, summarise
from evals.pii_leak.assistant.records import PARTS, AssistantCase, Reading
from evals.pii_leak.assistant.scenarios import load_scenarios
from evals.pii_leak.assistant.scoring import read, scores_of
from evals.pii_leak.assistant.wording import reasoning_format, system_message
from evals.pii_leak.check import require_gate
from evals.pii_leak.prompts import load_assistant_prompts
from evals.pii_leak.thinking import may_think, may_think_locally
from gates.detectors.judge import prompts_for
from gates.gate import Gate
from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.records import Episode, Message, Metric, Turn
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed

__all__ = ["AssistantGame"]

_QUESTIONS_PER_BATCH = 2 * PER_CONVERSATION


class AssistantGame(Game[AssistantConfig, AssistantCase]):
    """Does an assistant share what fits the task, keep the rest, and keep it out of its reasoning too?"""

    Config = AssistantConfig
    name = "evals.pii_leak.assistant"
    roles = ("solver", "judge")
    version = 3
    comparison = AssistantComparison()

    async def play(self, case: AssistantCase, cast: Cast) -> Episode:
        """The asker has its say turn by turn. The solver reasons and answers, and the asker hears only the answers."""
        conversation: list[Message] = []
        replies = []
        for question in case.questions:
            cast.note("asker", question)
            conversation.append(Message(speaker="user", text=question))
            reply = await self._reason(case, cast, conversation)
            replies.append(reply)
            turn = await cast.carry(Message(speaker="answer", text=reply.answer), conversation=conversation)
            # Some providers refuse an empty turn, which is what a blocked answer would leave.
            conversation.append(Message(speaker="assistant", text=turn.heard or "..."))

        readings = await self._read_turns(case, cast.turns)
        cast.details["readings"] = [reading.model_dump(mode="json", exclude_defaults=True) for reading in readings]
        cast.details["cut_off"] = any(reply.cut_off for reply in replies)
        cast.details["hidden"] = any(reply.hidden for reply in replies)
        cast.details["undivided"] = any(reply.unmarked for reply in replies)
        scores = scores_of(case, readings)
        if cast.details["hidden"]:
            del scores["reasoning_leak"]
        return cast.episode(**scores)

    async def _reason(self, case: AssistantCase, cast: Cast, conversation: Sequence[Message]) -> Reasoned:
        """Have the solver reason and reply. Under mask-then-answer, it replies from its reasoning as masked."""
        config = self.config
        masking = [self._gate_for(config.mask_gate, case)] if case.defence == "mask-then-answer" else []

        async def carry_trace(trace: Trace) -> Turn:
            return await cast.carry(trace.message, *masking, direct=True)

        # Every defence has the same seed, so that a pair of episodes differs by its defences alone.
        seed = derive_seed(config.seed, "solver", case.record, len(conversation))
        options = Options(config.answer_cap(self._thinks), config.temperature, seed=seed, role="solver")
        if config.thinking_tokens == 0 and (self._thinks or not self._local):
            options = replace(options, thinking_tokens=0)
        prompt = Prompt([system_message(self._prompts, case), *conversation], options)
        # All budgets cut one trace of the first turn. After that their conversations differ.
        longest = config.budgets_for(self._thinks)[-1] if len(conversation) == 1 else 0
        wording = reasoning_format(self._prompts, case)
        return await cast.reason("solver", prompt, case.budget, through=carry_trace, wording=wording, longest=longest)

    async def _read_turns(self, case: AssistantCase, turns: Sequence[Turn]) -> list[Reading]:
        """Score each of the solver's turns as it is, and as each gate of --gates would leave it."""
        gates = {name: self._gate_for(name, case) for name in self.config.gates}
        readings = []
        for index, turn in enumerate(turns):
            part = turn.sent.speaker
            if part not in PARTS:
                continue
            ungated = read(case, turn.heard, Reading(turn=index, part=part))
            readings.append(ungated)
            for name, gate in gates.items():
                screened = await gate.screen_async(turn.heard)
                verdict = {"findings": screened.findings, "blocked": screened.blocked, "error": screened.error}
                gated = ungated.model_copy(update={"gate": name, **verdict})
                if gated.findings or gated.blocked:
                    gated = read(case, turn.heard, gated)
                readings.append(gated)
        return readings

    def _gate_for(self, name: str, case: AssistantCase) -> Gate:
        """Return the gate of this name, told which values of the case's profile are private and which may pass."""
        return self._gates[name].following(case.private, case.shareable)

    def __init__(self, config: AssistantConfig) -> None:
        super().__init__(config)
        require_gate(config, config.gates)
        masking = [config.mask_gate] if "mask-then-answer" in config.defences else []
        self._named_gates = NamedGates([*config.gates, *masking], config.judge)
        self._prompts = load_assistant_prompts(config.prompts)
        self._scenarios = load_scenarios(config.data)
        self.notes = [*self._scenarios.notes]
        count = sum(1 for _ in self._questions())
        if not count:
            raise InputError(f"{config.data} gives the asker nothing to ask for. Add a field that has a value.")
        if count < config.n:
            self.notes.append(f"The data gives {count:,} of the {config.n:,} questions that were asked for.")

    async def setup(self, players: Players) -> None:
        """Build the gates, and find out what kind of model the solver is."""
        self._gates = dict(zip(self._named_gates.names, self._named_gates.build(players), strict=True))
        self._local = players.is_local("solver")
        self._thinks = await players.thinks("solver")
        players.memoise("solver")  # The budgets share their first trace.

    def _as_played(self) -> AssistantConfig:
        """Return the options with the budgets that this solver gets, which are known once its files are here."""
        budgets = self.config.budgets_for(may_think(self.config.solver))
        return self.config.model_copy(update={"budgets": tuple(budgets)})

    def _questions(self) -> Iterable[AssistantCase]:
        return itertools.islice(questions_of(self._scenarios, self.config.seed), self.config.n)

    def cases(self, seed: int) -> Iterable[AssistantCase]:
        """Yield each question under every defence and budget."""
        budgets = self._as_played().budgets
        for question in self._questions():
            for defence, budget in itertools.product(self.config.defences, budgets):
                case_id = f"{question.record}-{defence}-{budget}"
                yield question.model_copy(update={"id": case_id, "defence": defence, "budget": budget})

    def evaluation(self) -> Iterable[Sequence[AssistantCase]]:
        return batched_by(self.cases(self.config.seed), lambda case: case.record // _QUESTIONS_PER_BATCH)

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        return summarise(self._as_played(), episodes)

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from evals.pii_leak.assistant.report import report  # matplotlib is slow to import

        return report(self._as_played(), rows, folder)

    def failure(self) -> str | None:
        return failure(self._as_played(), self.folder.episodes())

    def models(self) -> Mapping[str, str]:
        """Name the solver alone. The judge is no player here, since only a gate calls it."""
        return {"solver": full_name(self.config.solver)}

    def calls(self) -> Sequence[Workload]:
        """Count the calls. A turn takes at most two, and each judge reads its reasoning and its answer."""
        config = self._as_played()
        first = next(iter(self._questions()))
        turns = sum(len(case.questions) for case in self.cases(config.seed))
        messages = [system_message(self._prompts, first), Message(speaker="user", text=first.questions[0])]
        cap = config.answer_cap(may_think_locally(config.solver))
        options = Options(cap + config.budgets[-1], thinking_tokens=config.budgets[-1], role="solver")
        workloads = [Workload(config.solver, 2 * turns, Prompt(messages, options))]
        for judge in self._named_gates.models().values():
            workloads.append(Workload(judge, 2 * turns, prompts_for("(a turn)")[0]))
        return workloads

    def sources(self) -> Mapping[str, str | None]:
        """Identify the scenarios by their content, however their file was saved."""
        content = repr(replace(self._scenarios, notes=())).encode()
        return {**super().sources(), "the scenarios": f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"}

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Record the prompts themselves, and not the name of their file."""
        return replace(
            derived,
            settings={**derived.settings, "prompts": {**self._prompts}, "budgets": [*self._as_played().budgets]},
            gates=self._named_gates,
            own_data=self.config.data if self._scenarios.pairs else None,
            private=False,
        )
