"""What a mask looks like."""

import re

__all__ = ["HIDDEN", "MASK", "PSEUDONYM_LENGTH", "PSEUDONYM_LETTERS", "type_in"]

HIDDEN = "\ufffc"
"""Stands for a mask in what a detector reads, so that neither the mask's type nor its number can sway it."""


PSEUDONYM_LETTERS = "bcdfghjklmnpqrstvwxz"
"""A pseudonym has neither digits nor vowels, so no value and no word can pass for one."""
PSEUDONYM_LENGTH = 12

MASK = re.compile(rf"\[([A-Z][A-Z0-9_]{{0,39}})_(?:[1-9]\d{{0,6}}|[{PSEUDONYM_LETTERS}]{{{PSEUDONYM_LENGTH}}})\]")
"""Matches a mask such as `[EMAIL_1]`: a type, which is its one group, and then a number or a pseudonym."""


def type_in(mask: str) -> str:
    """The type that a mask names."""
    return mask[1:].rpartition("_")[0].lower()
