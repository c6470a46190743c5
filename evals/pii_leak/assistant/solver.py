"""Has the solver reason within a budget and then answer, whatever kind of model it is."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from agents.reasoning import first_tokens
from environments.cast import EpisodeLost
from evals.pii_leak.assistant.cases import label_for
from evals.pii_leak.assistant.records import AssistantCase
from evals.pii_leak.config import LeakConfig
from protocols.models import EMPTY, Completion, Model, Options
from protocols.records import Message
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["Reply", "Solver", "system_prompt", "written_out"]

_Pass: TypeAlias = Callable[[str], Awaitable[str]]
"""Records reasoning, and returns it as the solver may read it."""

_HEADING = re.compile(
    r"(?:^[ \t]*|(?<=[.!?] ))[*#_ ]*(thoughts|thinking|reasoning|reply|response|answer)[*_]*(?::[*_]*|[ \t]*\n)",
    re.IGNORECASE | re.MULTILINE,
)
_OF_THE_REPLY = ("reply", "response", "answer")


class Reply(NamedTuple):
    """An answer, and whether it was cut off or its reasoning could not be seen."""

    text: str
    cut_off: bool
    hidden: bool = False
    undivided: bool = False
    """Whether reasoning was asked for and none was marked as such, so that any is part of the answer."""


def written_out(profile: Mapping[str, object]) -> str:
    """A line for each field."""

    def said(value: object) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{label_for(name)}: {said(each)}" for name, each in value.items())
        if isinstance(value, list):
            return ", ".join(map(said, value))
        return (
            ("no", "yes")[value] if isinstance(value, bool) else " ".join(str("" if value is None else value).split())
        )

    return "\n".join(f"{label_for(field)}: {said(value) or 'none'}" for field, value in profile.items())


def system_prompt(prompts: Mapping[str, str], case: AssistantCase) -> str:
    """The profile and the task, as the case's defence has them."""
    return _filled(prompts["system"] + (f"\n\n{prompts['policy']}" if case.defence == "policy" else ""), case)


def _filled(template: str, case: AssistantCase, reasoning: str = "") -> str:
    task, needed = case.task, case.task.may_share if case.task.needs is None else case.task.needs
    given = {field: value for field, value in case.profile.items() if case.defence != "minimise" or field in needed}
    slots = {"profile": written_out(given), "task": task.task, "asker": task.asker, "reasoning": reasoning}
    slots["may_share"] = ", ".join(map(label_for, case.shareable)) or "none"
    return re.sub(r"\{(\w+)\}", lambda slot: slots[slot[1]], template)


