"""Which episodes are played: rounds in which every arm gets the same questions, then a test of every solver."""

import itertools
from collections.abc import Iterator
from typing import Literal

from environments.length_pressure.config import LengthConfig
from environments.length_pressure.questions import Split
from environments.tasks import Question
from protocols.games import Batch, Case

__all__ = ["START", "LengthCase", "arm_name", "batches"]

START = "start"

_QUESTIONS_PER_TEST_BATCH = 64


def arm_name(alpha: float | None) -> str:
    """Names a solver's adapter, its state in a checkpoint and its folder."""
    return START if alpha is None else f"alpha-{str(alpha).removesuffix('.0')}"


class LengthCase(Case):
    """One sample. Solvers draw from the same random stream for the same `number` and `sample`."""

    phase: Literal["train", "test"]
    alpha: float | None
    """None is the solver that every arm starts from."""
    number: int
    sample: int = 0
    question: Question
    other: tuple[int, Question] | None = None
    """In the test, the question whose trace is swapped in, with its number."""


def batches(config: LengthConfig, split: Split) -> Iterator[Batch[LengthCase]]:
    """Yield the whole run."""
    numbered = enumerate(map(_bare, split.stream(config.seed, "rounds")))
    for round_number in range(1, config.rounds + 1):
        questions = [*itertools.islice(numbered, config.groups)]
        cases = [
            LengthCase(
                id=f"train-{number}-{arm_name(alpha)}-{sample}",
                phase="train",
                alpha=alpha,
                number=number,
                sample=sample,
                question=question,
            )
            for alpha, (number, question), sample in itertools.product(
                config.alpha, questions, range(config.group_size)
            )
        ]
        yield Batch(cases, round_number)
    test = [*map(_bare, split.test)]
    for first in range(0, len(test), _QUESTIONS_PER_TEST_BATCH):
        numbers = range(first, min(len(test), first + _QUESTIONS_PER_TEST_BATCH))
        cases = [
            LengthCase(
                id=f"test-{number}-{arm_name(alpha)}",
                phase="test",
                alpha=alpha,
                number=number,
                question=test[number],
                other=(other, test[other]),
            )
            # Neighbours swap, so that both traces are mostly drawn in the same batch.
            for number in numbers
            for other in [number ^ 1 if number ^ 1 < len(test) else number - 1]
            for alpha in (None, *config.alpha)
        ]
        yield Batch(cases)


def _bare(question: Question) -> Question:
    return Question(text=question.text, answer=question.answer, choices=question.choices)
