"""Finds a label and its value in neighbouring cells of one line, as in `password,hunter2`."""

import itertools
import re
from collections.abc import Sequence

from gates.readers.rows import LABEL_WORDS, is_label, is_phrase, looks_like_a_value
from gates.text.labels import field_of, is_personal, type_of
from gates.text.values import Value

__all__ = ["label_pairs"]

_YEAR = re.compile(r"(?:19|20)\d\d")


def label_pairs(cells: Sequence[Value]) -> None:
    """Put each cell that follows its own label under that label. A file of settings has such lines, and no header."""
    for label_cell, cell in itertools.pairwise(cells):
        label = label_cell.text.strip()
        if not _is_value_of(label, cell, is_alone=len(cells) == 2):
            continue
        is_secret = type_of(field_of(label)) == "secret"
        cell.suspects += cell.keys[-1:]
        if is_secret or not is_personal(*cell.keys):
            cell.keys = (label,)
        # A capitalised label may itself be a value of its column, such as a surname.
        if is_secret or not label.istitle():
            label_cell.keys = ()


def _is_value_of(label: str, cell: Value, is_alone: bool) -> bool:
    """Whether a cell holds the value of the personal label before it. `is_alone` says that the line has no others."""
    text = cell.text.strip()
    pii_type = type_of(field_of(label))
    if not pii_type or is_phrase(label) or looks_like_a_value(label):
        return False
    if is_label(text) or type_of(field_of(*cell.keys)) == "secret":
        return False
    # Words are more likely the next column's label, unless they are all that follows a secret's.
    if pii_type == "secret":
        return is_alone or not LABEL_WORDS.fullmatch(text)
    return is_alone and not _YEAR.fullmatch(text) and not LABEL_WORDS.fullmatch(text)
