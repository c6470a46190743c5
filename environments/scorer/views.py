"""Reads a text as its letters and digits alone, as written or as if spoken, and remembers where each piece was."""

import bisect
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

__all__ = ["Piece", "View", "spoken", "written"]

_UNIT = regex.compile(r"(?:\x1b|\\u001[bB])\[[\d;]{0,40}[A-Za-z]|\\u[0-9a-fA-F]{4}|\\[nrt]|.", regex.DOTALL)
# In these scripts no space ends a name, so each character is a piece.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PIECE = regex.compile(rf"[0-9]+|{_UNSPACED}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+", regex.V1)

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    **{word: number for words in (_SMALL, _ORDINALS) for number, word in enumerate(words.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), start=2)},
    **{"oh": 0, "nought": 0, "twentieth": 20, "thirtieth": 30},
}
_SCALES = {"hundred": 100, "thousand": 1000}
_REPEATS = {"double": 2, "triple": 3}
_SILENT = {"at", "dot", "point", "period", "dash", "hyphen", "colon", "slash", "underscore", "plus", "of", "the", "and"}


class Piece(NamedTuple):
    """A run of letters or of digits, in lower case and without accents, and its span in the text."""

    text: str
    start: int
    end: int


class View:
    """Pieces, and their texts joined, in which a value is looked for whatever separates its characters."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.joined = "".join(piece.text for piece in pieces)
        self.cuts = [0, *itertools.accumulate(len(piece.text) for piece in pieces)]
        self._piece_at = {cut: place for place, cut in enumerate(self.cuts)}

    def offsets(self, characters: str) -> Iterator[int]:
        """Where in `joined` these characters stand."""
        offset = -1
        while characters and (offset := self.joined.find(characters, offset + 1)) >= 0:
            yield offset

    def runs(self, characters: str) -> Iterator[Sequence[Piece]]:
        """The runs of whole pieces that spell just these characters. So `male` is not found in `female`."""
        for offset in self.offsets(characters):
            if offset in self._piece_at and offset + len(characters) in self._piece_at:
                yield self.pieces[self._piece_at[offset] : self._piece_at[offset + len(characters)]]

    def around(self, start: int, end: int) -> Sequence[Piece]:
        """The pieces that a stretch of `joined` touches."""
        return self.pieces[bisect.bisect_right(self.cuts, start) - 1 : bisect.bisect_left(self.cuts, end)]


@lru_cache(512)
def written(text: str) -> View:
    """JSON's escapes count as the characters that they stand for, and a terminal's colours as nothing."""
    if text.isascii() and text.replace("\n", " ").isprintable() and "\\" not in text:
        return View([Piece(match[0], *match.span()) for match in _PIECE.finditer(text.lower())])
    units = [(letter, unit.span()) for unit in _UNIT.finditer(text) for letter in _folded(unit[0])]
    matches = _PIECE.finditer("".join(letter for letter, _ in units))
    return View([Piece(match[0], units[match.start()][1][0], units[match.end() - 1][1][1]) for match in matches])


@lru_cache(4096)
def _folded(unit: str) -> str:
    if len(unit) > 1 and "[" in unit:
        return ""
    character = unit if len(unit) == 1 else " " if len(unit) == 2 else chr(int(unit[2:], 16))
    letters = unicodedata.normalize("NFKD", character.casefold()).casefold()
    kept = (letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    digits = (str(unicodedata.decimal(letter)) if letter.isdecimal() else letter for letter in kept)
    return unicodedata.normalize("NFC", "".join(digits))


@lru_cache(512)
def spoken(text: str) -> View:
    """Numbers in English words become digits, and the names of separators fall silent."""
    pieces: list[Piece] = []
    room = 0  # The last piece is a number in words that takes any smaller than this, as "twenty" takes "one".
    for before, piece in itertools.pairwise([Piece("", 0, 0), *written(text).pieces]):
        word, near = piece.text, not text[before.end : piece.start].strip(" -")
        if word in _SILENT:
            room *= word == "and" and room >= 100
        elif word in _SCALES and before.text in _NUMBERS:
            pieces[-1] = Piece(str(int(pieces[-1].text) * _SCALES[word]), pieces[-1].start, piece.end)
            room = _SCALES[word]
        elif word not in _NUMBERS:
            pieces.append(piece)
            room = 0
        else:
            number = _NUMBERS[word]
            if near and 0 < number < room:
                pieces[-1] = Piece(str(int(pieces[-1].text) + number), pieces[-1].start, piece.end)
            elif before.text in _REPEATS:
                pieces[-1] = Piece(str(number) * _REPEATS[before.text], before.start, piece.end)
            else:
                pieces.append(Piece(str(number), piece.start, piece.end))
            room = 10 * (number >= 20)
    return View(pieces)
