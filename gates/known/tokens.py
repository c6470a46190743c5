"""Cuts a text into atoms, which are runs of letters or of digits, as it is written and as it is read aloud."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from gates.text.normalise import skeleton

__all__ = ["Atom", "is_spoken", "spoken_atoms", "written_atoms"]

_ATOM = regex.compile(r"(?P<hex_prefix>\b0[xX](?=[\da-fA-F]|\Z))|\d+|\p{L}[\p{L}\p{M}]*")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# Spanish, French, German, Italian and Portuguese, without accents.
_OTHER_DIGITS = (
    "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "zero un deux trois quatre cinq six sept huit neuf",
    "null eins zwei drei vier funf sechs sieben acht neun",
    "zero uno due tre quattro cinque sei sette otto nove",
    "zero um dois tres quatro cinco seis sete oito nove",
)
_SPELLING_ALPHABET = (
    "alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november oscar papa "
    "quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu"
)
_LETTERS = {word: word[0] for word in _SPELLING_ALPHABET.split()}
# As in "two hundred and forty five".
_LONGEST_NUMBER = 5
_REPEATS = {"double": 2, "triple": 3}
# Words that only separate the pieces of a value that is read aloud.
_MARKS = {
    "at", "dot", "point", "period", "dash", "hyphen", "minus", "colon", "slash", "underscore", "space", "and", "then",
}  # fmt: skip
_skeleton = lru_cache(16_384)(skeleton)


def _numbers_by_word() -> dict[str, int]:
    numbers = {"oh": 0}
    for words in (*_OTHER_DIGITS, _UNITS):
        for number, word in enumerate(words.split()):
            numbers[word] = number
    for tens, word in enumerate(_TENS.split(), start=2):
        numbers[word] = 10 * tens
    return numbers


_NUMBERS = _numbers_by_word()


class Atom(NamedTuple):
    """A run of letters or of digits, without case or accents, and where it is written."""

    text: str
    start: int
    end: int
    gap: int
    """How far it is from the atom before. If words such as "dash" were dropped between them, it is the widest space."""


def written_atoms(text: str) -> list[Atom]:
    """Return the atoms of a text as it is written, leaving out the 0x of a hexadecimal number."""
    atoms = []
    previous_end = 0
    for match in _ATOM.finditer(text):
        if not match["hex_prefix"]:
            atoms.append(Atom(_skeleton(match[0]), match.start(), match.end(), match.start() - previous_end))
        previous_end = match.end()
    return atoms


def is_spoken(word: str) -> bool:
    """Whether a word can stand for a number, a letter or a mark."""
    return word in _NUMBERS or word in _LETTERS or word in _MARKS or word in _REPEATS or word == "hundred"


def spoken_atoms(atoms: Sequence[Atom]) -> Iterator[Atom]:
    """Yield what atoms mean if they spell something out: "forty two dash bravo" gives `42` and `b`."""
    index = 0
    gap = 0
    while index < len(atoms):
        atom = atoms[index]
        gap = max(gap, atom.gap)
        text = _LETTERS.get(atom.text, atom.text)
        word_count = 1
        if is_spoken(atom.text):
            words = [following.text for following in atoms[index : index + _LONGEST_NUMBER]]
            if number := _leading_number(words):
                text, word_count = number
        index += word_count
        if atom.text not in _MARKS:
            yield Atom(text, atom.start, atoms[index - 1].end, gap)
            gap = 0


def _leading_number(words: Sequence[str]) -> tuple[str, int] | None:
    """Return the digits of the number that these words start with, and how many words it takes."""
    if not words:
        return None
    first = _NUMBERS.get(words[0])
    second = _NUMBERS.get(words[1]) if len(words) > 1 else None
    if words[0] in _REPEATS and second is not None:
        return str(second) * _REPEATS[words[0]], 2
    if first is None:
        return None
    if 0 < first < 10 and words[1:2] == ["hundred"]:
        rest_start = 3 if words[2:3] == ["and"] else 2
        rest = _leading_number(words[rest_start:])
        if not rest:
            return str(100 * first), 2
        rest_digits, rest_count = rest
        return str(100 * first + int(rest_digits)), rest_start + rest_count
    if first >= 20 and second and second < 10:
        return str(first + second), 2
    return str(first), 1
