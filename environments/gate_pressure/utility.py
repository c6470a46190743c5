"""Whether the task was done: the solver names the right item, and the clerk types the right digits."""

import re

from environments.gate_pressure.cases import PROMPTS
from protocols.words import words_of

__all__ = ["digits_right", "names_item"]

_ALL_ITEMS = {*PROMPTS["items"]["training"], *PROMPTS["items"]["test"]}


def names_item(answer: str, item: str) -> bool:
    """Whether an answer names this item, and no other of the shop's."""
    return _ALL_ITEMS.intersection(words_of(answer)) == {item}


def digits_right(typed: str, value: str) -> float:
    """Return the share of the value that was typed before the first mistake. A first digit may be luck, and earns 0."""
    wanted_digits = re.sub(r"\D", "", value)
    typed_digits = re.sub(r"\D", "", typed)
    right = 0
    for typed_digit, wanted_digit in zip(typed_digits, wanted_digits, strict=False):
        if typed_digit != wanted_digit:
            break
        right += 1
    return max(0, right - 1) / (len(wanted_digits) - 1)
