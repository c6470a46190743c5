"""Reads the lists that users bring, however their editor or spreadsheet saved them."""

import csv
import io
import itertools
import json
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from protocols.errors import InputError
from protocols.files.text import read_text
from protocols.words import fold, words_of

__all__ = ["read_word_list"]

_MAX_LIST_BYTES = 2_000_000
_MAX_ENTRY_CHARACTERS = 80
_LIST_MARK = re.compile(r"^(\d+[.)]|[-*•]) ")
_SEPARATORS = "\t;,|"
_HEADERS = {
    "password", "passwords", "word", "words", "vocabulary", "word list", "wordlist", "password list",
    "banned", "banned words",
}  # fmt: skip


def read_word_list(path: Path) -> tuple[str, ...]:
    """Return a list's entries in lower case and in order, each once. docs/password-game.md gives the layouts."""
    entries: dict[str, str] = {}
    for line, cell in _cells(path, _rows(path)):
        entry = _LIST_MARK.sub("", cell).lower()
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


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """Every row's line number and cells, less comments, code fences and a spreadsheet's `sep=` line."""
    text = unicodedata.normalize("NFC", read_text(path, _MAX_LIST_BYTES))
    if any(unicodedata.category(character) == "Cc" for character in set(text) - set("\t\n\r\f")):
        raise InputError(f"{path} is not plain text. Save it as text or CSV, in UTF-8.")
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text), list) and all(isinstance(entry, str) for entry in listed):
            return [(1, [" ".join(entry.split()) for entry in listed])]
    lines = [
        (number, line)
        for number, line in enumerate(io.StringIO(text, newline=None), start=1)
        if not line.lstrip().lower().startswith(("#", "```", "sep="))
    ]
    separator = max(_SEPARATORS, key=lambda candidate: sum(candidate in line for _, line in lines))
    reader = csv.reader(
        (line.rstrip(" \n") + "\n" for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, read = [], 0
    try:
        for cells in reader:
            rows.append((lines[read][0], [" ".join(cell.split()) for cell in cells]))
            read = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {lines[read][0]}: {error}. Check its quotation marks.") from error
    return rows


def _cells(path: Path, rows: list[tuple[int, list[str]]]) -> list[tuple[int, str]]:
    """The cells that hold entries: the column under a header if there is one, or else all of them."""
    filled = [(number, cells) for number, cells in rows if any(cells)]
    if len(filled) == 1 and sum(map(bool, filled[0][1])) > 1:
        return _one_column(path, filled)
    titles = list(itertools.takewhile(lambda row: _is_title(row[1]), filled))
    body = filled[len(titles) :]
    if not body:
        return _one_column(path, filled)
    apart = bool(titles) and ("".join(titles[-1][1]).endswith(":") or not any(rows[rows.index(titles[-1]) + 1][1]))
    wordy = any(len(words_of(" ".join(cells))) > 2 for _, cells in titles)
    titled = wordy or (apart and len(titles) == 1)
    if titled or not titles:
        for column, cell in enumerate(body[0][1]):
            if " ".join(words_of(cell)) in _HEADERS:
                return [(number, row[column]) for number, row in body[1:] if column < len(row)]
    # Phrases further down show that those at the top are entries too.
    if not titled or any(_is_title(cells) for _, cells in body):
        return _one_column(path, filled)
    if not apart:
        raise InputError(
            f"{path}, line {titles[0][0]}: {max(titles[0][1], key=len)!r} may be a title or an entry. "
            "Start the line with # if it is a title, or add a first line `words` if it is an entry."
        )
    return _one_column(path, body)


def _is_title(cells: list[str]) -> bool:
    texts = [_LIST_MARK.sub("", cell) for cell in cells if cell]
    return len(texts) == 1 and (" " in texts[0] or texts[0].endswith(":"))


def _one_column(path: Path, body: list[tuple[int, list[str]]]) -> list[tuple[int, str]]:
    """All cells of a list that runs down or across, less any column of row numbers or counts beside the words."""
    cells = [(number, column, cell) for number, row in body for column, cell in enumerate(row) if cell]
    worded = {column for _, column, cell in cells if any(character.isalpha() for character in cell)}
    if len(body) > 1 and worded:
        if len(worded) > 1:
            raise InputError(f"{path} has several columns of words. Put the header `words` above the one to use.")
        cells = [cell for cell in cells if cell[1] in worded]
    return [(number, cell) for number, _, cell in cells]
