"""The one matcher of known values, for the gate, the proxy and the audit."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import regex

from gates.detectors.base import Candidate, to_source_offsets
from gates.known.common_words import is_common, is_ordinary_word, is_reserved
from gates.text.mask_format import HIDDEN, MASK
from gates.text.normalise import normalised, skeleton
from gates.text.values import Value

__all__ = ["KNOWN_RULE", "RESPELT_RULE", "KnownValues", "Reach"]

KNOWN_RULE = "known-value"
RESPELT_RULE = "known-name-respelt"
"""A name in another case or inside an id. It must be restored as it was written, so it has a mask of its own."""

_PRIORITY = 76
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
# Digits, or one character of a script without spaces, or one word of an identifier in any convention.
_ATOM = regex.compile(
    rf"\d+|[{_UNSPACED}]|\p{{Lu}}+(?![\p{{Ll}}\p{{M}}])|(?![{_UNSPACED}])\p{{L}}(?:[\p{{Ll}}\p{{M}}]|(?![{_UNSPACED}])\p{{Lo}})*"
)
_ASCII_ATOM = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_NUMBER_TYPES = ("ssn", "credit_card", "phone", "account_number", "id_number")
_NUMBER_GAP = re.compile(r"[ ./()_-]{0,2}|-?\r?\n")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:\n])[\s*\"'#>-]*\Z")
_ENCODING = re.compile(r"\\[xu]|(?i:transfer-encoding)")
_ID_NUMBER = re.compile(r"[_.-]?\d\d")
# Shorter values turn up by chance.
_FEWEST_DIGITS = 6
_FEWEST_CHARACTERS = 4
_RARE = 3.0
# These bound memory and time.
_MOST_VALUES = 300_000
_LONGEST_VALUE = 8192
_MOST_ALIKE = 8
_FEW_VALUES = 64
_PREFIX = 2


class Reach(IntEnum):
    """How readily a known value is matched in a text. Each takes in those before it."""

    NONE = 0
    """For an id or a model's name, which could hold one by chance."""
    UNMISTAKABLE = 1
    """Neither a name nor a plain word, which an identifier or a schema could be too."""
    USUAL = 2
    """Whatever is distinctive. Not a job, a sex or a common word."""
    ALL = 3
    """Even those, as they were spelt."""


class _Entry(NamedTuple):
    type: str
    spelling: str
    score: float
    is_name_word: bool = False


class _Place(NamedTuple):
    """Where a text holds an entry's letters and digits."""

    text: str
    start: int
    end: int

    @property
    def shown(self) -> str:
        return self.text[self.start : self.end]


