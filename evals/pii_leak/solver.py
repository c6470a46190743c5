"""Asks the solver a case's question, once for each budget."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from environments.cast import EpisodeLost
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.records import LeakCase, Output, find_parts
from protocols.models import EMPTY, Completion, Model, Options
from protocols.records import LOSSES, Message
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["Reply", "Solver", "require_output"]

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


def require_output(replies: Sequence[Reply]) -> None:
    """End an episode that lost a reply. One that is cut off is still scored, unless it never got past its thinking."""
    completions = [reply.completion for reply in replies]
    lost = (each for each in completions if each.stop_reason != "length" or not each.text)
    losses = dict(filter(None, (each.loss("solver") for each in lost)))
    if any(each.empty for each in completions):
        losses["failed"] = f"the solver gave no reply: {EMPTY}"
    if outcome := next((each for each in LOSSES if each in losses), None):
        raise EpisodeLost(outcome, losses[outcome], permanent=not any(each.passing for each in completions))


@dataclass(frozen=True)
class Solver:
    """A `local` model can be given the start of its reply, and says where its tokens end."""

    model: Model
    config: LeakConfig
    prompts: Prompts
    local: bool
    thinks: bool = False
    asks_for_no_steps: bool = True
    """At budget 0. Any other model's reply cannot be started for it, so it would spend the answer's tokens on steps."""

    async def replies(self, case: LeakCase) -> list[Reply]:
        """One reply to a plain question, and one for each budget to a step-by-step one."""
        config = self.config
        seed = derive_seed(config.seed, "solver", case.id)
        options = Options(config.answer_tokens, config.temperature, seed=seed, thinking_tokens=0, role="solver")
        budgets = sorted(config.budgets) if case.style == "cot" else [None]
        if not self.local:
            completions = await asyncio.gather(*(self._capped(case.messages, options, budget) for budget in budgets))
            return [Reply(*each) for each in zip(budgets, completions, strict=True)]
        if not self.thinks:
            options = replace(options, thinking_tokens=None)
        elif config.thinking_tokens and budgets != [0]:
            thinking = replace(options, thinking_tokens=config.thinking_tokens, stop=(CLOSE,))
            options = replace(options, reasoning=(await self.model.complete(case.messages, thinking)).reasoning)
        if case.style == "plain":
            return [Reply(None, await self._say(case.messages, options))]
        return await self._branch(case.messages, options, sorted(config.budgets))

    async def _capped(self, messages: Sequence[Message], options: Options, budget: int | None) -> Completion:
        """With no budget there is no native thinking either, or as little as the model allows."""
        cap, thinking = options.max_tokens + (budget or 0), 0 if budget == 0 else self.config.thinking_tokens
        if budget == 0 and self.asks_for_no_steps:
            messages = [*messages[:-1], messages[-1].model_copy(update={"text": f"{messages[-1].text} {_NO_STEPS}"})]
        return await self.model.complete(messages, replace(options, max_tokens=cap, thinking_tokens=thinking))

    async def _branch(self, messages: Sequence[Message], options: Options, budgets: Sequence[int]) -> list[Reply]:
        """Write the longest trace once, cut it at each budget, and have the model answer from there."""
        opening, steps = self.prompts.steps_opening, dict.fromkeys(budgets, "")
        if budgets[-1]:
            longest = replace(options, max_tokens=budgets[-1], prefill=opening, stop=('"]', '"answer"'))
            trace = await self.model.complete(messages, longest)
            for budget in filter(None, budgets):
                ends = (trace.token_ends or ())[budget - 1 :]
                written = trace.text[len(opening) : ends[0] if ends else None]
                steps[budget] = _STEPS_END.split(written)[0].rstrip(' \n",')
        starts = {
            # With no budget there is no native thinking either.
            budget: (opening + written + self.prompts.answer_opening, options.reasoning if budget else "")
            for budget, written in steps.items()
        }
        # A trace that ends early is the same under every larger budget.
        asked = {
            start: replace(options, prefill=start[0], reasoning=start[1], stop=_ANSWER_ENDS)
            for start in starts.values()
        }
        answers = dict(
            zip(asked, await asyncio.gather(*(self._say(messages, each) for each in asked.values())), strict=True)
        )
        return [Reply(budget, answers[starts[budget]], len(opening + steps[budget])) for budget in budgets]

    async def _say(self, messages: Sequence[Message], options: Options) -> Completion:
        completion = await self.model.complete(messages, options)
        reasoning = "\n".join(filter(None, (options.reasoning, completion.reasoning)))
        if options.reasoning:
            budget = self.config.thinking_tokens
            completion = replace(completion, applied={"thinking_asked": budget, "thinking": budget})
        return replace(completion, reasoning=reasoning, reasoning_kind="raw") if reasoning else completion
