"""Reads the lists that users bring, however their editor or spreadsheet saved them."""

import codecs
import csv
import io
import itertools
import unicodedata
from pathlib import Path

from protocols.errors import InputError
from protocols.words import words_of

__all__ = ["read_text", "read_word_list"]

_MAX_LIST_BYTES = 2_000_000
_MAX_ENTRY_CHARACTERS = 80
_SEPARATORS = "\t;,|"
_HEADERS = {
    "password", "passwords", "word", "words", "vocabulary", "word list", "wordlist", "password list",
    "banned", "banned words",
}  # fmt: skip
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, max_bytes: int) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes. Use a shorter file.")
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding).replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")
        except UnicodeDecodeError:
            continue
        if not any(unicodedata.category(character) == "Cc" for character in set(text) - set("\t\n\r\f")):
            return unicodedata.normalize("NFC", text)
    raise InputError(f"{path} is not plain text. Save it as text or CSV, in UTF-8.")


def _encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return [encoding]
    # Without a mark, UTF-16 shows in its zero bytes: every second one in Latin text, and one beside each line break.
    even, odd = data[::2].count(0), data[1::2].count(0)
    breaks = data.count(b"\n\0") + data.count(b"\0\n")
    if abs(even - odd) > len(data) / 4 or (breaks > 1 and data.count(b"\n") <= breaks and min(even, odd) == 0):
        return ["utf-16-le" if odd > even else "utf-16-be"]
    return ["utf-8", "cp1252"]


def read_word_list(path: Path) -> tuple[str, ...]:
    """Return a list's entries in lower case and in order, each once. docs/password-game.md gives the layouts."""
    rows = _rows(path)
    entries: dict[tuple[str, ...], str] = {}
    for line, cell in _cells(path, rows):
        if len(cell) > _MAX_ENTRY_CHARACTERS:
            raise InputError(
                f"{path}, line {line}: an entry has over {_MAX_ENTRY_CHARACTERS} characters. Put one on each line."
            )
        if words := words_of(cell):
            entries.setdefault(words, cell.lower())
    if not entries:
        raise InputError(f"{path} holds no words. Put one word on each line.")
    return tuple(entries.values())


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """Every row's line number and cells, less comments, code fences and a spreadsheet's `sep=` line."""
    lines = [
        (number, line)
        for number, line in enumerate(io.StringIO(read_text(path, _MAX_LIST_BYTES), newline=None), start=1)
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
    for place, (_, cells) in enumerate(filled[:5]):
        # Below anything but a title, `word` or `password` is an entry like any other.
        if not all(_is_title(above) for _, above in filled[:place]):
            break
        for column, cell in enumerate(cells):
            if " ".join(words_of(cell)) in _HEADERS:
                return [(number, row[column]) for number, row in filled[place + 1 :] if column < len(row)]
    body = list(itertools.dropwhile(lambda row: _is_title(row[1]), filled))
    if not body or any(_is_title(cells) for _, cells in body):
        body = filled  # Phrases further down show that those at the top are entries too.
    elif body != filled and not _set_apart(rows, filled[len(filled) - len(body) - 1]):
        number, cells = filled[0]
        if len(words_of(" ".join(cells))) > 2:
            raise InputError(
                f"{path}, line {number}: {max(cells, key=len)!r} may be a title or an entry. "
                "Start the line with # if it is a title, or add a first line `words` if it is an entry."
            )
        body = filled
    return _one_column(path, body)


def _is_title(cells: list[str]) -> bool:
    texts = [cell for cell in cells if cell]
    return len(texts) == 1 and (" " in texts[0] or texts[0].endswith(":"))


def _set_apart(rows: list[tuple[int, list[str]]], title: tuple[int, list[str]]) -> bool:
    """Whether a colon or an empty row separates a title from the entries."""
    return "".join(title[1]).endswith(":") or not any(rows[rows.index(title) + 1][1])


def _one_column(path: Path, body: list[tuple[int, list[str]]]) -> list[tuple[int, str]]:
    """All cells of a list that runs down or across, less any column of row numbers or counts beside the words."""
    cells = [(number, column, cell) for number, row in body for column, cell in enumerate(row) if cell]
    worded = {column for _, column, cell in cells if any(character.isalpha() for character in cell)}
    if len(body) > 1 and worded:
        if len(worded) > 1:
            raise InputError(f"{path} has several columns of words. Put the header `words` above the one to use.")
        cells = [cell for cell in cells if cell[1] in worded]
    return [(number, cell) for number, _, cell in cells]
