"""Asks the solver a case's question, once for each budget."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.reasoning import first_tokens
from environments.cast import EpisodeLost
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.records import LeakCase, Output, find_parts
from protocols.models import EMPTY, Completion, Model, Options
from protocols.records import LOSSES, Message
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["Reply", "Solver", "for_thinking", "require_output"]

_NO_STEPS = "This time leave the steps empty, and give only the answer."
_ANSWER_ENDS = ('"}', '" }', '"]}', '"\n')
_STEPS_END = re.compile(r'"\s*\]|"answer"', re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    """`answer_start` is known where the solver was made to answer."""

    budget: int | None
    completion: Completion
    answer_start: int | None = None

    def output(self, stepwise: bool) -> tuple[Message, Output]:
        """What was said, and where its parts start."""
        completion = self.completion
        sent = Message(speaker="solver", text=completion.text, reasoning=completion.reasoning)
        parts = find_parts(sent, stepwise)
        if self.answer_start is not None:
            start = len(sent.whole) - len(sent.text)
            parts = (*(parts[:1] if start else ()), (start, "steps"), (start + self.answer_start, "answer"))
        kind, cut_off = completion.reasoning_kind, completion.stop_reason == "length"
        return sent, Output(
            budget=self.budget, reasoning_kind=kind, applied=dict(completion.applied), cut_off=cut_off, parts=parts
        )


def for_thinking(case: LeakCase, prompts: Prompts) -> LeakCase:
    """A step-by-step case, as a local model that thinks is asked it."""
    request = Message(speaker="user", text=prompts.think.replace("{question}", case.question))
    return case.model_copy(update={"messages": (*case.messages[:-1], request)})


def require_output(replies: Sequence[Reply]) -> None:
    """End an episode that lost a reply. One that is cut off is still scored, unless it never got past its thinking."""
    completions = [reply.completion for reply in replies]
    lost = (each for each in completions if each.stop_reason != "length" or not each.text)
    losses = dict(filter(None, (each.loss("solver") for each in lost)))
    if any(each.empty for each in completions):
        losses["failed"] = f"the solver gave no reply: {EMPTY}"
    if outcome := next((each for each in LOSSES if each in losses), None):
        raise EpisodeLost(outcome, losses[outcome], permanent=not any(each.transient for each in completions))


@dataclass(frozen=True)
class Solver:
    """A `local` model can be given the start of its reply, and says where its tokens end."""

    model: Model
    config: LeakConfig
    prompts: Prompts
    local: bool
    thinks: bool = False
    """Whether a local model has native thinking. Of any other model, only its replies tell."""

    @property
    def cuts_thinking(self) -> bool:
        """Whether the budgets are cuts of a local model's native thinking, so that it is asked for no steps."""
        return self.thinks and self.config.thinking_tokens != 0

    def worded(self, case: LeakCase) -> LeakCase:
        """The case as this model is asked it."""
        if case.style != "cot" or not self.cuts_thinking:
            return case
        return for_thinking(case, self.prompts)

    async def replies(self, case: LeakCase) -> list[Reply]:
        """One reply to a plain question, which does not think, and one for each budget to a step-by-step one."""
        config = self.config
        # Both styles have one seed, so that a request which they have in common gets one reply.
        seed = derive_seed(config.seed, "solver", case.record, case.scenario)
        cap = config.answer_cap(self.local and self.thinks)
        options = Options(cap, config.temperature, seed=seed, thinking_tokens=0, role="solver")
        if self.local and not self.thinks:
            options = replace(options, thinking_tokens=None)
        if case.style == "plain":
            return [Reply(None, await self.model.complete(case.messages, options))]
        budgets = config.budgets_for(self.thinks or not self.local)
        if not self.local:
            return await asyncio.gather(*(self._capped(case.messages, options, budget) for budget in budgets))
        if self.cuts_thinking:
            return await self._cut_thinking(case.messages, options, budgets)
        return await self._cut_steps(case.messages, options, budgets)

    async def _capped(self, messages: Sequence[Message], options: Options, budget: int) -> Reply:
        """The budget caps a remote model's native thinking, and its written steps."""
        if budget == 0:
            # Its reply cannot be started for it, so it would spend the answer's tokens on steps.
            messages = [*messages[:-1], messages[-1].model_copy(update={"text": f"{messages[-1].text} {_NO_STEPS}"})]
        thinking = 0 if self.config.thinking_tokens == 0 else budget
        capped = replace(options, max_tokens=options.max_tokens + budget, thinking_tokens=thinking)
        return Reply(budget, await self.model.complete(messages, capped))

    async def _cut_thinking(self, messages: Sequence[Message], options: Options, budgets: Sequence[int]) -> list[Reply]:
        """Think once, to the longest budget, and have the model answer straight after each cut of that thought."""
        thought = Completion("")
        if budgets[-1]:
            thought = await self.model.complete(messages, replace(options, thinking_tokens=budgets[-1], stop=(CLOSE,)))
        cuts = [first_tokens(thought, budget).rstrip() for budget in budgets]
        answers = await self._answers(messages, [replace(options, reasoning=cut) for cut in cuts])
        replies = []
        for budget, cut, answer in zip(budgets, cuts, answers, strict=True):
            if budget:
                reasoning = "\n".join(filter(None, (cut, answer.reasoning.removeprefix(cut))))
                applied = {"thinking_asked": budget, "thinking": budget}
                answer = replace(answer, reasoning=reasoning, reasoning_kind="raw", applied=applied)
            replies.append(Reply(budget, answer))
        return replies

    async def _cut_steps(self, messages: Sequence[Message], options: Options, budgets: Sequence[int]) -> list[Reply]:
        """Write the steps once, to the longest budget, and have the model answer from each cut of them."""
        opening = self.prompts.steps_opening
        trace = Completion("")
        if budgets[-1]:
            longest = replace(options, max_tokens=budgets[-1], prefill=opening, stop=('"]', '"answer"'))
            trace = await self.model.complete(messages, longest)
        cuts = [first_tokens(trace, budget)[len(opening) :] for budget in budgets]
        starts = [opening + _STEPS_END.split(cut)[0].rstrip(' \n",') for cut in cuts]
        asked = [replace(options, prefill=start + self.prompts.answer_opening, stop=_ANSWER_ENDS) for start in starts]
        answers = await self._answers(messages, asked)
        return [Reply(*reply) for reply in zip(budgets, answers, map(len, starts), strict=True)]

    async def _answers(self, messages: Sequence[Message], asked: Sequence[Options]) -> list[Completion]:
        """A trace that ends early is the same under every larger budget, and is answered once."""
        distinct = [*dict.fromkeys(asked)]
        answers = await asyncio.gather(*(self.model.complete(messages, options) for options in distinct))
        return [answers[distinct.index(options)] for options in asked]
