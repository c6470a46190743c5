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
"""A text with fewer words than this is trivial: it could meet almost any form without reasoning at all."""

# A sign is a word by itself: an emoji, or a character of a script that has no spaces.
_SIGN = r"[[\p{L}&&[\p{Han}\p{Hiragana}\p{Katakana}]]\p{Extended_Pictographic}\p{Regional_Indicator}]"
_WORD_START = rf"[[\p{{L}}\p{{N}}]--{_SIGN}]"
_WORD_PART = rf"[{_WORD_START}\p{{M}}]"
_NO_WORD_START = rf"[^{_WORD_START}{_SIGN}]"
_NO_WORD_PART = rf"[^{_WORD_PART}{_SIGN}]"

WORD = regex.compile(f"{_SIGN}|{_WORD_START}{_WORD_PART}*", regex.V1)
WHOLE_WORD = regex.compile(
    rf"(?={_SIGN})\X"  # a sign, with all that is drawn as one picture with it
    rf"|{_WORD_START}(?:{_WORD_PART}"  # or letters and digits,
    r"|(?<=\d)[.,](?=\d)"  # with any point or comma between digits,
    rf"|(?<=\p{{L}})['\u2019](?={_WORD_START}))*",  # and any apostrophe inside
    regex.V1,
)
"""Matches words as people count them, so that `3.14`, `1,000`, `don't` and a flag are one each."""


def folded_words(text: str) -> tuple[str, ...]:
    """The words and numbers of a text, whatever their case and width."""
    return tuple(fold(word) for word in WORD.findall(text))


def matching(*patterns: str, ending: str = "") -> Shape:
    """The shape of texts that match all these patterns. A decoder may add the `ending`, in any case, to finish one."""
    endings = (ending, ending.upper(), ending.lower()) if ending else ()
    return Shape(frozenset(patterns), endings=endings)


def not_matching(*patterns: str) -> Shape:
    """The shape of texts that match none of these patterns."""
    return Shape(excluded=frozenset(patterns))


def any_case(text: str) -> str:
    """A pattern for this text, in any case."""
    return "".join(_one_of(_cases(character)) for character in text)


def at_most(words: int) -> Shape:
    """The shape of texts of up to this many words.

    Only three characters may follow the last word, or a model with more to say would go on drawing dashes.
    """
    word = f"({_WORD_PART}+{_NO_WORD_PART}|{_SIGN}){_NO_WORD_PART}*"
    last_word = f"({_WORD_PART}+|{_SIGN}){_NO_WORD_PART}{{0,3}}"
    return matching(f"{_NO_WORD_PART}*({word}){{0,{words - 1}}}({last_word})?")


def avoiding(phrases: Sequence[str]) -> Shape:
    """The shape of texts in which no word starts like one of these phrases.

    If only the whole word were banned, a model would write it, and then be made to add a letter.
    """
    patterns = []
    for phrase in phrases:
        starts_with_sign = regex.match(_SIGN, folded_words(phrase)[0], regex.V1)
        before = ".*" if starts_with_sign else f"(.*[^{_WORD_START}])?"
        patterns.append(f"{before}{_phrase_pattern(phrase)}.*")
    folded = " ".join(map(fold, phrases))
    look_alikes = [character for character, plain in _look_alikes().items() if plain in folded]
    if look_alikes:
        patterns.append(f".*{_one_of(look_alikes)}.*")
    return not_matching(*patterns)


def substantial(fixed: Sequence[str]) -> Shape:
    """The shape of texts that have at least LEAST_WORDS words besides the `fixed` phrases.

    The first words and the gaps between them are short, so that a model cannot put them off until its tokens run out.
    """
    word = f"{_WORD_START}{_WORD_PART}{{0,23}}"
    gap = f"{_NO_WORD_PART}{{0,11}}"
    word_and_gap = f"({word}{_NO_WORD_PART}|({word})?{_SIGN}){gap}"
    enough_words = matching(f"{gap}({word_and_gap}){{{LEAST_WORDS - 1}}}({_WORD_START}|{_SIGN}).*")
    if not fixed:
        return enough_words
    uncounted = f"({'|'.join([_NO_WORD_START, *map(_phrase_pattern, fixed)])})*"
    too_few = f"{uncounted}(({_WORD_START}{_WORD_PART}*|{_SIGN}){uncounted}){{0,{LEAST_WORDS - 1}}}"
    return enough_words & not_matching(too_few)


def _phrase_pattern(phrase: str) -> str:
    """A pattern for a phrase in any case, with its accents composed or not, and any punctuation between its words."""
    word_patterns = []
    for word in folded_words(phrase):
        spellings = sorted({word, unicodedata.normalize("NFD", word)})
        word_patterns.append(f"({'|'.join(map(any_case, spellings))})")
    return f"{_NO_WORD_START}*".join(word_patterns)


def _cases(character: str) -> list[str]:
    """A character with its lower and upper case, where those are single characters that fold as it does."""
    forms = (character, character.lower(), character.upper())
    return [form for form in forms if len(form) == 1 and fold(form) == fold(character)]


def _one_of(characters: Iterable[str]) -> str:
    """A character class of these characters, each written as an escape."""
    return "[" + "".join(f"\\U{ord(character):08x}" for character in sorted(set(characters))) + "]"


@cache
def _look_alikes() -> dict[str, str]:
    """The letters and digits that fold to something other than their own lower case, such as ligatures."""
    folded = ((character, fold(character)) for character in map(chr, range(0x20000)) if character.isalnum())
    return {character: plain for character, plain in folded if len(plain) > 1 or character not in _cases(plain)}
