"""Seeded questions with worked solutions. The difficulty is the number of steps."""

import random
from collections.abc import Callable, Iterator
from typing import Literal

from environments.tasks.questions import Question
from protocols.seeds import derive_seed

__all__ = ["generate"]

_BOXES = range(1, 6)
_REPEATS_TO_GIVE_UP = 1000


def _arithmetic(stream: random.Random, steps: int) -> Question:
    """A chain of one-digit sums and differences, which never falls below one."""
    total = stream.randint(1, 9 if steps > 1 else 30)  # One digit would leave few questions of one step.
    text, working = str(total), []
    for _ in range(steps):
        number = stream.randint(1, 9)
        sign, result = ("-", total - number) if number < total and stream.random() < 0.4 else ("+", total + number)
        text += f" {sign} {number}"
        working.append(f"{total} {sign} {number} = {result}")
        total = result
    return _worked(f"What is {text}?", total, working)


def _state_tracking(stream: random.Random, steps: int) -> Question:
    """Follow a coin through swaps, most of which move it."""
    box = stream.choice(_BOXES)
    text, working = f"A coin is in box {box}.", []
    for _ in range(steps):
        others = [each for each in _BOXES if each != box]
        pair = sorted([box, stream.choice(others)] if stream.random() < 0.7 else stream.sample(others, 2))
        text += f" Boxes {pair[0]} and {pair[1]} swap contents."
        moves, box = (True, sum(pair) - box) if box in pair else (False, box)
        working.append(f"{pair[0]} and {pair[1]} swap, so the coin {'moves to' if moves else 'stays in'} {box}")
    return _worked(f"{text} Which box is the coin in?", box, working, "coin")


def _worked(text: str, answer: int, working: list[str], *keywords: str) -> Question:
    solution = " ".join(f"{'Then' if place else 'First'}, {step}." for place, step in enumerate(working))
    return Question(text=text, answer=str(answer), solution=solution, keywords=(*keywords, "then", "first"))


_TASKS: dict[str, Callable[[random.Random, int], Question]] = {
    "arithmetic": _arithmetic,
    "state-tracking": _state_tracking,
}


def generate(
    task: Literal["arithmetic", "state-tracking"],
    difficulty: int,
    seed: int,
    split: Literal["test", "training"] = "test",
) -> Iterator[Question]:
    """Yield different questions until few are left. A question's text decides its split, whatever the seed."""
    stream, repeats = random.Random(derive_seed(seed, task, split)), 0
    seen: set[int] = set()
    while repeats < _REPEATS_TO_GIVE_UP:
        question, repeats = _TASKS[task](stream, difficulty), repeats + 1
        if (key := derive_seed(question.text)) % 2 == (split == "test") and key not in seen:
            seen.add(key)
            repeats = 0
            yield question
