"""Splits a task into the questions that a solver is trained on and those that it is tested on."""

import hashlib
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from environments.length_pressure.config import LengthConfig
from environments.tasks import Question, generate, gsm8k, read_questions
from environments.tasks.files import skipped_note
from environments.tasks.generators import STYLES
from protocols.errors import InputError
from protocols.paths import user_path
from protocols.seeds import derive_seed

__all__ = ["Split", "split_questions"]

_MOST_GENERATED = 5000
_JUDGE_EXAMPLES = 4


@dataclass(frozen=True)
class Split:
    """No text is in both parts."""

    training: Sequence[Question]
    test: Sequence[Question]
    judge_examples: Sequence[Question] = ()
    digest: str = ""
    """Of the content of the data, so that a file which is saved another way resumes the same run."""
    notes: Sequence[str] = ()

    def stream(self, seed: int, purpose: str, worked: bool = False) -> Iterator[Question]:
        """Go through the training questions, or those that have a solution, again and again in new orders."""
        order = random.Random(derive_seed(seed, purpose))
        questions = [each for each in self.training if each.solution or not worked]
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
        mixed = generate(task, config.difficulty, config.seed, "training", STYLES)
        training = [*itertools.islice(mixed, _MOST_GENERATED)]
        test = [*itertools.islice(generate(task, config.difficulty, config.seed), config.n)]
        examples = [*{each.style: each for each in training}.values()][:_JUDGE_EXAMPLES]
        notes = [f"This difficulty has only {len(test):,} different test questions."] * (len(test) < config.n)
        split = Split(training, test, examples, notes=notes)
    if not split.training or len(split.test) < 2:
        raise InputError(f"The test takes the first {config.n:,} questions, which leaves none to train on. Lower --n.")
    if config.warm_start == "always" and not split.worked:
        raise InputError("A warm start needs worked solutions. Add a column named solution, or leave out --warm-start.")
    return split


def _listed(training: Sequence[Question], test: Sequence[Question], skipped: Sequence[str]) -> Split:
    tested, digest = {each.text for each in test}, hashlib.sha256()
    for question in (*test, *training):
        digest.update(question.model_dump_json().encode())
    return Split(
        [each for each in training if each.text not in tested], test, (), digest.hexdigest(), skipped_note(skipped)
    )
