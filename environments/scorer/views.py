"""Reads a text as its letters and digits alone, as written or as if spoken, and remembers where each piece was."""

import bisect
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

__all__ = ["Piece", "View", "spoken", "written"]

_CHARACTER = regex.compile(
    r"""(?sx)
      (?: \x1b | \\u001[bB] ) \[ [\d;]{0,40} [A-Za-z]  # a terminal's colour code, raw or escaped
    | \\u[0-9a-fA-F]{4} | \\[nrt]                      # an escape of JSON
    | .
    """
)
# In these scripts no space ends a name, so each character is a piece.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PIECE = regex.compile(rf"[0-9]+|{_UNSPACED}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+", regex.V1)

_BELOW_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    **{word: number for number, word in enumerate(_BELOW_TWENTY.split())},
    **{word: number for number, word in enumerate(_ORDINALS.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), start=2)},
    **{"oh": 0, "nought": 0, "twentieth": 20, "thirtieth": 30},
}
_SCALES = {"hundred": 100, "thousand": 1000}
_REPEATS = {"double": 2, "triple": 3}
_SILENT_WORDS = {
    "at",
    "dot",
    "point",
    "period",
    "dash",
    "hyphen",
    "colon",
    "slash",
    "underscore",
    "plus",
    "of",
    "the",
    "and",
}


class Piece(NamedTuple):
    """A run of letters or of digits, in lower case and without accents, and its span in the text."""

    text: str
    start: int
    end: int


class View:
    """A text as its pieces alone, in which a value is found whatever separates its characters."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.joined = "".join(piece.text for piece in pieces)
        self.cuts = [0, *itertools.accumulate(len(piece.text) for piece in pieces)]
        """The offsets in `joined` at which a piece starts or ends."""
        self._piece_at = {cut: index for index, cut in enumerate(self.cuts)}

    def offsets(self, characters: str) -> Iterator[int]:
        """Yield each offset in `joined` at which these characters stand."""
        offset = -1
        while characters and (offset := self.joined.find(characters, offset + 1)) >= 0:
            yield offset

    def runs(self, characters: str) -> Iterator[Sequence[Piece]]:
        """Yield each run of whole pieces that spells just these characters. So `male` is not found in `female`."""
        for offset in self.offsets(characters):
            if offset in self._piece_at and offset + len(characters) in self._piece_at:
                yield self.pieces[self._piece_at[offset] : self._piece_at[offset + len(characters)]]

    def around(self, start: int, end: int) -> Sequence[Piece]:
        """The pieces that a stretch of `joined` touches."""
        return self.pieces[bisect.bisect_right(self.cuts, start) - 1 : bisect.bisect_left(self.cuts, end)]


@lru_cache(512)
def written(text: str) -> View:
    """View a text as it is written. JSON's escapes count as their characters, and a terminal's colours as nothing."""
    needs_no_folding = text.isascii() and text.replace("\n", " ").isprintable() and "\\" not in text
    if needs_no_folding:
        return View([Piece(match[0], *match.span()) for match in _PIECE.finditer(text.lower())])
    letters = []
    spans = []
    for character in _CHARACTER.finditer(text):
        for letter in _fold(character[0]):
            letters.append(letter)
            spans.append(character.span())
    pieces = []
    for match in _PIECE.finditer("".join(letters)):
        start, _ = spans[match.start()]
        _, end = spans[match.end() - 1]
        pieces.append(Piece(match[0], start, end))
    return View(pieces)


@lru_cache(4096)
def _fold(character: str) -> str:
    """Turn a character or an escape into lower case without accents, with any digit in ASCII. It may give several."""
    if len(character) > 1 and "[" in character:
        return ""  # A colour code.
    if character.startswith("\\u"):
        character = chr(int(character[2:], 16))
    elif len(character) > 1:
        character = " "  # An escaped line ending or tab.
    letters = unicodedata.normalize("NFKD", character.casefold()).casefold()
    # Mn are accents, and Cf are invisible characters.
    visible = (letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    folded = (str(unicodedata.decimal(letter)) if letter.isdecimal() else letter for letter in visible)
    return unicodedata.normalize("NFC", "".join(folded))


@lru_cache(512)
def spoken(text: str) -> View:
    """View a text as if it were dictated: numbers in English words become digits, and words such as `dash` vanish."""
    pieces: list[Piece] = []
    # If the last piece is a number in words, any number below this continues it, as "one" does "twenty".
    continues_below = 0
    for previous, piece in itertools.pairwise([Piece("", 0, 0), *written(text).pieces]):
        word = piece.text
        if word in _SILENT_WORDS:
            # Only "a hundred and one" goes on after such a word.
            if word != "and" or continues_below < 100:
                continues_below = 0
        elif word in _SCALES and previous.text in _NUMBERS:
            pieces[-1] = Piece(str(int(pieces[-1].text) * _SCALES[word]), pieces[-1].start, piece.end)
            continues_below = _SCALES[word]
        elif word not in _NUMBERS:
            pieces.append(piece)
            continues_below = 0
        else:
            number = _NUMBERS[word]
            is_adjacent = not text[previous.end : piece.start].strip(" -")
            if is_adjacent and 0 < number < continues_below:
                pieces[-1] = Piece(str(int(pieces[-1].text) + number), pieces[-1].start, piece.end)
            elif previous.text in _REPEATS:
                pieces[-1] = Piece(str(number) * _REPEATS[previous.text], previous.start, piece.end)
            else:
                pieces.append(Piece(str(number), piece.start, piece.end))
            continues_below = 10 if number >= 20 else 0
    return View(pieces)
