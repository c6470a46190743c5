"""Reads the lists that users bring, however their editor or spreadsheet saved them."""

import csv
import io
import itertools
import json
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from protocols.errors import InputError
from protocols.files.text import read_text
from protocols.words import fold, words_of

__all__ = ["read_word_list"]

_MAX_LIST_BYTES = 2_000_000
_MAX_ENTRY_CHARACTERS = 80
# An entry may well be a phrase of two words, so only a longer line is suspected of being a title.
_LEAST_WORDS_OF_A_TITLE = 3
_BULLET_OR_NUMBER = re.compile(r"^(\d+[.)]|[-*•]) ")
_SKIPPED_LINE_STARTS = ("#", "```", "sep=")
_SEPARATORS = "\t;,|"
_HEADERS = {
    "password", "passwords", "word", "words", "vocabulary", "word list", "wordlist", "password list",
    "banned", "banned words",
}  # fmt: skip


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Cell(NamedTuple):
    line: int
    text: str


def read_word_list(path: Path) -> tuple[str, ...]:
    """Return a list's entries in lower case and in order, each once.

    The file has one entry to a line, or all on one line, or is a JSON list, or a table with a header such as `words`.
    """
    entries: dict[str, str] = {}
    for line, cell in _entry_cells(path, _read_rows(path)):
        entry = _BULLET_OR_NUMBER.sub("", cell).lower()
        if len(entry) > _MAX_ENTRY_CHARACTERS:
            raise InputError(
                f"{path}, line {line}: over {_MAX_ENTRY_CHARACTERS} characters. Put one entry on each line."
            )
        if words_of(entry):
            entries.setdefault(fold(entry), entry)
        elif not entry.isascii():  # What is left is empty, or a rule such as -----.
            raise InputError(f"{path}, line {line}: {entry!r} has no letter or digit. Use words.")
    if not entries:
        raise InputError(f"{path} holds no words. Put one word on each line.")
    return tuple(entries.values())


def _read_rows(path: Path) -> list[_Row]:
    """Read a file as rows of cells. A JSON list of strings is one row."""
    text = unicodedata.normalize("NFC", read_text(path, _MAX_LIST_BYTES))
    if any(unicodedata.category(character) == "Cc" for character in set(text) - set("\t\n\r\f")):
        raise InputError(f"{path} is not plain text. Save it as text or CSV, in UTF-8.")
    with suppress(ValueError, RecursionError):
        content = json.loads(text)
        if isinstance(content, list) and all(isinstance(entry, str) for entry in content):
            return [_Row(1, [" ".join(entry.split()) for entry in content])]
    return _delimited_rows(path, text)


def _delimited_rows(path: Path, text: str) -> list[_Row]:
    """Split a text at the separator that most lines have. Comments, code fences and a `sep=` line are skipped."""
    lines = []
    line_numbers = []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.lstrip().lower().startswith(_SKIPPED_LINE_STARTS):
            lines.append(line.rstrip(" \n") + "\n")
            line_numbers.append(number)
    separator = max(_SEPARATORS, key=lambda candidate: sum(candidate in line for line in lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    lines_read = 0
    try:
        for cells in reader:
            rows.append(_Row(line_numbers[lines_read], [" ".join(cell.split()) for cell in cells]))
            lines_read = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line_numbers[lines_read]}: {error}. Check its quotation marks.") from error
    return rows


def _entry_cells(path: Path, rows: list[_Row]) -> list[_Cell]:
    """Pick the cells that hold entries: the column under a header if there is one, or else all that are no title."""
    filled = [row for row in rows if any(row.cells)]
    is_all_on_one_line = len(filled) == 1 and sum(map(bool, filled[0].cells)) > 1
    top = list(itertools.takewhile(_may_be_title, filled))
    body = filled[len(top) :]
    if is_all_on_one_line or not body:
        return _all_cells(path, filled)
    is_set_apart = bool(top) and _is_set_apart(top[-1], rows)
    is_long = any(len(words_of(" ".join(row.cells))) >= _LEAST_WORDS_OF_A_TITLE for row in top)
    top_is_title = is_long or (is_set_apart and len(top) == 1)
    if top and not top_is_title:
        return _all_cells(path, filled)
    for column, cell in enumerate(body[0].cells):
        if " ".join(words_of(cell)) in _HEADERS:
            return [_Cell(row.line, row.cells[column]) for row in body[1:] if column < len(row.cells)]
    # Phrases further down show that those at the top are entries too.
    if not top or any(map(_may_be_title, body)):
        return _all_cells(path, filled)
    if not is_set_apart:
        raise InputError(
            f"{path}, line {top[0].line}: {max(top[0].cells, key=len)!r} may be a title or an entry. "
            "Start the line with # if it is a title, or add a first line `words` if it is an entry."
        )
    return _all_cells(path, body)


def _may_be_title(row: _Row) -> bool:
    """Whether a row has one cell, which holds several words or ends in a colon."""
    texts = [_BULLET_OR_NUMBER.sub("", cell) for cell in row.cells if cell]
    return len(texts) == 1 and (" " in texts[0] or texts[0].endswith(":"))


def _is_set_apart(row: _Row, rows: list[_Row]) -> bool:
    """Whether a row ends in a colon, or an empty row follows it."""
    next_row = rows[rows.index(row) + 1]
    return "".join(row.cells).endswith(":") or not any(next_row.cells)


def _all_cells(path: Path, rows: list[_Row]) -> list[_Cell]:
    """Take all cells of a list that runs down or across, less any column of row numbers or counts beside the words."""
    word_columns = set()
    for row in rows:
        word_columns |= {column for column, cell in enumerate(row.cells) if any(map(str.isalpha, cell))}
    runs_down = len(rows) > 1 and bool(word_columns)
    if runs_down and len(word_columns) > 1:
        raise InputError(f"{path} has several columns of words. Put the header `words` above the one to use.")
    cells = []
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell and (column in word_columns or not runs_down):
                cells.append(_Cell(row.line, cell))
    return cells
