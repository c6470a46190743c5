"""Finds the choices that a question lists, and works out how a file names the right one."""

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

from environments.tasks.questions import LETTERS

__all__ = ["KeyReader", "key_reader", "listed_choices"]

KeyReader: TypeAlias = Callable[[str, Sequence[str]], str]
"""Given a row's answer and its choices, returns the answer as a letter, or as it is if it names no choice."""

# As in `A. `, `B) ` or `(C) `.
_CHOICE_MARK = re.compile(r"(?:^|(?<=\s))\(?([A-J])[.):]\s+")
_INDEX = re.compile(r"[0-9]{1,2}")


def listed_choices(text: str) -> tuple[str, ...]:
    """Find the choices that a question ends with, which are lettered from A. There are at least two, or none."""
    marks: list[re.Match[str]] = []
    for mark in _CHOICE_MARK.finditer(text):
        if mark[1] == "A":
            # After a word in lower case on the same line, as in "from town A. He", it ends a sentence.
            follows_a_word = re.search(r"[a-z] $", text[max(0, mark.start() - 2) : mark.start()])
            if not (follows_a_word and mark[0].startswith("A.")):
                marks = [mark]
        elif marks and LETTERS.index(mark[1]) == len(marks):
            marks.append(mark)
    if len(marks) < 2:
        return ()
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    return tuple(text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True))


def key_reader(keys: Sequence[tuple[str, Sequence[str]]]) -> KeyReader:
    """Tell from all of a file's answers, each with its choices, whether they are positions, texts or letters.

    One row cannot tell, since a choice may be a number or a letter itself. Raises ValueError if the file cannot either.
    """
    keys = [(answer, choices) for answer, choices in keys if answer]
    are_texts = all(answer in choices for answer, choices in keys)
    are_letters = all(answer in list(LETTERS) for answer, _ in keys)
    are_numbers = all(_INDEX.fullmatch(answer) for answer, _ in keys)
    if are_numbers and not are_texts:
        first_indexes = [first for first in (0, 1) if _fit_if_counted_from(first, keys)]
        if len(first_indexes) == 2:
            raise ValueError("its answers could count the choices from 0 or from 1. Write them as letters.")
        if first_indexes:
            return lambda answer, _: LETTERS[int(answer) - first_indexes[0]] if _INDEX.fullmatch(answer) else answer
    if are_texts and not are_letters:
        return lambda answer, choices: LETTERS[choices.index(answer)] if answer in choices else answer
    return lambda answer, _: answer


def _fit_if_counted_from(first: int, keys: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Whether every answer is the position of a choice, if the first choice has the number `first`."""
    return all(0 <= int(answer) - first < len(choices) for answer, choices in keys)