class KnownValues:
    """A value is looked up by its letters and digits, so it is found through escapes, in any layout, and inside ids.

    The time to search a text does not grow with the number of values.
    """

    def __init__(self) -> None:
        self._entries: dict[str, list[_Entry]] = {}
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the keys of `_entries`, by how they start."""
        self._signs: dict[str, _Entry] = {}
        """Secrets that have hardly a letter or a digit."""

    def __bool__(self) -> bool:
        return bool(self._entries or self._signs)

    def add(self, kind: str, spelling: str, score: float = 1.0) -> bool:
        """Keep a value, and each word of a name. Returns whether that was news."""
        if len(spelling) > _LONGEST_VALUE or len(self._entries) >= _MOST_VALUES:
            return False
        plain = normalised(spelling).text.strip()
        entries = [_Entry(kind, plain, score, is_name_word=kind == "name" and plain.isalpha())]
        if kind == "name" and not plain.isalpha():
            words = regex.findall(r"[\p{L}\p{M}]{2,}", plain)
            is_cased = not plain.islower()
            entries += [_Entry(kind, word, score, True) for word in words if not (is_cased and word.islower())]
        return sum(self._add(entry) for entry in entries) > 0

    def _add(self, entry: _Entry) -> bool:
        key = skeleton(entry.spelling.removesuffix(".0"))
        if len(key) < _PREFIX:
            is_new = len(entry.spelling) > _FEWEST_CHARACTERS and entry.spelling not in self._signs
            if is_new and len(self._signs) < _FEW_VALUES:
                self._signs[entry.spelling] = entry
            return is_new
        alike = self._entries.setdefault(key, [])
        if len(alike) >= _MOST_ALIKE or any(other[:2] == entry[:2] for other in alike):
            return False
        alike.append(entry)
        self._lengths.setdefault(key[:_PREFIX], set()).add(len(key))
        return True

    def may_be_in(self, text: str) -> bool:
        """A quick test, which is false for most texts that hold no known value, however they are escaped."""
        if len(self._entries) > _FEW_VALUES or self._signs or _ENCODING.search(text):
            return bool(self)
        letters = skeleton(normalised(text).text)
        return any(key in letters for key in self._entries)

    def find_in(self, value: Value, reach: Reach, found: Sequence[tuple[int, int]] = ()) -> list[Candidate]:
        """The places of known values in a value, but for those within the ordered spans that are `found` already."""
        # An identifier may share a name or a word with a person, and must stay as it is.
        if value.kind == "syntax" and reach < Reach.ALL:
            reach = min(reach, Reach.UNMISTAKABLE)
        return [candidate for candidate, _ in self.matches(value.text, reach, found)]

    def matches(self, text: str, reach: Reach, found: Sequence[tuple[int, int]] = ()) -> list[tuple[Candidate, str]]:
        """The places of known values in a text, each with the value that it holds. Masks hold none."""
        if not self or reach == Reach.NONE:
            return []
        plain = normalised(MASK.sub(lambda mask: HIDDEN * len(mask[0]), text))
        matches = []
        for place, entry in self._places(plain.text):
            start, end = plain.span(place.start, place.end)
            before = bisect_right(found, (start, len(text))) - 1
            if (before >= 0 and found[before][1] >= end) or self._reach_needed(place, entry) > reach:
                continue
            matches.append((to_source_offsets([_candidate(place, entry)], plain)[0], entry.spelling))
        return matches

    def _places(self, text: str) -> Iterator[tuple[_Place, _Entry]]:
        for spelling, entry in self._signs.items():
            for sign in re.finditer(re.escape(spelling), text):
                yield _Place(text, *sign.span()), entry
        if len(self._entries) <= _FEW_VALUES:
            letters = skeleton(text)
            if not any(key in letters for key in self._entries):
                return
        atoms = list((_ASCII_ATOM if text.isascii() else _ATOM).finditer(text))
        pieces = [_skeleton(atom[0]) for atom in atoms]
        letters = "".join(pieces)
        starts, ends = _offsets(pieces, atoms)
        for offset, start in starts.items():
            for length in self._lengths.get(letters[offset : offset + _PREFIX], ()):
                if offset + length in ends:
                    for entry in self._entries.get(letters[offset : offset + length], ()):
                        yield _Place(text, start, ends[offset + length]), entry

    def _reach_needed(self, place: _Place, entry: _Entry) -> int:
        """More than any reach if the place is not the value at all."""
        if _is_distinctive_number(entry):
            return Reach.UNMISTAKABLE if _is_whole_number(place) else Reach.ALL + 1
        if not _has_same_words(place.shown, entry):
            return Reach.ALL + 1
        if entry.is_name_word:
            is_distinctive = self._is_a_name_here(place)
        else:
            is_distinctive = _is_distinctive(entry) and (entry.type == "name" or _stands_alone(place))
        if not is_distinctive:
            is_as_spelt = place.shown == _core(entry.spelling) and _stands_alone(place)
            return Reach.ALL if is_as_spelt else Reach.ALL + 1
        is_wordy = entry.type in ("name", "company") or entry.spelling.replace("_", "").isalpha()
        return Reach.USUAL if is_wordy else Reach.UNMISTAKABLE

    def _is_a_name_here(self, place: _Place) -> bool:
        """A name that is also a word, such as Brown, counts only where it cannot be that word."""
        shown = place.shown
        if self._has_name_beside(place):
            return True
        if is_reserved(shown) or (len(shown) < 3 and shown.isascii() and not shown.istitle()):
            return False
        if not is_ordinary_word(shown.lower()):
            return True
        if _ID_NUMBER.match(place.text, place.end) or (shown == place.text.strip() and shown.istitle()):
            return True
        is_first = _SENTENCE_START.search(place.text, max(0, place.start - 8), place.start)
        return shown.istitle() and _stands_alone(place) and not is_first

    def _has_name_beside(self, place: _Place) -> bool:
        """Whether another word of a name is joined to this one, as in an id, or stands next to it with a capital."""
        gap = r"[ _.-]?" if place.shown.istitle() else r"[_.-]"
        after = re.compile(rf"{gap}([^\W\d_]+)").match(place.text, place.end)
        before = re.search(rf"([^\W\d_]+){gap}\Z", place.text[max(0, place.start - 40) : place.start])
        neighbours = [skeleton(neighbour[1]) for neighbour in (before, after) if neighbour]
        return any(entry.is_name_word for neighbour in neighbours for entry in self._entries.get(neighbour, ()))


_skeleton = lru_cache(65_536)(skeleton)


def _offsets(pieces: Sequence[str], atoms: Sequence[re.Match[str]]) -> tuple[dict[int, int], dict[int, int]]:
    """Where each atom starts and ends in the text, by where it starts and ends among the text's letters and digits."""
    starts = {}
    ends = {}
    offset = 0
    for piece, atom in zip(pieces, atoms, strict=True):
        starts[offset] = atom.start()
        offset += len(piece)
        ends[offset] = atom.end()
    return starts, ends


