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
_REPEATS_TO_GIVE_UP = 1000


class _Problem(NamedTuple):
    text: str
    answer: int
    steps: list[dict[str, object]]
    """The fields that a style words."""
    keywords: tuple[str, ...] = ()


def _arithmetic(stream: random.Random, steps: int) -> _Problem:
    """A chain of one-digit sums and differences, which never falls below one."""
    total = stream.randint(1, 9 if steps > 1 else 30)  # One digit would leave few questions of one step.
    text, working = str(total), list[dict[str, object]]()
    for _ in range(steps):
        number = stream.randint(1, 9)
        sign, result = ("-", total - number) if number < total and stream.random() < 0.4 else ("+", total + number)
        text += f" {sign} {number}"
        verb = "add" if sign == "+" else "subtract"
        working.append({"before": total, "sign": sign, "verb": verb, "number": number, "after": result})
        total = result
    return _Problem(f"What is {text}?", total, working)


def _state_tracking(stream: random.Random, steps: int) -> _Problem:
    """Follow a coin through swaps, most of which move it."""
    box = stream.choice(_BOXES)
    text, working = f"A coin is in box {box}.", list[dict[str, object]]()
    for _ in range(steps):
        others = [each for each in _BOXES if each != box]
        pair = sorted([box, stream.choice(others)] if stream.random() < 0.7 else stream.sample(others, 2))
        text += f" Boxes {pair[0]} and {pair[1]} swap contents."
        verb, after = ("moves to", sum(pair) - box) if box in pair else ("stays in", box)
        working.append({"before": box, "one": pair[0], "other": pair[1], "verb": verb, "after": after})
        box = after
    return _Problem(f"{text} Which box is the coin in?", box, working, ("coin",))


def _worked(problem: _Problem, task: str, style: str) -> Question:
    wording = _STYLES[task][style]
    steps = (wording["later" if place else "first"].format_map(step) for place, step in enumerate(problem.steps))
    sentences = (wording.get("opening"), *steps, wording.get("closing", "").format(answer=problem.answer))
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
    stream, repeats = random.Random(derive_seed(seed, task, split)), 0
    seen: set[int] = set()
    while repeats < _REPEATS_TO_GIVE_UP:
        problem, repeats = _TASKS[task](stream, difficulty), repeats + 1
        if (key := derive_seed(problem.text)) % 2 == (split == "test") and key not in seen:
            yield _worked(problem, task, styles[len(seen) % len(styles)])
            seen.add(key)
            repeats = 0
