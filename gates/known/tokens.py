"""Cuts a text into runs of letters or digits, as it is written and as it would be if it were read aloud."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from gates.text.normalise import skeleton

__all__ = ["Atom", "is_spoken", "spoken", "written"]

_ATOM = regex.compile(r"(\b0[xX](?=[\da-fA-F]|\Z))|\d+|\p{L}[\p{L}\p{M}]*")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_OTHER_DIGITS = (
    "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "zero un deux trois quatre cinq six sept huit neuf",
    "null eins zwei drei vier funf sechs sieben acht neun",
    "zero uno due tre quattro cinque sei sette otto nove",
    "zero um dois tres quatro cinco seis sete oito nove",
)
_SPELLING = (
    "alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november oscar papa "
    "quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu"
)
_LETTERS = {word: word[0] for word in _SPELLING.split()}
_NUMBERS = {
    "oh": 0,
    **{word: number for words in _OTHER_DIGITS for number, word in enumerate(words.split())},
    **{word: number for number, word in enumerate(_UNITS.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), start=2)},
}
_TIMES = {"double": 2, "triple": 3}
_MARKS = {
    "at", "dot", "point", "period", "dash", "hyphen", "minus", "colon", "slash", "underscore", "space", "and", "then",
}  # fmt: skip
_skeleton = lru_cache(16_384)(skeleton)


class Atom(NamedTuple):
    """`gap` is the widest stretch without a word, not even one for a mark, since the atom before."""

    text: str
    start: int
    end: int
    gap: int


def written(text: str) -> list[Atom]:
    """Without case, accents or the 0x of a hexadecimal number."""
    atoms, before = [], 0
    for found in _ATOM.finditer(text):
        if not found[1]:
            atoms.append(Atom(_skeleton(found[0]), found.start(), found.end(), found.start() - before))
        before = found.end()
    return atoms


def is_spoken(word: str) -> bool:
    """Whether a word can stand for a number, a letter or a mark."""
    return word in _NUMBERS or word in _LETTERS or word in _MARKS or word in _TIMES or word == "hundred"


def spoken(atoms: Sequence[Atom]) -> Iterator[Atom]:
    """With numbers in digits, spelling words as letters, and without the words for marks."""
    place = gap = 0
    while place < len(atoms):
        atom, gap = atoms[place], max(gap, atoms[place].gap)
        digits, length = _number([each.text for each in atoms[place : place + 5]]) if is_spoken(atom.text) else ("", 0)
        place += length or 1
        if atom.text not in _MARKS:
            yield Atom(digits or _LETTERS.get(atom.text, atom.text), atom.start, atoms[place - 1].end, gap)
            gap = 0


def _number(words: Sequence[str]) -> tuple[str, int]:
    """The digits that these words start with, and how many words they take."""
    first, second = (_NUMBERS.get(word) for word in [*words, "", ""][:2])
    if words and words[0] in _TIMES and second is not None:
        return str(second) * _TIMES[words[0]], 2
    if first is None:
        return "", 0
    if 0 < first < 10 and words[1:2] == ["hundred"]:
        skipped = 2 + (words[2:3] == ["and"])
        rest, length = _number(words[skipped:])
        return (str(100 * first + int(rest)), skipped + length) if length else (str(100 * first), 2)
    return (str(first + second), 2) if first >= 20 and second and second < 10 else (str(first), 1)
