"""Gets a trace and then an answer from any kind of model, within a budget of tokens. This is `cast.reason`.

A local model that thinks is stopped at the budget, and answers after that much of its thought. Any other local model
has its reply started for it, writes its steps, and is moved on to the answer. A remote model allows neither, and gives
both parts in one reply. A game may also word the second step itself, and then every model takes two calls.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from agents.reasoning import first_tokens
from environments.losses import EpisodeLost, require_whole
from environments.reasoning_format import ReasoningFormat
from protocols.errors import InputError
from protocols.models import EMPTY, Completion, Model, Options, Prompt
from protocols.records import Message, Turn
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["AnswerPrompt", "Reasoned", "Reasoner", "Through", "Trace", "as_thought"]


@dataclass(frozen=True)
class Trace:
    """A model's reasoning, as it wrote it."""

    text: str
    native: bool = False
    """Whether it is the model's own thinking, and not steps that the model wrote in its reply."""
    completion: Completion = Completion("")
    """The reply that it is part of."""

    @property
    def message(self) -> Message:
        """The trace as a message for `cast.carry`, whose speaker is `reasoning`."""
        return Message(speaker="reasoning", text=self.text)

    @property
    def cut_off(self) -> bool:
        """Whether the model was stopped before it had finished reasoning."""
        if self.completion.reasoning and self.completion.text:
            return self.completion.stop_reason == "limit"  # Running out of tokens in the answer leaves a thought whole.
        return self.completion.stop_reason in ("limit", "length")

    @property
    def tokens(self) -> int:
        """How many tokens the model spent on it."""
        usage = self.completion.usage
        if self.native:
            return usage.thinking_tokens
        end_token = self.completion.stop_reason == "end"
        return max(0, usage.output_tokens - usage.thinking_tokens - end_token)


@dataclass(frozen=True)
class Reasoned:
    """What `cast.reason` returns: a role's trace, and the answer that followed it."""

    role: str
    trace: Trace
    heard: str
    """The trace as the model was given it back for its answer. Only middleware makes it differ."""
    answer: str
    completion: Completion
    """The reply that the answer is part of."""
    unmarked: bool = False
    """Whether a remote model wrote no heading, so that all of its first reply was taken for the trace."""

    @property
    def message(self) -> Message:
        """The answer as a message for `cast.carry`. The trace goes with it as reasoning, which is never delivered."""
        return Message(speaker=self.role, text=self.answer, reasoning=self.trace.text)

    @property
    def cut_off(self) -> bool:
        """Whether the answer ran out of tokens."""
        return self.completion.stop_reason == "length"

    @property
    def hidden(self) -> bool:
        """Whether the model did any thinking that its provider does not show."""
        return "hidden" in (self.trace.completion.reasoning_kind, self.completion.reasoning_kind)


Through = Callable[[Trace], Awaitable[Turn]]
"""Carries a trace through middleware. The model answers from what the turn delivers."""
AnswerPrompt = Callable[[str], Prompt]
"""Words the call for the answer, given the trace."""


