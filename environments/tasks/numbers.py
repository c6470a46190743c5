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
# A digit of any script, which may be drawn as a key of a keypad.
_DIGIT = r"(?:\d(?:\ufe0f?\u20e3)?)"
# What separates thousands: a comma, an apostrophe, a narrow space, or LaTeX's ways to write those.
_SEPARATOR = r"(?:[,'\u2019\u00a0\u2009\u202f]|\{,\}|,\\!|\\,)"
_UNSIGNED = rf"""
      (?P<european> \d{{1,3}} (?: (?:\.\d{{3}})+ ,\d+ | (?:\.\d{{3}}){{2,}} ) (?!\d) )  # 1.234,5 or 1.234.567
    | (?P<plain>
        (?: \d{{1,3}} (?:,\d\d)* (?:{_SEPARATOR}\d{{3}})+ (?!\d) | {_DIGIT}+ )  # 1,234 or 1,23,456 or 1234
        (?: \.{_DIGIT}+ )? (?: [eE][-+]?\d\d?\b )?                              # decimals and an exponent
      | (?<![\w.]) \.\d+                                                        # .5
    )
"""
# A minus that is no subtraction and no hyphen, perhaps before a currency.
_MINUS = r"(?P<minus>(?<![\w)\]])[-\u2212\u2013](?:\\?\p{Sc})?)?"
_FRACTION = r"\\[dt]?frac\{(?P<over>\d+)\}\{(?P<under>\d+)\}|(?P<over>\d+)/(?P<under>\d+)(?![.,/]?\d)"
_NUMERAL = regex.compile(f"{_MINUS}(?:{_UNSIGNED})", regex.VERBOSE)
_NUMERAL_OR_FRACTION = regex.compile(f"{_MINUS}(?:{_FRACTION}|{_UNSIGNED})", regex.VERBOSE)
# Currencies, percent signs, Markdown's stars and a full stop, at either end of a number.
_OUTER_MARKS = regex.compile(r"^(?:[\s\p{Sc}+*]|\\\$)+|(?:[\s\p{Sc}.%*]|\\%)+$")
_GROUPED_BY_SPACES = regex.compile(r"-?\d{1,3}(?: \d{3})+(?:[.,]\d+)?")
# A comma that cannot be one between thousands.
_DECIMAL_COMMA = regex.compile(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,})|\d{4,},\d+)")
_TOKEN = regex.compile(r"\p{L}+(?:-\p{L}+)*|[^\p{L}\s]+")
_FRACTION_CHARACTER = "[\u00bc-\u00be\u2150-\u215e]"
_MIXED_FRACTION = regex.compile(
    rf"""(?x)
      (?P<whole>\d{{1,15}}) (?: [ ]?(?P<part>{_FRACTION_CHARACTER}) | [ ](?P<part>\d\d?/[1-9]\d?)\b )  # as 1 1/2
    | (?P<part>{_FRACTION_CHARACTER})
    """
)
_POWER = regex.compile(
    r"""(?x) (?P<base>\d{1,15}) (?:
        \^ \{? (?P<power>-?\d\d?) \b \}?                                  # after a caret
      | (?P<power> \u207b? [\u2070\u00b9\u00b2\u00b3\u2074-\u2079]{1,2} )  # in raised digits
    )"""
)
_MINUS_IN_WORDS = regex.compile(r"(?<![\d)] )\b(?:minus|negative) $", regex.IGNORECASE | regex.REVERSE)
# That is looked for in so many characters before a number.
_MINUS_IN_WORDS_REACH = 12
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALE = regex.compile(rf" ({'|'.join(_SCALES)})\b", regex.IGNORECASE)
# With one of these, a number is part of a term.
_FACTOR = regex.compile(r"[xyzn]\b| ?(?:\u03c0|\\?pi\b|\u221a|\\sqrt)")
# An answer may name what it solves for, as in `x = 3`, and end in a unit.
_VARIABLE_AND_EQUALS = regex.compile(r"^\p{L}\s*=\s*")
_UNIT = regex.compile(
    r"""(?x)
      [ ] [\p{L}\u00b0] [\p{L}/]* (?: \^?[23\u00b2\u00b3] )? (?: [ ]\p{Ll}+ ){0,2}  # up to three words, with a power
    | \u00b0[CF]? | [cmk][mg]                                                      # or a symbol with no space
    """
)
# These make a number one of several, a time, a year, a term or a part of a name.
_NOT_A_UNIT = regex.compile(r" (?:or|and|to|[ap]m|bce?|ad|ce|[xyzn]|\p{Lu}\p{Ll}{2,})\b| (?:[AP]M|BCE?|AD|CE)\b")
_HAN = regex.compile("[\u3007\u96f6\u4e00\u4e8c\u4e24\u4e09\u56db\u4e94\u516d\u4e03\u516b\u4e5d\u5341\u767e\u5343]+")
# A longer text is not one number.
_MOST_CHARACTERS = 200


class Number(NamedTuple):
    """A number, and its span in a text."""

    value: Fraction
    start: int
    end: int


@dataclass
class _Word(Token):  # type: ignore[misc]
    """A word as text_to_num takes it."""

    spelling: str

    def text(self) -> str:
        return self.spelling


