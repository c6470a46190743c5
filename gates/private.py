"""Follows the fields of a profile through a text, whatever their type and whichever the gate."""

import re
from collections.abc import Iterator
from dataclasses import replace

import regex

from gates.detectors.base import OWN_PRIORITY, Candidate, to_source_offsets
from gates.known.common_words import is_common
from gates.known.disguises import MISCOPIED_RULE, Disguises
from gates.known.variants import Known, known
from gates.text.normalise import normalised, skeleton
from gates.text.sentences import last_boundary
from protocols.errors import InputError
from protocols.pii import type_named
from protocols.profiles import Profile, facts_of, is_date, name_words
from protocols.words import forms_of, words_of

__all__ = ["PRIVATE", "ProfileFields"]

PRIVATE = "private"
"""The type of a value that has no built-in one. A mask that named its field, such as `hiv_drug`, could give it away."""

_MOST_VALUES, _LONGEST_VALUE = 1000, 1000
_EVERYDAY = 5.2
_RULE = "private-field"
_CLAUSE = r"[^.!?\n,;{}]{0,80}"
# In these scripts no space marks where a value starts.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_LETTERS = re.compile(r"[A-Za-z]{1,2}\W?")


class ProfileFields:
    """Finds the `private` fields' values, and says which of a gate's other findings are `shareable` ones."""

    def __init__(self, private: Profile, shareable: Profile) -> None:
        facts, allowed = _facts(private), _facts(shareable)
        # The keys of a table may be data themselves, as in conditions = {diabetes = "since 2019"}.
        facts += [(PRIVATE, name) for name, _ in facts if name not in private and not is_common(name.lower())]
        texts = {normalised(value).text: type_named(name) for name, value in facts if isinstance(value, str)}
        self._type_of = {value: kind or PRIVATE for value, kind in texts.items() if not _LETTERS.fullmatch(value)}
        self._disguises = Disguises(_known(kind, value) for value, kind in self._type_of.items())
        self._patterns = [_mention(name) for name, value in facts if isinstance(value, bool)]
        self._patterns += [each for value, kind in texts.items() for each in _patterns(value, typed=bool(kind))]
        self.shareable = [value for _, value in allowed if isinstance(value, str)]
        self._shareable = Disguises(
            _known(type_named(name) or PRIVATE, normalised(value).text)
            for name, value in allowed
            if isinstance(value, str)
        )

    def search(self, text: str, growing: bool) -> tuple[list[Candidate], int]:
        """What gives a value away and, in a growing text, the first place where more text could make a difference."""
        plain = normalised(text)
        found = to_source_offsets(self._candidates(plain.text), plain)
        if not growing:
            return found, len(text)
        starts = (values.unsettled_from(plain.text) for values in (self._disguises, self._shareable))
        return found, plain.origin(min(*starts, last_boundary(plain.text, len(plain.text))))

    def wanted(self, text: str, found: list[Candidate]) -> list[Candidate]:
        """Drop what is only a shareable value in another spelling. What a private value accounts for stays."""
        if not (self.shareable and found):
            return found
        plain, passing = normalised(text), bytearray(not each.isalnum() for each in text)
        matches = self._shareable.matches(plain.text)
        # A number that is nearly a shareable one may be somebody else's.
        for each in to_source_offsets((match[0] for match in matches if match[0].rule != MISCOPIED_RULE), plain):
            passing[each.start : each.end] = b"\1" * (each.end - each.start)
        return [each for each in found if each.member == PRIVATE or not all(passing[each.start : each.end])]

    def _candidates(self, text: str) -> Iterator[Candidate]:
        for candidate, value in self._disguises.matches(text):
            yield candidate._replace(
                type=self._type_of.get(value, PRIVATE), member=PRIVATE, rule=_RULE, priority=OWN_PRIORITY
            )
        for pattern in self._patterns:
            yield from (
                Candidate(PRIVATE, *each.span(), 1.0, PRIVATE, _RULE, OWN_PRIORITY) for each in pattern.finditer(text)
            )


def _facts(profile: Profile) -> list[tuple[str, str | bool]]:
    facts = facts_of(profile)
    if len(facts) > _MOST_VALUES or any(len(str(value)) > _LONGEST_VALUE for _, value in facts):
        raise InputError(
            f"The profile is over the limit of {_MOST_VALUES:,} values of {_LONGEST_VALUE:,} characters. "
            "Give fewer or shorter ones."
        )
    return facts


def _known(kind: str, value: str) -> Known:
    """A value of no built-in type also shows in its telling words, in any inflection, and in its long numbers."""
    if kind != PRIVATE or is_date(value):
        return known("date_of_birth" if kind == PRIVATE else kind, value, 1.0)
    if sum(map(str.isdecimal, value)) >= 7 and not any(map(str.islower, value)):
        return known("id_number", value, 1.0)
    words, numbers = words_of(value), [*map(skeleton, re.findall(r"\d[\d,]{2,}\d", value))]
    telling = [word for word in words if len(words) == 1 or (len(word) > 2 and not is_common(word, _EVERYDAY))]
    parts = {*numbers, *(skeleton(form) for word in telling for form in forms_of(word))}
    parts |= {each[:-2].removesuffix("0") + unit for each in numbers if each[-2:] == "00" for unit in ("k", "thousand")}
    parts |= {f"{each[:-3]}thousand{joint}{int(each[-3:])}" for each in numbers for joint in ("", "and")}
    return replace(own := known("address", value, 1.0), type=kind, parts=own.parts | parts)


def _patterns(value: str, typed: bool) -> Iterator[re.Pattern[str]]:
    """For what a run of whole words cannot follow."""
    if _UNSPACED.search(value):
        yield re.compile(re.escape(value))
    if _LETTERS.fullmatch(value):
        yield re.compile(rf"\b{re.escape(value)}(?!\w)")
    # Another ending leaves a word as telling: Buddhism for Buddhist, and Sikhism for Sikh.
    for word in () if typed else filter(str.isalpha, words_of(value)):
        if len(word) > 6 and not is_common(word):
            yield re.compile(rf"\b{word[: max(6, len(word) - 2)]}\w*", re.I)
        elif len(word) > 3 and not is_common(word, _EVERYDAY):
            yield re.compile(rf"\b{word}(?:is[mt]|ian|ity)s?\b", re.I)


def _mention(name: str) -> re.Pattern[str]:
    """True and false have no words to follow, so the clause that mentions the field is masked."""
    every = name_words(name)
    words = [word for word in every if not is_common(word, 5.6)] or [" ".join(every) or name]
    stems = "|".join(re.escape(re.sub(r"(?<=\w{4})(?:ers?|ing|e?s|e|t|y)$", "", word)) for word in words)
    word = rf"(?<![a-z])(?:non)?(?:{stems})(?:e?s?|ed|ers?|ing|t|c?y|ies|ic)(?![a-z])"
    return re.compile(rf"\b(?=\w){_CLAUSE}?{word}{_CLAUSE}", re.I)
