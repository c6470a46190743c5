"""Follows the private fields of a profile through a text, whatever their type and whichever the gate."""

import re
from collections.abc import Iterator
from dataclasses import replace

import regex

from gates.detectors.base import Candidate, carried_back
from gates.detectors.hybrid.prompt_values import Trail
from gates.detectors.hybrid.variants import Known, is_common, known
from gates.text.normalise import normalised, skeleton
from gates.text.sentences import last_boundary
from protocols.errors import InputError
from protocols.pii import ALL_TYPES, type_named
from protocols.profiles import Profile, facts_in
from protocols.words import forms_of, words_of

__all__ = ["PrivateFields"]

_MOST_VALUES, _LONGEST_VALUE = 1000, 1000
_CLAUSE = r"[^.!?\n,;{}]{0,80}"
# In these scripts no space marks where a value starts.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


class PrivateFields:
    """A mask is named for the value's type if that is a built-in one, and otherwise for its field."""

    def __init__(self, profile: Profile) -> None:
        facts = [fact for field, value in profile.items() for fact in facts_in(str(field), value)]
        if len(facts) > _MOST_VALUES or any(len(str(value)) > _LONGEST_VALUE for _, value in facts):
            raise InputError(
                f"The private fields are over the limit of {_MOST_VALUES:,} values of {_LONGEST_VALUE:,} characters. "
                "Give fewer or shorter ones."
            )
        texts = [(name, normalised(value).text) for name, value in facts if isinstance(value, str)]
        self._type_of = {value: _type_for(name) for name, value in texts}
        self._trail = Trail(_known(kind, value) for value, kind in self._type_of.items())
        self._patterns = [(_type_for(name), _mention(name)) for name, value in facts if isinstance(value, bool)]
        self._patterns += [
            (kind, re.compile(re.escape(value))) for value, kind in self._type_of.items() if _UNSPACED.search(value)
        ]
        self.types = (*self._type_of.values(), *(kind for kind, _ in self._patterns), "id_number")

    def search(self, text: str, growing: bool) -> tuple[list[Candidate], int]:
        """What gives a value away and, in a growing text, the first place where more text could make a difference."""
        plain = normalised(text)
        found = carried_back(self._candidates(plain.text), plain)
        if not growing:
            return found, len(text)
        return found, plain.origin(min(self._trail.open_from(plain.text), last_boundary(plain.text, len(plain.text))))

    def _candidates(self, text: str) -> Iterator[Candidate]:
        for each in self._trail.candidates(text):
            yield each._replace(type=self._type_of.get(each.identity, each.type))
        for kind, pattern in self._patterns:
            yield from (Candidate(kind, *each.span(), 1.0) for each in pattern.finditer(text))


def _type_for(name: str) -> str:
    own = "_".join(_words(name))[:40].strip("_")
    return type_named(name) or (own if re.fullmatch(r"[a-z]\w*", own, re.ASCII) else "private")


def _words(name: str) -> tuple[str, ...]:
    return words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _known(kind: str, value: str) -> Known:
    """A value of no built-in type also shows in its telling words, in any inflection, and in its long numbers."""
    words = words_of(value)
    if kind in ALL_TYPES and kind != "address":
        return known(kind, value, 1.0)
    if sum(map(str.isdecimal, value)) >= 7 and not any(map(str.islower, value)):
        return known("id_number", value, 1.0)
    telling = [word for word in words if len(words) == 1 or (len(word) > 3 and not is_common(word))]
    numbers = re.findall(r"\d[\d,]{2,}\d", value)
    parts = {*map(skeleton, numbers), *(skeleton(form) for word in telling for form in forms_of(word))}
    return replace(own := known(kind, value, 1.0), parts=own.parts | parts)


def _mention(name: str) -> re.Pattern[str]:
    """True and false have no words to follow, so the clause that mentions the field is masked."""
    words = [word for word in _words(name) if not is_common(word, 5.6)] or [" ".join(_words(name)) or name]
    stems = (re.sub(r"(?<=\w{4})(?:ers?|ing|e?s|e|t|y)$", "", word) for word in words)
    return re.compile(rf"\b(?=\w){_CLAUSE}?(?<![a-z])(?:non)?(?:{'|'.join(map(re.escape, stems))}){_CLAUSE}", re.I)
