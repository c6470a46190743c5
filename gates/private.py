"""Follows the fields of a profile through a text, whatever their type and whichever the gate."""

import re
from collections.abc import Iterator
from dataclasses import replace

import regex

from gates.detectors.base import OWN_PRIORITY, Candidate, to_source_offsets
from gates.known.common_words import is_common
from gates.known.disguises import MISCOPIED_RULE, Disguises
from gates.known.variants import ValueForms, value_forms
from gates.text.normalise import normalised, skeleton
from gates.text.sentences import last_boundary
from protocols.errors import InputError
from protocols.pii import type_named
from protocols.profiles import Profile, facts_of, is_date, name_words
from protocols.words import forms_of, words_of

__all__ = ["PRIVATE", "ProfileFields"]

PRIVATE = "private"
"""The type of a value that has no built-in one. A mask that named its field, such as `hiv_drug`, could give it away."""

_MOST_VALUES = 1000
_LONGEST_VALUE = 1000
# Zipf frequencies. A word that is commoner than the first is no sign of a value, nor than the second of a field.
_EVERYDAY = 5.2
_EVERYDAY_IN_A_NAME = 5.6
# A value with so many digits, and no small letter, is followed as an id.
_FEWEST_DIGITS_OF_AN_ID = 7
# A rare word that is longer than this is known by its stem, which keeps at least so many letters.
_STEM_LENGTH = 6
_RULE = "private-field"
_CLAUSE = r"[^.!?\n,;{}]{0,80}"
# In these scripts no space marks where a value starts.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# A value such as the blood group A+, which is followed only as it is written.
_ONE_OR_TWO_LETTERS = re.compile(r"[A-Za-z]{1,2}\W?")


class ProfileFields:
    """Finds the `private` fields' values, and says which of a gate's other findings are `shareable` ones."""

    def __init__(self, private: Profile, shareable: Profile) -> None:
        facts = _checked_facts(private)
        shareable_facts = [(name, value) for name, value in _checked_facts(shareable) if isinstance(value, str)]
        # The keys of a table may be data themselves, as in conditions = {diabetes = "since 2019"}.
        facts += [(PRIVATE, name) for name, _ in facts if name not in private and not is_common(name.lower())]
        built_in_types = {normalised(value).text: type_named(name) for name, value in facts if isinstance(value, str)}
        self._type_of = {
            value: kind or PRIVATE for value, kind in built_in_types.items() if not _ONE_OR_TWO_LETTERS.fullmatch(value)
        }
        self._disguises = Disguises(_forms_of_value(kind, value) for value, kind in self._type_of.items())
        self._patterns = [_mention_pattern(name) for name, value in facts if isinstance(value, bool)]
        for value, kind in built_in_types.items():
            self._patterns += _value_patterns(value, has_built_in_type=bool(kind))
        self.shareable = [value for _, value in shareable_facts]
        self._shareable_disguises = Disguises(
            _forms_of_value(type_named(name) or PRIVATE, normalised(value).text) for name, value in shareable_facts
        )

    def search(self, text: str, growing: bool) -> tuple[list[Candidate], int]:
        """What gives a value away and, in a growing text, the first place where more text could make a difference."""
        plain = normalised(text)
        candidates = to_source_offsets(self._candidates(plain.text), plain)
        if not growing:
            return candidates, len(text)
        unsettled_from = min(
            self._disguises.unsettled_from(plain.text),
            self._shareable_disguises.unsettled_from(plain.text),
            last_boundary(plain.text, len(plain.text)),
        )
        return candidates, plain.origin(unsettled_from)

    def drop_shareable(self, text: str, candidates: list[Candidate]) -> list[Candidate]:
        """Drop what is only a shareable value in another spelling. What a private value accounts for stays."""
        if not (self.shareable and candidates):
            return candidates
        plain = normalised(text)
        matches = [candidate for candidate, _ in self._shareable_disguises.matches(plain.text)]
        # A number that is nearly a shareable one may be somebody else's.
        matches = [match for match in matches if match.rule != MISCOPIED_RULE]
        may_pass = bytearray(not character.isalnum() for character in text)
        for match in to_source_offsets(matches, plain):
            may_pass[match.start : match.end] = b"\1" * (match.end - match.start)
        return [
            candidate
            for candidate in candidates
            if candidate.member == PRIVATE or not all(may_pass[candidate.start : candidate.end])
        ]

    def _candidates(self, text: str) -> Iterator[Candidate]:
        """Yield each place in a normalised text that gives a private value away."""
        for candidate, value in self._disguises.matches(text):
            kind = self._type_of.get(value, PRIVATE)
            yield candidate._replace(type=kind, member=PRIVATE, rule=_RULE, priority=OWN_PRIORITY)
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                yield Candidate(PRIVATE, *match.span(), 1.0, PRIVATE, _RULE, OWN_PRIORITY)


