"""One known value, and whether a place that has its letters and digits is that value or a coincidence."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex

from gates.known.common_words import is_common, is_keyword, is_ordinary_word
from gates.text.mask_format import HIDDEN
from gates.text.normalise import skeleton

__all__ = ["Entry", "Place"]

_NUMBER_TYPES = ("ssn", "credit_card", "phone", "account_number", "id_number")
_NUMBER_GAP = re.compile(r"[ ./()_-]{0,2}|-?\r?\n")
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{M}\d]+")
_LETTERS = regex.compile(r"\p{L}+")
_CORE = regex.compile(r"(?s)[\p{L}\d](?:.*[\p{L}\d]\p{M}*)?")
# What no layout puts between the words of one value: a long run of marks, a blank line or a mask.
_WIDE_GAP = regex.compile(rf"[^\p{{L}}\p{{M}}\d\s]{{6}}|\n\s*\n|{HIDDEN}")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:\n])[\s*\"'#>-]*\Z")
_ID_NUMBER = re.compile(r"[_.-]?\d\d")
_DOLLAR_PRECEDES = re.compile(r"\$\{?\w*\Z")
_ASSIGNMENT_FOLLOWS = re.compile(r"\w{0,60}=")
_DECIMAL = re.compile(r"\d+\.\d+")
_FRACTION_PRECEDES = re.compile(r"(?<=\d\.)")
_FRACTION_FOLLOWS = re.compile(r"\.(?!0\b)\d")
# Shorter values turn up by chance.
_FEWEST_DIGITS = 6
_FEWEST_CHARACTERS = 4
_RARE = 3.0  # A Zipf frequency: once in a million words.
# How far back the start of a sentence, and that of a variable's name, are looked for.
_SENTENCE_REACH = 8
_LONGEST_VARIABLE = 60


class Place(NamedTuple):
    """A stretch of a text that has the letters and digits of a known value, in the same order."""

    text: str
    start: int
    end: int

    @property
    def written(self) -> str:
        """The stretch as the text writes it."""
        return self.text[self.start : self.end]

    @property
    def stands_alone(self) -> bool:
        """Whether it is more than a piece of a longer word, which `Token` is of `getToken`."""
        return not (self.written.isalpha() and self.written.isascii() and self.is_in_a_word)

    @property
    def is_in_a_word(self) -> bool:
        """Whether a letter, a digit or an underscore touches it."""
        neighbours = self.text[self.start - 1 : self.start] + self.text[self.end : self.end + 1]
        return any(character.isalnum() or character == "_" for character in neighbours)

    @property
    def is_in_a_variable(self) -> bool:
        """Whether it is a piece of the name of a shell's variable, where that is set or read."""
        is_read = _DOLLAR_PRECEDES.search(self.text, max(0, self.start - _LONGEST_VARIABLE), self.start)
        return self.is_in_a_word and bool(is_read or _ASSIGNMENT_FOLLOWS.match(self.text, self.end))

    @property
    def is_whole_number(self) -> bool:
        """Whether its digits are grouped as one number's may be, and are no part of a decimal."""
        if _FRACTION_PRECEDES.match(self.text, self.start) or _FRACTION_FOLLOWS.match(self.text, self.end):
            return False
        if _DECIMAL.fullmatch(self.written):
            return False
        return all(_NUMBER_GAP.fullmatch(gap) for gap in _ALPHANUMERIC.split(self.written))

    @property
    def can_only_be_a_name(self) -> bool:
        """Whether one word of a known name must be meant as that name here.

        If it is an everyday word too, as Brown is, it needs a number after it, or a capital within a sentence.
        """
        written = self.written
        if is_keyword(written) or (len(written) < 3 and written.isascii() and not written.istitle()):
            return False
        if not is_ordinary_word(written.lower()) or _ID_NUMBER.match(self.text, self.end):
            return True
        starts_sentence = _SENTENCE_START.search(self.text, max(0, self.start - _SENTENCE_REACH), self.start)
        is_whole_text = self.end - self.start == len(self.text)
        return written.istitle() and self.stands_alone and (is_whole_text or not starts_sentence)


@dataclass(frozen=True)
class Entry:
    """A known value without its escapes, or one word of a known name."""

    type: str
    spelling: str
    score: float
    is_name_word: bool = False

    @cached_property
    def core(self) -> str:
        """The spelling from its first letter or digit to its last."""
        core = _CORE.search(self.spelling)
        return core[0] if core else ""

    @cached_property
    def is_long_number(self) -> bool:
        """Whether its digits are enough to know it by, however they are grouped."""
        has_letters = bool(_LETTERS.search(self.spelling))
        fewest_digits = _FEWEST_DIGITS - 1 if has_letters else _FEWEST_DIGITS
        return self.type in _NUMBER_TYPES and self._digit_count >= fewest_digits

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether a value that is neither a long number nor one word of a name is unlikely to be anything else."""
        if self.type in ("job_title", "sex") or (len(self.spelling) < _FEWEST_CHARACTERS and self.spelling.isascii()):
            return False
        words = _LETTERS.findall(self.spelling)
        if not words:
            return self._digit_count >= _FEWEST_DIGITS or not self._digit_count or self.type == "ip_address"
        if self._digit_count or "@" in self.spelling or (self.type in ("name", "secret") and len(words) > 1):
            return True
        if self.type == "secret" and not self.spelling.isalpha():
            return not is_keyword(words[0])
        return not all(is_keyword(word) or is_common(word, _RARE) for word in words)

    @property
    def may_be_an_identifier(self) -> bool:
        """Whether an identifier could be spelt the same."""
        return self.type in ("name", "company") or self.spelling.replace("_", "").isalpha()

    def has_the_words_of(self, written: str) -> bool:
        """Whether a stretch with this value's letters and digits also divides them into the same words.

        Case counts only in a secret. The marks between words do not count, since URLs and ids have their own.
        """
        if written in (self.core, self.spelling):
            return True
        if _WIDE_GAP.search(written):
            return False
        written_words = _ALPHANUMERIC.findall(written)
        words = _ALPHANUMERIC.findall(self.spelling)
        if self.type == "secret":
            return bool(written_words == words)
        is_run_together = self.type == "name" and len(written_words) == 1
        return is_run_together or [*map(skeleton, written_words)] == [*map(skeleton, words)]

    @cached_property
    def _digit_count(self) -> int:
        return sum(character.isdecimal() for character in self.spelling)
