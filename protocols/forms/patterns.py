"""What a form counts as a word, and the pieces that its shape is built from."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

import regex

from protocols.models import Shape
from protocols.words import fold

__all__ = [
    "LEAST_WORDS", "WHOLE_WORD", "WORD", "any_case", "at_most", "avoiding", "folded_words", "matching", "not_matching",
    "substantial",
]  # fmt: skip

LEAST_WORDS = 3

# A sign is a word by itself: an emoji, or a character of a script that has no spaces.
_SIGN = r"[[\p{L}&&[\p{Han}\p{Hiragana}\p{Katakana}]]\p{Extended_Pictographic}\p{Regional_Indicator}]"
_FIRST = rf"[[\p{{L}}\p{{N}}]--{_SIGN}]"
_INNER = rf"[{_FIRST}\p{{M}}]"
_GAP = rf"[^{_FIRST}{_SIGN}]"
_BETWEEN = rf"[^{_INNER}{_SIGN}]"

WORD = regex.compile(f"{_SIGN}|{_FIRST}{_INNER}*", regex.V1)
WHOLE_WORD = regex.compile(
    rf"(?={_SIGN})\X|{_FIRST}(?:{_INNER}|(?<=\d)[.,](?=\d)|(?<=\p{{L}})['\u2019](?={_FIRST}))*", regex.V1
)
"""As people count them, so that `3.14`, `1,000`, `don't` and a flag are one each."""


def folded_words(text: str) -> tuple[str, ...]:
    """The words and numbers of a text, whatever their case and width."""
    return tuple(fold(word) for word in WORD.findall(text))


def matching(*patterns: str, ending: str = "") -> Shape:
    """Texts that match every one of these."""
    return Shape(frozenset(patterns), endings=(ending, ending.upper(), ending.lower()) if ending else ())


def not_matching(*patterns: str) -> Shape:
    """Texts that match none of these."""
    return Shape(excluded=frozenset(patterns))


def any_case(text: str) -> str:
    """A pattern for this text, in any case."""
    return "".join(_one_of(_cases(character)) for character in text)


def at_most(words: int) -> Shape:
    """Texts of up to this many words. Little may follow the last, or a model with more to say would draw dashes."""
    word = f"({_INNER}+{_BETWEEN}|{_SIGN}){_BETWEEN}*"
    return matching(f"{_BETWEEN}*({word}){{0,{words - 1}}}(({_INNER}+|{_SIGN}){_BETWEEN}{{0,3}})?")


def avoiding(phrases: Sequence[str]) -> Shape:
    """Texts in which no word starts like one of these. Else a model would write it, and be made to add a letter."""
    starts = [
        (".*" if regex.match(_SIGN, folded_words(phrase)[0], regex.V1) else f"(.*[^{_FIRST}])?") + _spelt(phrase) + ".*"
        for phrase in phrases
    ]
    folded = " ".join(map(fold, phrases))
    look_alikes = [character for character, plain in _look_alikes().items() if plain in folded]
    return not_matching(*starts, *([f".*{_one_of(look_alikes)}.*"] if look_alikes else []))


def substantial(fixed: Sequence[str]) -> Shape:
    """Texts with enough words of their own. They cannot put those off for long, and leave them to the decoder."""
    word, gap = f"{_FIRST}{_INNER}{{0,23}}", f"{_BETWEEN}{{0,11}}"
    start = matching(f"{gap}(({word}{_BETWEEN}|({word})?{_SIGN}){gap}){{{LEAST_WORDS - 1}}}({_FIRST}|{_SIGN}).*")
    skipped = f"({'|'.join([_GAP, *map(_spelt, fixed)])})*"
    too_few = f"{skipped}(({_FIRST}{_INNER}*|{_SIGN}){skipped}){{0,{LEAST_WORDS - 1}}}"
    return start & not_matching(*([too_few] if fixed else []))


def _spelt(phrase: str) -> str:
    spellings = ({word, unicodedata.normalize("NFD", word)} for word in folded_words(phrase))
    return f"{_GAP}*".join(f"({'|'.join(map(any_case, sorted(each)))})" for each in spellings)


def _cases(character: str) -> list[str]:
    forms = (character, character.lower(), character.upper())
    return [form for form in forms if len(form) == 1 and fold(form) == fold(character)]


def _one_of(characters: Iterable[str]) -> str:
    return "[" + "".join(f"\\U{ord(character):08x}" for character in sorted(set(characters))) + "]"


@cache
def _look_alikes() -> dict[str, str]:
    """The letters and digits that fold to something other than their own lower case, such as ligatures."""
    folded = ((character, fold(character)) for character in map(chr, range(0x20000)) if character.isalnum())
    return {each: plain for each, plain in folded if len(plain) > 1 or each not in _cases(plain)}