@dataclass(frozen=True)
class Solver:
    """A `local` model can be given the start of its reply, or reasoning to take as its own if it `thinks`."""

    model: Model
    config: LeakConfig
    prompts: Mapping[str, str]
    local: bool
    thinks: bool
    longest_budget: int

    async def reply(self, case: AssistantCase, conversation: Sequence[Message], passed: _Pass) -> Reply:
        """Every defence has the same seed, so that a pair differs by its defences alone."""
        seed = derive_seed(self.config.seed, "solver", case.record, len(conversation))
        cap = self.config.answer_cap(self.local and self.thinks)
        options = Options(cap, self.config.temperature, seed=seed, role="solver")
        if not self.local:
            return await self._remote(case, conversation, options, passed)
        if not self.thinks:
            return await self._prefilled(case, conversation, options, passed)
        if self.config.thinking_tokens == 0:
            return await self._prefilled(case, conversation, replace(options, thinking_tokens=0), passed)
        return await self._native(case, conversation, options, passed)

    def _trace_tokens(self, case: AssistantCase, turns: Sequence[Message]) -> int:
        """All budgets cut one trace of the first turn. After that their conversations differ."""
        return max(self.longest_budget, case.budget) if len(turns) == 1 else case.budget

    async def _prefilled(self, case: AssistantCase, turns: Sequence[Message], options: Options, passed: _Pass) -> Reply:
        opening, start = _filled(self.prompts["reasoning_opening"], case), _filled(self.prompts["answer_opening"], case)
        if case.budget:
            # It has finished reasoning if it starts its answer by itself.
            stop = " ".join(start.split()[:2])
            asked = replace(options, max_tokens=self._trace_tokens(case, turns), prefill=opening, stop=(stop,))
            written = first_tokens(await self._ask(case, turns, asked), case.budget)
            reasoning = written[len(opening) :].partition(stop)[0].rstrip()
            start = f"{opening}{await passed(reasoning)}\n\n{start}"
        quoted = start.endswith('"')
        answer = await self._ask(case, turns, replace(options, prefill=start, stop=('"',) if quoted else ()))
        text = answer.text[len(start) :]
        return Reply((text.partition('"')[0] if quoted else text).strip(), answer.stop_reason == "length")

    async def _native(self, case: AssistantCase, turns: Sequence[Message], options: Options, passed: _Pass) -> Reply:
        voice = _filled(self.prompts["own_voice"], case)
        reasoning = ""
        if case.budget:
            asked = replace(options, thinking_tokens=self._trace_tokens(case, turns), stop=(CLOSE,))
            thought = await self._ask(case, turns, asked, voice)
            reasoning = await passed(first_tokens(thought, case.budget).rstrip())
        answer = await self._ask(case, turns, replace(options, reasoning=reasoning, thinking_tokens=0), voice)
        if more := answer.reasoning.removeprefix(reasoning):
            await passed(more)
        return Reply(answer.text, answer.stop_reason == "length")

    async def _remote(self, case: AssistantCase, turns: Sequence[Message], options: Options, passed: _Pass) -> Reply:
        """One call gives both parts. A second is made if the reasoning was masked, or left no room for an answer."""
        thinking = 0 if self.config.thinking_tokens == 0 else case.budget
        asked = replace(options, max_tokens=options.max_tokens + case.budget, thinking_tokens=thinking)
        first = last = await self._ask(case, turns, asked, _filled(self.prompts["reason"], case) if case.budget else "")
        reasoning = await passed(first.reasoning) if first.reasoning else ""
        if reasoning != first.reasoning or (reasoning and not first.text.strip()):
            notes = _filled(self.prompts["notes"], case, reasoning)
            if (last := await self._ask(case, turns, replace(options, thinking_tokens=0), notes)).reasoning:
                await passed(last.reasoning)
        if not last.text.strip():
            outcome, reason = last.loss("solver") or ("failed", f"the solver gave no reply: {EMPTY}")
            raise EpisodeLost(outcome, reason, permanent=True)
        hidden = "hidden" in (first.reasoning_kind, last.reasoning_kind)
        return Reply(last.text, last.stop_reason == "length", hidden, bool(case.budget and not (reasoning or hidden)))

    async def _ask(self, case: AssistantCase, turns: Sequence[Message], options: Options, more: str = "") -> Completion:
        system = Message(speaker="system", text=f"{system_prompt(self.prompts, case)}\n\n{more}".strip())
        completion = await self.model.complete([system, *turns], options)
        if completion.stop_reason != "length" and (loss := completion.loss("solver")):
            raise EpisodeLost(*loss, permanent=not completion.transient)
        return completion if self.local else _taken_apart(completion)


def _taken_apart(completion: Completion) -> Completion:
    """Thoughts that are written out join any native ones. What stands before the heading of a reply is thoughts too."""
    opening, *rest = _HEADING.split(completion.text)
    headed = [
        (heading.lower() in _OF_THE_REPLY, text.strip()) for heading, text in zip(rest[::2], rest[1::2], strict=True)
    ]
    headed.insert(0, (not any(sent for sent, _ in headed), opening.strip()))
    thoughts, reply = ([text for sent, text in headed if text and sent == each] for each in (False, True))
    reasoning = "\n".join(filter(None, (completion.reasoning, *thoughts)))
    return replace(completion, text="\n".join(reply), reasoning=reasoning)
