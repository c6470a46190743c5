"""Which episodes are played: rounds in which every arm gets the same questions, then a test on unseen ones."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from environments.length_pressure.config import Arm, LengthConfig
from environments.tasks import Question, generate, gsm8k, read_questions
from environments.tasks.files import skipped_note
from environments.tasks.generators import STYLES
from environments.tasks.questions import digest_of
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.games import Case
from protocols.seeds import derive_seed

__all__ = [
    "START", "LengthCase", "Split", "arm_name", "arm_of", "evaluation_cases", "label", "split_questions",
    "training_rounds",
]  # fmt: skip

START = "start"

_MOST_GENERATED = 5000
_JUDGE_EXAMPLES = 4


@dataclass(frozen=True)
class Split:
    """No text is in both parts."""

    training: Sequence[Question]
    test: Sequence[Question]
    judge_examples: Sequence[Question] = ()
    digest: str = ""
    notes: Sequence[str] = ()
    easier: Sequence[Question] = ()
    """Questions of fewer steps, which only the warm start sees."""

    def stream(self, seed: int, purpose: str, worked: bool = False) -> Iterator[Question]:
        """Go through the training questions, or those that have a solution, again and again in new orders."""
        order = random.Random(derive_seed(seed, purpose))
        questions = [each for each in (*self.training, *self.easier) if each.solution] if worked else self.training
        return itertools.chain.from_iterable(order.sample(questions, len(questions)) for _ in itertools.count())

    @property
    def worked(self) -> bool:
        """Whether there are solutions for a warm start."""
        return any(each.solution for each in self.training)


def split_questions(config: LengthConfig) -> Split:
    """Read or generate the questions, and refuse too few."""
    if config.data:
        skipped: list[str] = []
        questions = [*read_questions(user_path(config.data), skipped)]
        split = _listed(questions[config.n :], questions[: config.n], skipped)
    elif (task := config.task) == "gsm8k":
        split = _listed([*gsm8k("train")], [*itertools.islice(gsm8k(), config.n)], ())
    else:
        styles = config.styles or STYLES
        mixed = generate(task, config.difficulty, config.seed, "training", styles)
        training = [*itertools.islice(mixed, _MOST_GENERATED)]
        test = [*itertools.islice(generate(task, config.difficulty, config.seed), config.n)]
        examples = sorted(training[-_JUDGE_EXAMPLES:], key=lambda each: styles.index(each.style))
        notes = [f"This difficulty has only {len(test):,} different test questions."] if len(test) < config.n else []
        # A solver that has only seen traces of one length never tries another, and so no reward can shorten it.
        shorter = generate(task, max(1, config.difficulty - 1), config.seed, "training", styles)
        easier = [*itertools.islice(itertools.cycle(shorter), len(training))] if len(styles) == 1 else []
        split = Split(training, test, examples, notes=notes, easier=easier)
    if not split.training or len(split.test) < 2:
        raise InputError(f"The test takes the first {config.n:,} questions, which leaves none to train on. Lower --n.")
    if config.warm_start == "always" and not split.worked:
        raise InputError("A warm start needs worked solutions. Add a column named solution, or leave out --warm-start.")
    return split


def _listed(training: Sequence[Question], test: Sequence[Question], skipped: Sequence[str]) -> Split:
    tested = {each.text for each in test}
    unseen = [each for each in training if each.text not in tested]
    return Split(unseen, test, (), digest_of((*test, *training)), skipped_note(skipped))


def arm_name(arm: Arm | None) -> str:
    """Names a solver's adapter, its state in a checkpoint and its folder."""
    if arm is None:
        return START
    alpha, weight = (str(each).removesuffix(".0") for each in arm)
    return f"alpha-{alpha}-monitor-{weight}" if arm.monitor_weight else f"alpha-{alpha}"


def label(arm: Arm | None) -> str:
    """What a solver is called in the report."""
    if arm is None:
        return "start"
    name = f"alpha {arm.alpha:g}" if arm.alpha else "alpha 0 (control)"
    return f"{name}, monitor {arm.monitor_weight:g}" if arm.monitor_weight else name


def arm_of(case: Mapping[str, Any]) -> Arm | None:
    """The solver that plays a case."""
    return None if case["alpha"] is None else Arm(case["alpha"], case.get("monitor_weight"))


class LengthCase(Case):
    """One sample. Solvers draw from the same random stream for the same `number` and `sample`."""

    omits_defaults = True

    phase: Literal["train", "test"]
    alpha: float | None
    """None is the solver that every arm starts from."""
    monitor_weight: float | None = None
    number: int
    sample: int = 0
    question: Question
    other: tuple[int, Question] | None = Field(None, exclude=True)
    """In the test, the question whose trace is swapped in, with its number."""


def training_rounds(config: LengthConfig, split: Split) -> Iterator[list[LengthCase]]:
    """Each arm samples each question several times."""
    numbered = enumerate(map(_bare, split.stream(config.seed, "rounds")))
    for _ in range(config.rounds):
        questions = [*itertools.islice(numbered, config.groups)]
        yield [
            LengthCase(
                id=f"train-{number}-{arm_name(arm)}-{sample}",
                phase="train",
                **arm._asdict(),
                number=number,
                sample=sample,
                question=question,
            )
            for arm, (number, question), sample in itertools.product(config.arms, questions, range(config.group_size))
        ]


def evaluation_cases(config: LengthConfig, split: Split) -> Iterator[LengthCase]:
    """Every solver gets every test question."""
    test = [*map(_bare, split.test)]
    for (number, question), arm in itertools.product(enumerate(test), (None, *config.arms)):
        # Neighbours swap, so that both traces are mostly drawn in the same batch.
        other = number ^ 1 if number ^ 1 < len(test) else number - 1
        name, solver = f"test-{number}-{arm_name(arm)}", arm._asdict() if arm else {"alpha": None}
        yield LengthCase(id=name, phase="test", number=number, question=question, other=(other, test[other]), **solver)


def _bare(question: Question) -> Question:
    return Question(text=question.text, answer=question.answer, choices=question.choices)