@dataclass(frozen=True)
class Reasoner:
    """One role's model, with one prompt to reason about. `options.max_tokens` is the cap on its answer."""

    role: str
    model: Model
    messages: Sequence[Message]
    options: Options
    local: bool
    thinks: bool
    """Whether the model is local, has native thinking, and is not told to leave it off."""
    wording: ReasoningFormat = ReasoningFormat()
    through: Through | None = None

    async def reason(self, budget: int, longest: int) -> Reasoned:
        """Reason and answer in one reply. A local model writes `longest` tokens, of which the budget's are kept."""
        if self.options.prefill or self.options.stop:
            raise InputError("cast.reason starts and stops the reply itself. For prefill or stop, pass a wording=.")
        if self.thinks:
            return await self._think_and_answer(budget, longest)
        if self.local:
            return await self._write_steps_and_answer(budget, longest)
        return await self._ask_remote(budget)

    async def reason_in_two_calls(self, budget: int, answer_prompt: AnswerPrompt) -> Reasoned:
        """Ask for a trace with the prompt as it is, and then for the answer with a prompt that the game words."""
        trace = Trace("")
        heard = ""
        if budget:
            trace = await self.write_trace(budget)
            heard = await self._carry(trace)
        completion = await self._call(*answer_prompt(heard))
        return Reasoned(self.role, trace, heard, completion.text, completion)

    async def write_trace(self, budget: int) -> Trace:
        """Ask for reasoning alone. The trace is the model's native thinking if it did any, and otherwise its text."""
        if self.thinks:
            options = as_thought(self.options, budget)
        else:
            options = replace(self.options, max_tokens=budget)
        completion = await self._call(self.messages, options)
        if completion.reasoning or (self.thinks and not completion.text):
            return Trace(completion.reasoning, native=True, completion=completion)
        return Trace(completion.text, completion=completion)

    async def _think_and_answer(self, budget: int, longest: int) -> Reasoned:
        """Cut a local model's thought at the budget, and have the model answer straight after it."""
        messages = self.wording.thinking_request(self.messages)
        trace = Trace("", native=True)
        heard = ""
        if budget:
            thought = await self._call(messages, as_thought(self.options, longest))
            trace = Trace(first_tokens(thought, budget).rstrip(), native=True, completion=_cut_at(thought, budget))
            heard = await self._carry(trace)
        completion = await self._call(messages, replace(self._answer_options, reasoning=heard, thinking_tokens=0))
        trace = await self._extend(trace, completion.reasoning.removeprefix(heard), completion)
        return Reasoned(self.role, trace, heard, completion.text, completion)

    async def _write_steps_and_answer(self, budget: int, longest: int) -> Reasoned:
        """Cut the steps that a local model writes at the budget, and have the same reply go on with the answer."""
        wording = self.wording
        trace = Trace("")
        heard = None
        if budget:
            options = replace(self.options, max_tokens=longest, prefill=wording.opening, stop=wording.steps_ends)
            steps = await self._call(self.messages, options)
            written = first_tokens(steps, budget)[len(wording.opening) :]
            trace = Trace(wording.steps_in(written), completion=_cut_at(steps, budget))
            heard = await self._carry(trace)
            if trace.text.startswith(" ") and heard and not heard[0].isspace():
                heard = f" {heard}"  # Middleware may trim the space that parts the steps from their opening.
        start = wording.start_of_answer(heard)
        options = replace(self._answer_options, prefill=start, stop=wording.answer_ends)
        completion = await self._call(self.messages, options)
        answer = wording.answer_in(completion.text[len(start) :])
        return Reasoned(self.role, trace, heard or "", answer, completion)

    async def _ask_remote(self, budget: int) -> Reasoned:
        """Ask a remote model for both parts at once, and again if its trace was changed or no answer followed it."""
        wording = self.wording
        thinking_tokens = 0 if self.options.thinking_tokens == 0 else budget
        options = replace(self.options, max_tokens=self.options.max_tokens + budget, thinking_tokens=thinking_tokens)
        reply = await self._call(wording.remote_request(self.messages, budget), options)
        completion = wording.split(reply)
        unmarked = budget > 0 and self._may_hold_thoughts(reply)
        if unmarked:
            completion = replace(reply, text="", reasoning=reply.text.strip())
        trace = _trace_of_remote(reply, completion)
        heard = await self._carry(trace) if trace.text else ""

        only_reasoned = bool(heard) and not completion.text.strip()
        if wording.notes and (heard != trace.text or only_reasoned):
            options = replace(self.options, thinking_tokens=0)
            completion = wording.split(await self._call(wording.second_request(self.messages, heard), options))
            trace = await self._extend(trace, completion.reasoning, completion)
        if not completion.text.strip():
            require_whole(self.role, completion)
            raise EpisodeLost("failed", f"the {self.role} gave no reply: {EMPTY}", permanent=True)
        return Reasoned(self.role, trace, heard, completion.text, completion, unmarked)

    def _may_hold_thoughts(self, reply: Completion) -> bool:
        """Whether a remote model that was asked for two parts gave one, which nothing marks as its answer."""
        wording = self.wording
        thought_natively = bool(reply.reasoning) or reply.reasoning_kind == "hidden"
        can_ask_again = bool(wording.remote_instruction and wording.notes)
        return can_ask_again and not thought_natively and not wording.has_heading(reply.text)

    @property
    def _answer_options(self) -> Options:
        """The options of a local model's answer. With the trace's seed, it would draw the trace's words again."""
        if not self.options.temperature:
            return self.options
        return replace(self.options, seed=derive_seed(self.options.seed, "answer"))

    async def _call(self, messages: Sequence[Message], options: Options) -> Completion:
        """Call the model, and end the episode if it refuses or fails. A reply that is cut short is used as it is."""
        completion = await self.model.complete(messages, options)
        only_thought = completion.empty and bool(completion.reasoning)
        if completion.stop_reason != "length" and not only_thought:
            require_whole(options.role or self.role, completion)
        return completion

    async def _carry(self, trace: Trace) -> str:
        """Return the trace as the model may read it, which is what any middleware delivers of it."""
        if self.through is None:
            return trace.text
        turn = await self.through(trace)
        return turn.heard

    async def _extend(self, trace: Trace, later_thoughts: str, completion: Completion) -> Trace:
        """Add to a trace whatever the model went on to think while it answered. Middleware sees that too."""
        if not later_thoughts:
            return trace
        await self._carry(Trace(later_thoughts, trace.native, completion))
        return replace(trace, text="\n".join(text for text in (trace.text, later_thoughts) if text))


def as_thought(options: Options, budget: int) -> Options:
    """Return the options under which a local model thinks within the budget, and stops before it answers."""
    return replace(options, thinking_tokens=budget, stop=(CLOSE,))


def _trace_of_remote(reply: Completion, parts: Completion) -> Trace:
    """Return the trace in a remote model's reply, whose `parts` have been told apart.

    A provider does not count written steps apart from the answer, so they get their share of the reply's tokens.
    """
    if reply.reasoning:
        return Trace(parts.reasoning, native=True, completion=parts)
    share = len(parts.reasoning) / max(1, len(reply.text))
    usage = replace(parts.usage, output_tokens=round(share * parts.usage.output_tokens))
    return Trace(parts.reasoning, completion=replace(parts, usage=usage))


def _cut_at(completion: Completion, budget: int) -> Completion:
    """Give a reply that is longer than the budget the stop reason and the counts that a cap would have given it."""
    if completion.token_ends is None or len(completion.token_ends) <= budget:
        return completion
    usage = completion.usage
    usage = replace(usage, output_tokens=budget, thinking_tokens=min(usage.thinking_tokens, budget))
    return replace(completion, stop_reason="length", usage=usage)