def _checked_facts(profile: Profile) -> list[tuple[str, str | bool]]:
    """A profile's fields as pairs of a name and a value. Raises InputError if there is too much to follow."""
    facts = facts_of(profile)
    if len(facts) > _MOST_VALUES or any(len(str(value)) > _LONGEST_VALUE for _, value in facts):
        raise InputError(
            f"The profile is over the limit of {_MOST_VALUES:,} values of {_LONGEST_VALUE:,} characters. "
            "Give fewer or shorter ones."
        )
    return facts


def _forms_of_value(kind: str, value: str) -> ValueForms:
    """The forms in which a value may turn up. One of no built-in type is followed as the type that it is most like."""
    if kind != PRIVATE:
        return value_forms(kind, value, 1.0)
    if is_date(value):
        return value_forms("date_of_birth", value, 1.0)
    if sum(map(str.isdecimal, value)) >= _FEWEST_DIGITS_OF_AN_ID and not any(map(str.islower, value)):
        return value_forms("id_number", value, 1.0)
    # An address is the built-in type that is free text.
    forms = value_forms("address", value, 1.0)
    return replace(forms, type=kind, parts=forms.parts | _word_forms(value) | _number_forms(value))


def _word_forms(value: str) -> set[str]:
    """Every inflection of a value's only word, or else of its uncommon words."""
    words = list(words_of(value))
    if len(words) > 1:
        words = [word for word in words if len(word) > 2 and not is_common(word, _EVERYDAY)]
    return {skeleton(form) for word in words for form in forms_of(word)}


def _number_forms(value: str) -> set[str]:
    """The long numbers in a value, as digits and in thousands: 49800 is also 49.8k and 49 thousand and 800."""
    forms = set()
    for written in re.findall(r"\d[\d,]{2,}\d", value):
        digits = skeleton(written)
        forms.add(digits)
        if digits.endswith("00"):
            thousands = digits[:-2].removesuffix("0")
            forms |= {f"{thousands}k", f"{thousands}thousand"}
        forms |= {f"{digits[:-3]}thousand{joint}{int(digits[-3:])}" for joint in ("", "and")}
    return forms


def _value_patterns(value: str, has_built_in_type: bool) -> Iterator[re.Pattern[str]]:
    """Yield patterns for the forms of a value that matching whole words would miss."""
    if _UNSPACED.search(value):
        yield re.compile(re.escape(value))
    if _ONE_OR_TWO_LETTERS.fullmatch(value):
        yield re.compile(rf"\b{re.escape(value)}(?!\w)")
    if has_built_in_type:
        return
    # Another ending leaves a word as telling: Buddhism for Buddhist, and Sikhism for Sikh.
    for word in filter(str.isalpha, words_of(value)):
        if len(word) > _STEM_LENGTH and not is_common(word):
            stem = word[: max(_STEM_LENGTH, len(word) - 2)]
            yield re.compile(rf"\b{stem}\w*", re.I)
        elif len(word) > 3 and not is_common(word, _EVERYDAY):
            yield re.compile(rf"\b{word}(?:is[mt]|ian|ity)s?\b", re.I)


def _mention_pattern(name: str) -> re.Pattern[str]:
    """The pattern of a clause that mentions a field, such as "she does not smoke" for `smoker`.

    A field that is true or false has no value to follow, so such a clause is masked instead.
    """
    all_words = name_words(name)
    words = [word for word in all_words if not is_common(word, _EVERYDAY_IN_A_NAME)]
    if not words:
        words = [" ".join(all_words) or name]
    stems = [re.sub(r"(?<=\w{4})(?:ers?|ing|e?s|e|t|y)$", "", word) for word in words]
    any_stem = "|".join(map(re.escape, stems))
    inflected = rf"(?<![a-z])(?:non)?(?:{any_stem})(?:e?s?|ed|ers?|ing|t|c?y|ies|ic)(?![a-z])"
    return re.compile(rf"\b(?=\w){_CLAUSE}?{inflected}{_CLAUSE}", re.I)
