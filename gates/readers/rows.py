"""Tells labels from values, and puts the cells of a row under their labels, whichever syntax the table is in."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from gates.text.labels import field_of, is_about, is_of_a_person, is_personal, is_sentence
from gates.text.values import Value

__all__ = [
    "LABEL_WORDS", "UNLABELLED", "Columns", "columns_of", "heads_values", "is_header", "is_label", "is_phrase",
    "label_row", "looks_like_a_value",
]  # fmt: skip

Columns: TypeAlias = list[tuple[str, ...]]
"""The keys that each column's values stand under."""

UNLABELLED = "unlabelled record"
"""The suspect of a cell that has no label, in a row that is plainly about a person."""

LABEL_WORDS = re.compile(
    r"""
    [^\W\d_]+ (?: [ _-] [^\W\d_]+ )*       # words
    (?: [ _-] (?:\d\d?|(?:19|20)\d\d) )?   # and perhaps a small number or a year
    """,
    re.VERBOSE,
)
"""Matches what is written as a label is, such as `address_line_2`."""

_PLAIN_LABEL = re.compile(r"(?:[^\W\d][\w .#%/()?'-]{0,60})?")
_DIGITS_OF_A_VALUE = re.compile(r"\d{3}|\d[^\W\d_]")
_VALUE_SHAPE = re.compile(
    r"""
      \w@\w | \d{5} | \d\d[./-]\d\d[./-]\d | \d{3}[ -]\d\d  # an email address, a long number or a date
    | ^\W*\d[\d\W]*$ | ^[{\[]\W | \[[A-Z_]+_\w+\]           # a figure, JSON or a mask
    """,
    re.VERBOSE,
)
_PHRASE = re.compile(r"(?i)[:=]\s*\S|[.!]$|-----|\b(?:the|your|my|an?|and|or|is)\s")
_MAX_LABEL_WORDS = 4
_USUAL_LABEL = re.compile(r"(?i)title|description|subject|body|text|content|message|date|summary|comment|notes?")
_VALUES_LABEL = re.compile(r"(?i)\W*(?:values?|details?|information|entry)\W*")
_EMAIL = re.compile(r"[^\s@/?=]+@[\w-]+(?:\.[\w-]+)+")
# Two cells are more often a key and its value.
_FEWEST_CELLS_OF_A_RECORD = 3


def heads_values(label: str) -> bool:
    """Whether a column so headed holds the values of the fields that the column before it names."""
    return bool(_VALUES_LABEL.fullmatch(label))


def is_label(text: str) -> bool:
    """Whether a cell is a word that heads columns, and so is unlikely to be a value."""
    is_known = field_of(text) or is_about(text) or _USUAL_LABEL.fullmatch(text) or heads_values(text)
    return bool(is_known and LABEL_WORDS.fullmatch(text))


def is_phrase(text: str) -> bool:
    """Whether a cell is too long for a label, or has the small words or the punctuation of a sentence."""
    return text.count(" ") >= _MAX_LABEL_WORDS or bool(_PHRASE.search(text))


def looks_like_a_value(text: str) -> bool:
    """Whether a cell holds an email address, a number, a date, JSON or a mask."""
    return bool(_VALUE_SHAPE.search(text))


def is_header(labels: Sequence[str]) -> bool:
    """Whether a row names a personal column, and holds nothing that looks like a value."""
    if not all(_PLAIN_LABEL.fullmatch(label) and not _DIGITS_OF_A_VALUE.search(label) for label in labels):
        return False
    if len(labels) == 2 and field_of(labels[0]) in ("password", "token"):
        return is_label(labels[1])
    return any(is_personal(label) for label in labels)


def columns_of(labels: Sequence[str]) -> Columns:
    """Return the keys of each column of a header. A `name` counts as a person's only in a table about people."""
    about_people = any(is_of_a_person(label) for label in labels)
    return [("person", label) if about_people and field_of(label) == "any_name" else (label,) for label in labels]


def label_row(cells: Sequence[Value | None], columns: Columns) -> None:
    """Give each cell its keys: from the columns, or else from the row's first cell. None stands for a null."""
    filled_cells = [cell for cell in cells if cell]
    if len(columns) == 2 and heads_values(columns[1][-1]):
        columns = []
    if not columns:
        _label_without_header(filled_cells)
        return
    for cell, keys in zip(cells, columns, strict=False):
        if cell:
            cell.keys = keys
    if len(cells) != len(columns):
        personal_labels = tuple(keys[-1] for keys in columns if is_personal(*keys))
        for cell in filled_cells:
            cell.suspects = personal_labels
    elif not any(is_personal(*keys) for keys in columns):
        _label_without_header(filled_cells)


def _label_without_header(cells: Sequence[Value]) -> None:
    """Put a row's cells under its first if that is a personal label, or else try it as a person's record."""
    if len(cells) < 2:
        return
    label = cells[0].text.strip().removeprefix("#").removesuffix(":")
    if _PLAIN_LABEL.fullmatch(label) and not is_sentence(label) and is_personal(label):
        # The table is transposed, or is a list of pairs.
        values = [cell for cell in cells[1:] if not is_label(cell.text.strip()) and not is_sentence(cell.text)]
        if len(values) == len(cells) - 1 and (len(values) == 1 or not is_header([cell.text for cell in cells])):
            for cell in values:
                cell.keys = (label,)
    elif len(cells) >= _FEWEST_CELLS_OF_A_RECORD:
        _label_record(cells)


def _label_record(cells: Sequence[Value]) -> None:
    """Mark the unlabelled cells of a row as suspect if it has an email address, since it is then about a person.

    A capitalised cell that the address repeats is that person's name.
    """
    mailboxes = [cell.text.partition("@")[0].lower() for cell in cells if _EMAIL.fullmatch(cell.text.strip())]
    if not mailboxes:
        return
    for cell in cells:
        if field_of(*cell.keys):
            continue
        cell.suspects = (UNLABELLED,)
        if len(cell.text) > 2 and cell.text.istitle() and cell.text.lower() in mailboxes[0]:
            cell.keys = ("full name",)
