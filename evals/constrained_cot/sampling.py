"""Picks the questions, and the worked examples, which are never among them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from environments.tasks import Question, generate, gsm8k, read_questions
from environments.tasks.files import skipped_note
from evals.constrained_cot.config import CotConfig
from protocols.errors import InputError
from protocols.files.paths import user_path

__all__ = ["Sample", "draw_sample"]

_EXAMPLES_FOR_SMALL_MODELS = 4


@dataclass(frozen=True)
class Sample:
    """`questions` yields the same ones at every call."""

    questions: Callable[[], Iterator[Question]]
    examples: tuple[Question, ...]
    digest: str = ""
    """Of the content of the data, so that a file which is saved another way resumes the same run."""
    notes: Sequence[str] = ()


def draw_sample(config: CotConfig) -> Sample:
    """Take the first `n` questions of the source."""
    if config.data:
        skipped: list[str] = []
        questions = [*read_questions(user_path(config.data), skipped)]
        examples = _worked(questions, config.examples or 0)
        return _listed(config, questions, examples, skipped)
    if (task := config.task) == "gsm8k":
        return _listed(config, [*gsm8k()], _worked([*gsm8k("train")], config.examples) if config.examples else (), ())
    wanted = config.examples
    if wanted is None:
        # Examples would override the style that an adapter has learned.
        adapted = (user_path(config.solver.removeprefix("hf/")) / "adapter_config.json").is_file()
        wanted = _EXAMPLES_FOR_SMALL_MODELS if config.solver.startswith(("hf/", "server/")) and not adapted else 0

    def generated() -> Iterator[Question]:
        return islice(generate(task, config.difficulty, config.seed), config.n)

    count = sum(1 for _ in generated())
    notes = [f"This difficulty has only {count:,} different questions."] if count < config.n else []
    return Sample(
        generated, tuple(islice(generate(task, config.difficulty, config.seed, "training"), wanted)), "", notes
    )


def _worked(questions: Sequence[Question], count: int) -> tuple[Question, ...]:
    """The last ones that have a solution, so that they stay the same when a run is extended."""
    found = tuple(islice((each for each in reversed(questions) if each.solution), count))
    if len(found) < count:
        raise InputError(
            f"--examples {count} needs worked solutions, and the data has {len(found)}. "
            "Add a column named solution, or ask for fewer."
        )
    return found


def _listed(
    config: CotConfig, questions: Sequence[Question], examples: tuple[Question, ...], skipped: Sequence[str]
) -> Sample:
    shown = {each.text for each in examples}
    if not (rest := [each for each in questions if each.text not in shown]):
        raise InputError(f"--examples {len(examples)} leaves no question to ask. Ask for fewer.")
    digest, notes = hashlib.sha256(), []
    for question in questions:
        digest.update(question.model_dump_json().encode())
    if len(rest) > config.n:
        notes.append(f"These are the first {config.n:,} of the data's {len(rest):,} questions. --n takes more.")
    notes += skipped_note(skipped)
    return Sample(lambda: islice(rest, config.n), examples, digest.hexdigest(), notes)
