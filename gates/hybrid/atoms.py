"""Cuts a text into runs of letters or digits, as it is written and as it would be if it were read aloud."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from gates.plain import skeleton

__all__ = ["Atom", "is_spoken", "spoken", "written"]

_ATOM = regex.compile(r"\d+|\p{L}[\p{L}\p{M}]*")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    "oh": 0,
    **{word: number for number, word in enumerate(_UNITS.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), start=2)},
}
_TIMES = {"double": 2, "triple": 3}
_MARKS = {
    "at",
    "dot",
    "point",
    "period",
    "dash",
    "hyphen",
    "minus",
    "colon",
    "slash",
    "underscore",
    "space",
    "and",
    "then",
}
_skeleton = lru_cache(16_384)(skeleton)


class Atom(NamedTuple):
    """`before` is where whatever came before it ended, a word for a mark included."""

    text: str
    start: int
    end: int
    before: int


def written(text: str) -> list[Atom]:
    """Without case or accents."""
    atoms, before = [], 0
    for found in _ATOM.finditer(text):
        atoms.append(Atom(_skeleton(found[0]), found.start(), found.end(), before))
        before = found.end()
    return atoms


def is_spoken(word: str) -> bool:
    """Whether a word can stand for a number or a mark."""
    return word in _NUMBERS or word in _MARKS or word in _TIMES or word == "hundred"


def spoken(atoms: Sequence[Atom]) -> Iterator[Atom]:
    """With numbers in digits, and without the words for marks."""
    place = 0
    while place < len(atoms):
        digits, length = (
            _number([atom.text for atom in atoms[place : place + 5]]) if is_spoken(atoms[place].text) else ("", 0)
        )
        if length:
            yield atoms[place]._replace(text=digits, end=atoms[place + length - 1].end)
        elif atoms[place].text not in _MARKS:
            yield atoms[place]
        place += length or 1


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