def _find_in_digits(text: str, with_fractions: bool = True) -> Iterator[Number]:
    """Find the numbers that are in digits of any script. Without fractions, `3/4` is two numbers."""
    pattern = _NUMERAL_OR_FRACTION if with_fractions else _NUMERAL
    for match in pattern.finditer(text):
        parts = match.groupdict()
        with suppress(ValueError, ZeroDivisionError):  # Python reads no more than a few thousand digits.
            if parts.get("over"):
                value = Fraction(int(parts["over"]), int(parts["under"]))
            else:
                digits = parts["plain"] or parts["european"].replace(".", "").replace(",", ".")
                value = Fraction(regex.sub(r"[^\d.eE+-]", "", digits))
            yield Number(-value if parts["minus"] else value, *match.span())


def _find_in_words(text: str, languages: Sequence[str] = ("en",)) -> Iterator[Number]:
    """Find the numbers that are in words, other than ordinals."""
    tokens = list(_TOKEN.finditer(text))
    words = [_Word(token[0].lower()) for token in tokens]
    for language in languages:
        for number in find_numbers(words, language, threshold=0):
            if not number.is_ordinal:
                yield Number(Fraction(str(number.value)), tokens[number.start].start(), tokens[number.end - 1].end())


def _find_in_han(text: str) -> Iterator[Number]:
    """Find the numbers below 10,000 that are in Chinese or Japanese characters."""
    for match in _HAN.finditer(text):
        total = 0
        digits = 0
        for character in match[0]:
            value = int(unicodedata.numeric(character, 2))  # Unicode may give no value for the second word for two.
            if value >= 10:
                total += (digits or 1) * value
                digits = 0
            else:
                digits = (10 * digits + value) % 10_000
        yield Number(Fraction(total + digits), *match.span())


def _find_compounds(text: str) -> Iterator[Number]:
    """Find the mixed fractions and the powers."""
    for match in _MIXED_FRACTION.finditer(text):
        part = Fraction(unicodedata.normalize("NFKC", match["part"]).replace("\u2044", "/"))
        yield Number(int(match["whole"] or 0) + part, *match.span())
    for match in _POWER.finditer(text):
        power = int(unicodedata.normalize("NFKC", match["power"]).replace("\u2212", "-"))
        with suppress(ZeroDivisionError):
            yield Number(Fraction(int(match["base"])) ** power, *match.span())


def quantities(text: str) -> list[Number]:
    """Find the numbers of a text, in order and without overlap, each with any sign or scale that is in words.

    Numbers in English words count only if there are none in digits. A factor, such as the 2 of `2x`, does not count.
    """
    compounds = {compound.start: compound for compound in _find_compounds(text)}
    in_digits = sorted([*_find_in_digits(text), *compounds.values()], key=lambda number: (number.start, -number.end))
    numbers = []
    position = 0
    for value, start, end in in_digits or _find_in_words(text):
        if start < position:
            continue
        # A compound has no sign of its own, so it starts just after that of its first number.
        compound = compounds.get(start + 1)
        if value < 0 and compound and compound.end > end:
            value = -compound.value
            end = compound.end
        if scale := _SCALE.match(text, end):
            value *= _SCALES[scale[1].lower()]
            end = scale.end()
        if minus := _MINUS_IN_WORDS.match(text, max(0, start - _MINUS_IN_WORDS_REACH), start):
            value = -value
            start = minus.start()
        position = end
        if not _FACTOR.match(text, end):
            numbers.append(Number(value, start, end))
    return numbers


def mentions(text: str) -> Iterator[Number]:
    """Yield every reading of every stretch that could be a number, in several languages. They may overlap."""
    yield from _find_in_digits(text)
    yield from _find_in_digits(text, with_fractions=False)
    yield from quantities(text)
    yield from _find_in_words(text, _SPELT_LANGUAGES)
    yield from _find_in_han(text)
    for match in _GROUPED_BY_SPACES.finditer(text):
        value = value_of(match[0])
        if value is not None:
            yield Number(value, *match.span())


def value_of(text: str) -> Fraction | None:
    """Read a text that is one number, but for a currency, a unit, or `x =` before it. Return None for any other."""
    if len(text) > _MOST_CHARACTERS:
        return None
    text = _strip_to_number(text)
    numbers = quantities(text)
    if len(numbers) != 1 or numbers[0].start != 0:
        return None
    value, _, end = numbers[0]
    rest = text[end:]
    if not rest:
        return value
    is_in_digits = any(map(str.isnumeric, text[:end]))
    if is_in_digits and _UNIT.fullmatch(rest) and not _NOT_A_UNIT.search(rest):
        return value
    return None


def _strip_to_number(text: str) -> str:
    """Take the marks around a number off, and write its digits, signs and separators in the usual way."""
    # Folding a raised digit or a fraction would make it one more digit of its neighbour.
    text = "".join(
        character if unicodedata.category(character) == "No" else unicodedata.normalize("NFKC", character)
        for character in text
    )
    text = text.replace("\u2044", "/").replace("\u2212", "-")
    text = _OUTER_MARKS.sub("", _VARIABLE_AND_EQUALS.sub("", text))
    if _GROUPED_BY_SPACES.fullmatch(text):
        text = text.replace(" ", "")
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return text
