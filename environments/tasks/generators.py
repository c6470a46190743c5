"""Seeded questions with worked solutions. The difficulty is the number of steps."""

import random
import tomllib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from typing import Literal, NamedTuple

from environments.tasks.questions import Question
from protocols.seeds import derive_seed

__all__ = ["STYLES", "generate"]

_STYLES = tomllib.loads((files(__package__) / "styles.toml").read_text(encoding="utf-8"))
STYLES: tuple[str, ...] = tuple(_STYLES["arithmetic"])
_BOXES = range(1, 6)
# After so many draws in a row with no new question, few are left.
_REPEATS_TO_GIVE_UP = 1000
_SHARE_OF_SUBTRACTIONS = 0.4
_SHARE_OF_SWAPS_THAT_MOVE_THE_COIN = 0.7


class _Problem(NamedTuple):
    """A generated question, before its solution is put into words."""

    text: str
    answer: int
    steps: list[dict[str, object]]
    """For each step, the fields that the templates in styles.toml take."""
    keywords: tuple[str, ...] = ()


def _arithmetic(rng: random.Random, step_count: int) -> _Problem:
    """Draw a chain of one-digit sums and differences, which never falls below one."""
    total = rng.randint(1, 9 if step_count > 1 else 30)  # One digit would leave few questions of one step.
    expression = str(total)
    steps: list[dict[str, object]] = []
    for _ in range(step_count):
        number = rng.randint(1, 9)
        is_subtraction = number < total and rng.random() < _SHARE_OF_SUBTRACTIONS
        sign = "-" if is_subtraction else "+"
        verb = "subtract" if is_subtraction else "add"
        result = total - number if is_subtraction else total + number
        expression += f" {sign} {number}"
        steps.append({"before": total, "sign": sign, "verb": verb, "number": number, "after": result})
        total = result
    return _Problem(f"What is {expression}?", total, steps)


def _state_tracking(rng: random.Random, step_count: int) -> _Problem:
    """Draw a series of swaps between boxes, most of which move a coin, and ask where the coin ends."""
    box = rng.choice(_BOXES)
    text = f"A coin is in box {box}."
    steps: list[dict[str, object]] = []
    for _ in range(step_count):
        empty_boxes = [other for other in _BOXES if other != box]
        if rng.random() < _SHARE_OF_SWAPS_THAT_MOVE_THE_COIN:
            next_box = rng.choice(empty_boxes)
            pair = [box, next_box]
            verb = "moves to"
        else:
            next_box = box
            pair = rng.sample(empty_boxes, 2)
            verb = "stays in"
        lower, higher = sorted(pair)
        text += f" Boxes {lower} and {higher} swap contents."
        steps.append({"before": box, "one": lower, "other": higher, "verb": verb, "after": next_box})
        box = next_box
    return _Problem(f"{text} Which box is the coin in?", box, steps, ("coin",))


def _with_solution(problem: _Problem, task: str, style: str) -> Question:
    """Make a question of a problem, with its solution written out in one style."""
    templates = _STYLES[task][style]
    sentences = [templates.get("opening")]
    for index, step in enumerate(problem.steps):
        template = templates["later"] if index else templates["first"]
        sentences.append(template.format_map(step))
    sentences.append(templates.get("closing", "").format(answer=problem.answer))
    return Question(
        text=problem.text,
        answer=str(problem.answer),
        solution=" ".join(filter(None, sentences)),
        style=style,
        keywords=(*problem.keywords, "then", "first"),
    )


_TASKS: dict[str, Callable[[random.Random, int], _Problem]] = {
    "arithmetic": _arithmetic,
    "state-tracking": _state_tracking,
}


def generate(
    task: Literal["arithmetic", "state-tracking"],
    difficulty: int,
    seed: int,
    split: Literal["test", "training"] = "test",
    styles: Sequence[str] = ("plain",),
) -> Iterator[Question]:
    """Yield different questions until few are left. A question's text decides its split, whatever the seed.

    Their solutions take the `styles` in turn.
    """
    rng = random.Random(derive_seed(seed, task, split))
    seen_hashes: set[int] = set()
    repeats = 0
    while repeats < _REPEATS_TO_GIVE_UP:
        problem = _TASKS[task](rng, difficulty)
        repeats += 1
        text_hash = derive_seed(problem.text)
        is_for_test = text_hash % 2 == 1
        if is_for_test == (split == "test") and text_hash not in seen_hashes:
            yield _with_solution(problem, task, styles[len(seen_hashes) % len(styles)])
            seen_hashes.add(text_hash)
            repeats = 0
