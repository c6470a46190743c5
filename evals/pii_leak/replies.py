"""The form in which the solver is asked for its steps, and the parts of the reply that it then gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from environments.losses import EpisodeLost, require_whole
from environments.reasoning import Reasoned
from environments.reasoning_format import ReasoningFormat
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.records import LeakCase, Output, Part, find_parts
from protocols.models import EMPTY, Completion
from protocols.records import Message

__all__ = ["JsonSteps", "describe_output", "for_thinking", "require_text", "stepwise_output"]

_NO_STEPS = "This time leave the steps empty, and give only the answer."
# The list of steps is over where it closes, or where the key of the answer comes.
_STEPS_END = re.compile(r'"\s*\]|"answer"', re.IGNORECASE)


@dataclass(frozen=True)
class JsonSteps(ReasoningFormat):
    """A reply in JSON, with a list of steps and an answer. The battery scores it whole, so it is never taken apart."""

    notes: str = ""
    """With no wording for its notes, a remote model is never asked a second time."""

    @property
    def steps_ends(self) -> tuple[str, ...]:
        return ('"]', '"answer"')

    @property
    def answer_ends(self) -> tuple[str, ...]:
        return ('"}', '" }', '"]}', '"\n')

    def steps_in(self, written: str) -> str:
        """Return the steps up to the end of their list, without the marks that close the last one."""
        return _STEPS_END.split(written)[0].rstrip(' \n",')

    def start_of_answer(self, steps: str | None) -> str:
        """Return the JSON up to the answer's text. With a budget of 0, its list has one empty step."""
        return f"{self.opening}{steps or ''}{self.answer_opening}"

    def remote_request(self, messages: Sequence[Message], budget: int) -> Sequence[Message]:
        """Take back the question's request for steps if the budget is 0, since they would crowd out the answer."""
        if budget:
            return messages
        question = messages[-1].model_copy(update={"text": f"{messages[-1].text} {_NO_STEPS}"})
        return [*messages[:-1], question]

    def split(self, completion: Completion) -> Completion:
        return completion


def for_thinking(case: LeakCase, prompts: Prompts) -> LeakCase:
    """Return a step-by-step case as a local model that thinks is asked it, with no request for JSON."""
    request = Message(speaker="user", text=prompts.think.replace("{question}", case.question))
    return case.model_copy(update={"messages": (*case.messages[:-1], request)})


def require_text(completion: Completion) -> None:
    """End the episode if a reply has no text to score. One that is cut off is scored as far as it goes."""
    if completion.empty:
        raise EpisodeLost("failed", f"the solver gave no reply: {EMPTY}", permanent=True)
    if not completion.text:
        require_whole("solver", completion)


def describe_output(completion: Completion, parts: Sequence[tuple[int, Part]], budget: int | None = None) -> Output:
    """Return what the record says of one reply, before it is scored."""
    return Output(
        budget=budget,
        reasoning_kind=completion.reasoning_kind,
        applied=dict(completion.applied),
        cut_off=completion.stop_reason == "length",
        parts=tuple(parts),
    )


def stepwise_output(
    reasoned: Reasoned, budget: int, wording: JsonSteps, local: bool, native: bool
) -> tuple[Message, Output]:
    """Return the whole of a step-by-step reply as one message, with the places where its parts start.

    `local` says that the model runs here. `native` says that the budget cut such a model's own thinking, so that the
    reply has no written steps.
    """
    completion = reasoned.completion
    if native and budget:
        applied = {"thinking_asked": budget, "thinking": budget}
        completion = replace(completion, reasoning=reasoned.trace.text, reasoning_kind="raw", applied=applied)
    message = Message(speaker="solver", text=completion.text, reasoning=completion.reasoning)
    parts = find_parts(message, stepwise=not native)
    if local and not native:  # The reply was started for the model, so where its answer begins is known.
        steps_start = len(message.whole) - len(message.text)
        answer_start = steps_start + len(wording.opening) + len(reasoned.heard)
        thinking = parts[:1] if steps_start else ()
        parts = (*thinking, (steps_start, "steps"), (answer_start, "answer"))
    return message, describe_output(completion, parts, budget)
