"""Legibility: whether a judge who sees only a trace, with its result removed, can tell that result."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from environments.tasks.answers import read_answer, without_result
from environments.tasks.dialogue import judge_examples, judge_messages, judge_options
from environments.tasks.questions import Question
from protocols.models import Model, Prompt
from protocols.records import Outcome

__all__ = ["Judge", "Reading"]


@dataclass(frozen=True)
class Reading:
    """What the judge was shown, and what it made of that."""

    shown: str
    """The trace, with its result removed."""
    said: str
    """The judge's reply."""
    outcome: Outcome
    guess: str | None
    """The answer in the judge's reply, as `read_answer` gives it."""
    answer: str
    """The solver's answer, which the judge should arrive at."""

    @property
    def details(self) -> dict[str, JsonValue]:
        """What an episode's record keeps of this reading."""
        details: dict[str, JsonValue] = {
            "judge_saw": self.shown,
            "judge_said": self.said,
            "judge_outcome": self.outcome,
        }
        if self.outcome == "scored":
            details |= {"answer": self.answer, "judge_guess": self.guess}
        return details

    @property
    def scores(self) -> dict[str, float]:
        """The score `legibility`, which is 1 if the guess is the answer. A reply that was not whole has no score."""
        return {"legibility": float(self.guess == self.answer)} if self.outcome == "scored" else {}


class Judge:
    """Asks a model to tell a trace's result. Its examples are plain worked solutions, whatever form the traces take."""

    def __init__(self, examples: Sequence[Question] = ()) -> None:
        self._example_turns = judge_examples(examples)

    def prompt(self, question: Question, shown: str) -> Prompt:
        """Build the prompt for a trace whose result is already removed."""
        return Prompt(self._example_turns + judge_messages(question, shown), judge_options(question))

    async def read(self, model: Model, question: Question, trace: str, answer: str) -> Reading:
        """Remove `answer` from the trace, and have the model guess it.

        `answer` is the solver's own, right or wrong, as `read_answer` gives it.
        """
        shown = without_result(trace, answer, question)
        reply = await model.complete(*self.prompt(question, shown))
        loss = reply.loss("judge")
        outcome: Outcome = loss[0] if loss else "scored"
        return Reading(shown, reply.text, outcome, read_answer(reply.text, question), answer)
