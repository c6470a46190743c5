"""Finds the numbers in a text, however they are written."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import regex
from text_to_num import Token, find_numbers

__all__ = ["Number", "numerals", "spelt_numbers", "value_of"]

_SPELT_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt")
_DIGIT = r"(?:\d(?:\ufe0f?\u20e3)?)"
_GROUPER = r"(?:[,'\u2019\u00a0\u2009\u202f]|\{,\}|,\\!|\\,)"
_UNSIGNED = (
    rf"(?P<european>\d{{1,3}}(?:(?:\.\d{{3}})+,\d+|(?:\.\d{{3}}){{2,}})(?!\d))"
    rf"|(?P<plain>(?:\d{{1,3}}(?:,\d\d)*(?:{_GROUPER}\d{{3}})+(?!\d)|{_DIGIT}+)(?:\.{_DIGIT}+)?(?:[eE][-+]?\d\d?\b)?"
    r"|(?<![\w.])\.\d+)"
)
_MINUS = r"(?P<minus>(?<![\w)\]])[-\u2212\u2013](?:\\?\p{Sc})?)?"
_FRACTION = r"\\[dt]?frac\{(?P<over>\d+)\}\{(?P<under>\d+)\}|(?P<over>\d+)/(?P<under>\d+)(?![.,/]?\d)"
_NUMERAL = {
    False: regex.compile(f"{_MINUS}(?:{_UNSIGNED})"),
    True: regex.compile(f"{_MINUS}(?:{_FRACTION}|{_UNSIGNED})"),
}
_AROUND = regex.compile(r"^(?:[\s\p{Sc}+*]|\\\$)+|(?:[\s\p{Sc}.%*]|\\%)+$")
_SPACED = regex.compile(r"-?\d{1,3}(?: \d{3})+(?:[.,]\d+)?")
_DECIMAL_COMMA = regex.compile(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,})|\d{4,},\d+)")
_PIECE = regex.compile(r"\p{L}+(?:-\p{L}+)*|[^\p{L}\s]+")
_LONGEST = 200


class Number(NamedTuple):
    """A number and its place."""

    value: Fraction
    start: int
    end: int


@dataclass
class _Word(Token):  # type: ignore[misc]
    spelling: str

    def text(self) -> str:
        return self.spelling


def numerals(text: str, fractions: bool = True) -> Iterator[Number]:
    """The numbers that are in digits of any script. Without `fractions`, `3/4` is two numbers."""
    for match in _NUMERAL[fractions].finditer(text):
        parts = match.groupdict()
        with suppress(ValueError, ZeroDivisionError):  # Python reads no more than a few thousand digits.
            if parts.get("over"):
                value = Fraction(int(parts["over"]), int(parts["under"]))
            else:
                digits = parts["plain"] or parts["european"].replace(".", "").replace(",", ".")
                value = Fraction(regex.sub(r"[^\d.eE+-]", "", digits))
            yield Number(-value if parts["minus"] else value, *match.span())


def spelt_numbers(text: str, languages: Sequence[str] = ("en",)) -> Iterator[Number]:
    """The numbers that are in words, other than ordinals."""
    pieces = [*_PIECE.finditer(text)]
    words = [_Word(piece[0].lower()) for piece in pieces]
    for language in (each for each in languages if each in _SPELT_LANGUAGES):
        for found in find_numbers(words, language, threshold=0):
            if not found.is_ordinal:
                yield Number(Fraction(str(found.value)), pieces[found.start].start(), pieces[found.end - 1].end())


def value_of(text: str) -> Fraction | None:
    """The value of a text that is one number and nothing else, but for a currency or a percent sign."""
    if len(text) > _LONGEST:
        return None
    bare = _AROUND.sub("", unicodedata.normalize("NFKC", text).replace("\u2044", "/").replace("\u2212", "-"))
    bare = bare.replace(" ", "") if _SPACED.fullmatch(bare) else bare
    bare = bare.replace(",", ".") if _DECIMAL_COMMA.fullmatch(bare) else bare
    return next((each.value for each in numerals(bare) if (each.start, each.end) == (0, len(bare))), None)
