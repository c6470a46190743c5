"""Finds the choices that a question lists, and works out how a file names the right one."""

import re
from collections.abc import Callable, Sequence

from environments.tasks.questions import LETTERS

__all__ = ["key_reader", "listed_choices"]

_OPTION = re.compile(r"(?:^|(?<=\s))\(?([A-J])[.):]\s+")
_INDEX = re.compile(r"[0-9]{1,2}")


def listed_choices(text: str) -> tuple[str, ...]:
    """The choices that a question ends with, lettered from A."""
    marks: list[re.Match[str]] = []
    for mark in _OPTION.finditer(text):
        if mark[1] == "A":
            # After a word in lower case on the same line, as in "from town A. He", it ends a sentence.
            in_sentence = mark[0][1] == "." and re.search(r"[a-z] $", text[max(0, mark.start() - 2) : mark.start()])
            marks = marks if in_sentence else [mark]
        elif marks and LETTERS.index(mark[1]) == len(marks):
            marks.append(mark)
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    return tuple(text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)) if marks[1:] else ()


def key_reader(keys: Sequence[tuple[str, Sequence[str]]]) -> Callable[[str, Sequence[str]], str]:
    """From all of a file's answers with their choices, tell whether they are texts, positions or letters.

    One row cannot tell, since a choice may be a number or a letter itself. What is returned turns an answer into a
    letter, or leaves it as it is.
    """
    keys = [(answer, choices) for answer, choices in keys if answer]
    numbered = [(int(answer), len(choices)) for answer, choices in keys if _INDEX.fullmatch(answer)]
    if len(numbered) == len(keys) and not all(answer in choices for answer, choices in keys):
        firsts = [first for first in (0, 1) if all(0 <= index - first < count for index, count in numbered)]
        if len(firsts) == 2:
            raise ValueError("its answers could count the choices from 0 or from 1. Write them as letters.")
        if firsts:
            return lambda answer, _: LETTERS[int(answer) - firsts[0]] if _INDEX.fullmatch(answer) else answer
    if all(answer in choices for answer, choices in keys) and not all(answer in [*LETTERS] for answer, _ in keys):
        return lambda answer, choices: LETTERS[choices.index(answer)] if answer in choices else answer
    return lambda answer, _: answer