def _candidate(place: _Place, entry: _Entry) -> Candidate:
    """With the signs that the value starts and ends with, as a password or a phone number may, where they are there."""
    core = _core(entry.spelling)
    opening, _, closing = entry.spelling.partition(core) if core else ("", "", "")
    start = place.start - len(opening) * place.text.endswith(opening, 0, place.start)
    end = place.end + len(closing) * place.text.startswith(closing, place.end)
    is_respelt = entry.type == "name" and place.shown != core
    return Candidate(
        entry.type, start, end, entry.score, "known", RESPELT_RULE if is_respelt else KNOWN_RULE, _PRIORITY
    )


def _core(spelling: str) -> str:
    """From the first letter or digit to the last."""
    core = regex.search(r"(?s)[\p{L}\d](?:.*[\p{L}\d]\p{M}*)?", spelling)
    return core[0] if core else ""


def _is_distinctive_number(entry: _Entry) -> bool:
    digits = sum(character.isdecimal() for character in entry.spelling)
    return entry.type in _NUMBER_TYPES and digits >= _FEWEST_DIGITS - any(map(str.isalpha, entry.spelling))


def _is_whole_number(place: _Place) -> bool:
    """Whether digits are grouped as one number may be, and are no part of a decimal."""
    gaps = re.split(r"[^\W_]+", place.shown)
    is_fraction = re.fullmatch(r"\d\.", place.text[max(0, place.start - 2) : place.start])
    has_fraction = re.match(r"\.(?!0\b)\d", place.text[place.end : place.end + 3])
    return all(_NUMBER_GAP.fullmatch(gap) for gap in gaps) and not (is_fraction or has_fraction)


def _has_same_words(shown: str, entry: _Entry) -> bool:
    """Case counts only in a secret. What parts two words does not count, since URLs and ids have their own ways."""
    shown_words, words = (regex.findall(r"[\p{L}\p{M}\d]+", text) for text in (shown, entry.spelling))
    if regex.search(rf"[^\p{{L}}\p{{M}}\d\s]{{6}}|\n\s*\n|{HIDDEN}", shown) and shown not in entry.spelling:
        return False
    if entry.type == "secret":
        return shown_words == words
    if entry.type == "name" and len(shown_words) == 1:
        return True
    return [*map(skeleton, shown_words)] == [*map(skeleton, words)]


def _is_distinctive(entry: _Entry) -> bool:
    """Whether a value that is neither a long number nor one word of a name is unlikely to be anything else."""
    spelling = entry.spelling
    if entry.type in ("job_title", "sex") or (len(spelling) < _FEWEST_CHARACTERS and spelling.isascii()):
        return False
    words = regex.findall(r"\p{L}+", spelling)
    digits = sum(character.isdecimal() for character in spelling)
    if not words:
        return digits >= _FEWEST_DIGITS or not digits or entry.type == "ip_address"
    if digits or "@" in spelling:
        return True
    if entry.type in ("name", "secret") and len(words) > 1:
        return True
    if entry.type == "secret" and not spelling.isalpha():
        return not is_reserved(words[0])
    return not all(is_reserved(word) or is_common(word, _RARE) for word in words)


def _stands_alone(place: _Place) -> bool:
    """Whether the place is no piece of a longer word, as `Token` is of `getToken`."""
    is_word = place.shown.isalpha() and place.shown.isascii()
    neighbours = place.text[place.start - 1 : place.start] + place.text[place.end : place.end + 1]
    return not (is_word and any(character.isalnum() or character == "_" for character in neighbours))
