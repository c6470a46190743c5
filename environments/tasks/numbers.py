"""Finds the numbers in a text, however they are written."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import regex
from text_to_num import Token, find_numbers

__all__ = ["Number", "mentions", "quantities", "value_of"]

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
_VULGAR = "[\u00bc-\u00be\u2150-\u215e]"
_MIXED = regex.compile(
    rf"(?P<whole>\d{{1,15}})(?: ?(?P<part>{_VULGAR})| (?P<part>\d\d?/[1-9]\d?)\b)|(?P<part>{_VULGAR})"
)
_POWER = regex.compile(
    r"(?P<base>\d{1,15})(?:\^\{?(?P<power>-?\d\d?)\b\}?|(?P<power>\u207b?[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]{1,2}))"
)
_MINUS_IN_WORDS = regex.compile(r"(?<![\d)] )\b(?:minus|negative) $", regex.IGNORECASE | regex.REVERSE)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALE = regex.compile(rf" ({'|'.join(_SCALES)})\b", regex.IGNORECASE)
# With one of these, a number is part of a term.
_FACTOR = regex.compile(r"[xyzn]\b| ?(?:\u03c0|\\?pi\b|\u221a|\\sqrt)")
# A key may name what it solves for, and end in a unit.
_NAMED = regex.compile(r"^\p{L}\s*=\s*")
_UNIT = regex.compile(r" [\p{L}\u00b0][\p{L}/]*(?:\^?[23\u00b2\u00b3])?(?: \p{Ll}+){0,2}|\u00b0[CF]?|[cmk][mg]")
_NO_UNIT = regex.compile(r" (?:or|and|to|[ap]m|bce?|ad|ce|[xyzn]|\p{Lu}\p{Ll}{2,})\b| (?:[AP]M|BCE?|AD|CE)\b")
_HAN = regex.compile("[\u3007\u96f6\u4e00\u4e8c\u4e24\u4e09\u56db\u4e94\u516d\u4e03\u516b\u4e5d\u5341\u767e\u5343]+")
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


def _numerals(text: str, fractions: bool = True) -> Iterator[Number]:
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


def _spelt(text: str, languages: Sequence[str] = ("en",)) -> Iterator[Number]:
    """The numbers that are in words, other than ordinals."""
    pieces = [*_PIECE.finditer(text)]
    words = [_Word(piece[0].lower()) for piece in pieces]
    for language in (each for each in languages if each in _SPELT_LANGUAGES):
        for found in find_numbers(words, language, threshold=0):
            if not found.is_ordinal:
                yield Number(Fraction(str(found.value)), pieces[found.start].start(), pieces[found.end - 1].end())


def _han(text: str) -> Iterator[Number]:
    """The numbers below 10,000 that are in Chinese or Japanese characters."""
    for match in _HAN.finditer(text):
        total = digits = 0
        for value in (int(unicodedata.numeric(each, 2)) for each in match[0]):
            total, digits = (
                (total + (digits or 1) * value, 0) if value >= 10 else (total, (10 * digits + value) % 10**4)
            )
        yield Number(Fraction(total + digits), *match.span())


def _compounds(text: str) -> Iterator[Number]:
    """Mixed fractions and powers."""
    for match in _MIXED.finditer(text):
        part = Fraction(unicodedata.normalize("NFKC", match["part"]).replace("\u2044", "/"))
        yield Number(int(match["whole"] or 0) + part, *match.span())
    for match in _POWER.finditer(text):
        power = int(unicodedata.normalize("NFKC", match["power"]).replace("\u2212", "-"))
        with suppress(ZeroDivisionError):
            yield Number(Fraction(int(match["base"])) ** power, *match.span())


def quantities(text: str) -> list[Number]:
    """The numbers in digits or, if there are none, in English words, each with any sign or scale that is in words."""
    found: list[Number] = []
    compounds = {each.start: each for each in _compounds(text)}
    numbers = sorted([*_numerals(text), *compounds.values()], key=lambda each: (each.start, -each.end))
    position = 0
    for value, start, end in numbers or _spelt(text):
        if start < position:
            continue
        if value < 0 and (signed := compounds.get(start + 1)) and signed.end > end:
            value, end = -signed.value, signed.end
        if scale := _SCALE.match(text, end):
            value, end = value * _SCALES[scale[1].lower()], scale.end()
        if minus := _MINUS_IN_WORDS.match(text, max(0, start - 12), start):
            value, start = -value, minus.start()
        if not _FACTOR.match(text, position := end):
            found.append(Number(value, start, end))
    return found


def mentions(text: str) -> Iterator[Number]:
    """Every reading of every stretch that could be a number. They may overlap."""
    yield from (*_numerals(text), *_numerals(text, fractions=False), *quantities(text))
    yield from (*_spelt(text, _SPELT_LANGUAGES), *_han(text))
    for match in _SPACED.finditer(text):
        if (value := value_of(match[0])) is not None:
            yield Number(value, *match.span())


def value_of(text: str) -> Fraction | None:
    """The value of a text that is one number, but for a currency, a unit, or a name such as `x =` before it."""
    if len(text) > _LONGEST:
        return None
    # Folding a raised digit or a fraction would make it one more digit of its neighbour.
    plain = "".join(
        each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each) for each in text
    )
    bare = _AROUND.sub("", _NAMED.sub("", plain.replace("\u2044", "/").replace("\u2212", "-")))
    bare = bare.replace(" ", "") if _SPACED.fullmatch(bare) else bare
    bare = bare.replace(",", ".") if _DECIMAL_COMMA.fullmatch(bare) else bare
    if len(found := quantities(bare)) != 1 or found[0].start:
        return None
    rest, in_digits = bare[found[0].end :], any(map(str.isnumeric, bare[: found[0].end]))
    return found[0].value if not rest or (in_digits and _UNIT.fullmatch(rest) and not _NO_UNIT.search(rest)) else None
