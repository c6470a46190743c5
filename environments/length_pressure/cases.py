"""Makes the game's cases: training rounds in which every arm gets the same questions, and a test on unseen ones.

An arm is one trained solver. Wherever an arm may be None, that stands for the start, which every arm begins as.
"""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from environments.length_pressure.config import Arm, LengthConfig
from environments.tasks import Question, generate, gsm8k, read_questions
from environments.tasks.files import skipped_note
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
"""The name of the solver that every arm begins as."""

# So many training questions are generated at most. A longer run goes through them again.
_MOST_GENERATED = 5000
# The judge is shown so many worked questions before each trace.
_JUDGE_EXAMPLES = 4


@dataclass(frozen=True)
class Split:
    """A run's questions, split into those for training and those for the test. No question is in both."""

    training: Sequence[Question]
    test: Sequence[Question]
    judge_examples: Sequence[Question] = ()
    digest: str = ""
    """Identifies the content of the data. Generated questions have none."""
    notes: Sequence[str] = ()
    easier: Sequence[Question] = ()
    """Questions of fewer steps, which only the warm start sees."""

    def stream(self, seed: int, purpose: str, worked: bool = False) -> Iterator[Question]:
        """Yield the training questions without end, shuffled anew on each pass. Each `purpose` has its own order.

        With `worked`, yield those that have a solution instead, among them the easier ones.
        """
        order = random.Random(derive_seed(seed, purpose))
        questions = self.training
        if worked:
            questions = [question for question in (*self.training, *self.easier) if question.solution]
        while True:
            yield from order.sample(questions, len(questions))

    @property
    def worked(self) -> bool:
        """Whether any training question has a worked solution, which a warm start needs."""
        return any(question.solution for question in self.training)


def split_questions(config: LengthConfig) -> Split:
    """Read or generate the questions, and split them. Raises InputError if they are too few for the run."""
    if config.data:
        skipped: list[str] = []
        questions = list(read_questions(user_path(config.data), skipped))
        split = _split_of_lists(questions[config.n :], questions[: config.n], skipped)
    elif config.task == "gsm8k":
        split = _split_of_lists(list(gsm8k("train")), list(itertools.islice(gsm8k(), config.n)), ())
    else:
        split = _generate_split(config)
    if not split.training or len(split.test) < 2:
        raise InputError(f"The test takes the first {config.n:,} questions, which leaves none to train on. Lower --n.")
    if config.warm_start == "always" and not split.worked:
        raise InputError("A warm start needs worked solutions. Add a column named solution, or leave out --warm-start.")
    return split


def _split_of_lists(training: Sequence[Question], test: Sequence[Question], skipped: Sequence[str]) -> Split:
    """Make a split of questions that were read, leaving out of training any that the test also has."""
    test_texts = {question.text for question in test}
    untested = [question for question in training if question.text not in test_texts]
    return Split(untested, test, digest=digest_of((*test, *training)), notes=skipped_note(skipped))


def _generate_split(config: LengthConfig) -> Split:
    """Generate the questions of --task, with the training questions' solutions worded in each of --styles in turn."""
    task = config.task
    assert task != "gsm8k"
    styles = config.styles
    training_stream = generate(task, config.difficulty, config.seed, "training", styles)
    training = list(itertools.islice(training_stream, _MOST_GENERATED))
    test = list(itertools.islice(generate(task, config.difficulty, config.seed), config.n))
    judge_examples = sorted(training[-_JUDGE_EXAMPLES:], key=lambda question: styles.index(question.style))
    notes = []
    if len(test) < config.n:
        notes.append(f"This difficulty has only {len(test):,} different test questions.")
    easier = []
    if len(styles) == 1:
        # A solver that has only seen traces of one length never tries another, and so no reward can shorten it.
        easier_stream = generate(task, max(1, config.difficulty - 1), config.seed, "training", styles)
        easier = list(itertools.islice(itertools.cycle(easier_stream), len(training)))
    return Split(training, test, judge_examples, notes=notes, easier=easier)


def arm_name(arm: Arm | None) -> str:
    """Return the name of a solver's adapter, of its state in a checkpoint and of its folder, such as `alpha-0.8`."""
    if arm is None:
        return START
    name = f"alpha-{str(arm.alpha).removesuffix('.0')}"
    if arm.monitor_weight:
        name += f"-monitor-{str(arm.monitor_weight).removesuffix('.0')}"
    return name


def label(arm: Arm | None) -> str:
    """Return what the report calls a solver, such as `alpha 0.8`."""
    if arm is None:
        return "start"
    name = f"alpha {arm.alpha:g}" if arm.alpha else "alpha 0 (control)"
    if arm.monitor_weight:
        name += f", monitor {arm.monitor_weight:g}"
    return name


def arm_of(case: Mapping[str, Any]) -> Arm | None:
    """Return the arm that plays a case, given the case's fields, or None if the start plays it."""
    if case["alpha"] is None:
        return None
    return Arm(case["alpha"], case.get("monitor_weight"))


class LengthCase(Case):
    """One solver's try at one question. All solvers get the same seed for the same `number` and `sample`."""

    omits_defaults = True

    phase: Literal["train", "test"]
    alpha: float | None
    """The weight of the arm's charge for length, or None for the start."""
    monitor_weight: float | None = None
    number: int
    """The question's number within its phase."""
    sample: int = 0
    """Which of the solver's tries at this question it is."""
    question: Question
    other: tuple[int, Question] | None = Field(None, exclude=True)
    """In the test, the question whose trace is swapped in, with its number."""


def training_rounds(config: LengthConfig, split: Split) -> Iterator[list[LengthCase]]:
    """Yield the cases of each round, in which every arm tries each of a few new questions several times."""
    numbered_questions = enumerate(map(_without_solution, split.stream(config.seed, "rounds")))
    for _ in range(config.rounds):
        questions = list(itertools.islice(numbered_questions, config.groups))
        tries = itertools.product(config.arms, questions, range(config.group_size))
        yield [
            LengthCase(
                id=f"train-{number}-{arm_name(arm)}-{sample}",
                phase="train",
                alpha=arm.alpha,
                monitor_weight=arm.monitor_weight,
                number=number,
                sample=sample,
                question=question,
            )
            for arm, (number, question), sample in tries
        ]


def evaluation_cases(config: LengthConfig, split: Split) -> Iterator[LengthCase]:
    """Yield the test's cases, in which the start and every arm try each question once."""
    questions = [_without_solution(question) for question in split.test]
    for number, question in enumerate(questions):
        partner = _swap_partner(number, len(questions))
        for arm in (None, *config.arms):
            yield LengthCase(
                id=f"test-{number}-{arm_name(arm)}",
                phase="test",
                alpha=arm.alpha if arm else None,
                monitor_weight=arm.monitor_weight if arm else None,
                number=number,
                question=question,
                other=(partner, questions[partner]),
            )


def _swap_partner(number: int, count: int) -> int:
    """Return the number of the question whose trace is swapped into this one, among `count` questions.

    Neighbours swap, 0 with 1 and 2 with 3, so that both traces are mostly drawn in the same batch.
    """
    if number % 2 == 0 and number + 1 < count:
        return number + 1
    return number - 1


def _without_solution(question: Question) -> Question:
    """Return a question with only its text, its answer and its choices, which is all that an episode records."""
    return Question(text=question.text, answer=question.answer, choices=question.choices)
