"""The one matcher of known values, for the gate, the proxy and the audit."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache

import regex

from gates.detectors.base import Candidate, to_source_offsets
from gates.known.common_words import is_ordinary_word, is_title_or_particle
from gates.known.entries import Entry, Place
from gates.pacing import allow_pause
from gates.text.mask_format import HIDDEN, MASK
from gates.text.normalise import normalised, skeleton
from gates.text.values import Value

__all__ = ["KNOWN_RULE", "RESPELT_RULE", "KnownValues", "Reach"]

KNOWN_RULE = "known-value"
RESPELT_RULE = "known-name-respelt"
"""A name in another case or inside an id. It must be restored as it was written, so it has a mask of its own."""

# Where findings overlap, a rule that knows a value's shape outranks a repeat, and a guess does not.
_PRIORITY = 76
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
# Digits, or one character of a script without spaces, or one word of an identifier in any convention.
_ATOM = regex.compile(
    rf"""
      \d+
    | [{_UNSPACED}]
    | \p{{Lu}}+ (?![\p{{Ll}}\p{{M}}])                                            # capitals, as in HTTPServer
    | (?![{_UNSPACED}]) \p{{L}} (?: [\p{{Ll}}\p{{M}}] | (?![{_UNSPACED}])\p{{Lo}} )*  # a word, up to the next capital
    """,
    regex.VERBOSE,
)
_ASCII_ATOM = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_NAME_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")
_WORD_BEFORE = regex.compile(r"(?r)(?P<word>\p{L}+)(?P<gap>[ _.-]?)\Z")
_WORD_AFTER = regex.compile(r"(?P<gap>[ _.-]?)(?P<word>\p{L}+)")
# A sign of escapes that only a reader can undo.
_ENCODING = re.compile(r"\\[xu]|(?i:transfer-encoding)")
_LONGEST_NAME_WORD = 40
# A secret with hardly a letter or a digit is followed only if it is this long.
_SHORTEST_SYMBOL_SECRET = 5
# These bound memory and time.
_MAX_VALUES = 300_000
_LONGEST_VALUE = 8192
_MAX_SPELLINGS = 8
# Up to this many, it is quickest to search a text for each value in turn.
_FEW_VALUES = 64
_PREFIX_LENGTH = 2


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


class KnownValues:
    """A set of values that have been found, which can be searched for in other texts.

    A value is looked up by its letters and digits, so it is found through escapes, in any layout, and inside ids. The
    time to search a text does not grow with the number of values.
    """

    def __init__(self) -> None:
        self._entries: dict[str, list[Entry]] = {}
        """The entries, by the skeleton of their spelling."""
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the keys of `_entries`, by how they start."""
        self._symbol_secrets: dict[str, Entry] = {}
        """Secrets that have hardly a letter or a digit."""

    def __bool__(self) -> bool:
        return bool(self._entries or self._symbol_secrets)

    def add(self, kind: str, spelling: str, score: float = 1.0) -> bool:
        """Keep a value, and each word of a name. Returns whether any of that was new."""
        allow_pause()
        if len(spelling) > _LONGEST_VALUE or len(self._entries) >= _MAX_VALUES:
            return False
        plain = normalised(spelling).text.strip()
        entries = [Entry(kind, plain, score, is_name_word=kind == "name" and plain.isalpha())]
        if kind == "name" and not plain.isalpha():
            entries += [Entry(kind, word, score, is_name_word=True) for word in _telling_words(plain)]
        were_new = [self._add(entry) for entry in entries]
        return any(were_new)

    def _add(self, entry: Entry) -> bool:
        """Index one entry, and return whether it was new. A spreadsheet's `.0` is no part of a number."""
        key = skeleton(entry.spelling.removesuffix(".0"))
        if len(key) < _PREFIX_LENGTH:
            is_new = len(entry.spelling) >= _SHORTEST_SYMBOL_SECRET and entry.spelling not in self._symbol_secrets
            if is_new and len(self._symbol_secrets) < _FEW_VALUES:
                self._symbol_secrets[entry.spelling] = entry
            return is_new
        spellings = self._entries.setdefault(key, [])
        is_known = any(other.type == entry.type and other.spelling == entry.spelling for other in spellings)
        if is_known or len(spellings) >= _MAX_SPELLINGS:
            return False
        spellings.append(entry)
        self._lengths.setdefault(key[:_PREFIX_LENGTH], set()).add(len(key))
        return True

    def may_be_in(self, text: str) -> bool:
        """Whether a text may hold a known value, however it is escaped. It is a quick test that errs towards yes."""
        if len(self._entries) > _FEW_VALUES or self._symbol_secrets or _ENCODING.search(text):
            return bool(self)
        letters = skeleton(normalised(text).text)
        return any(key in letters for key in self._entries)

    def find_in(self, value: Value, reach: Reach, masked: Sequence[tuple[int, int]] = ()) -> list[Candidate]:
        """Return the places of known values in a value, except within the ordered spans that are `masked` already.

        The value's kind narrows that. In syntax, which is what stands between values, only whole and unmistakable
        matches count. In a program's comments, which are prose, a match inside a variable's name does not.
        """
        allow_pause()
        # An identifier may share a name or a word with a person, and must stay as it is.
        if value.kind == "syntax" and reach < Reach.ALL:
            reach = min(reach, Reach.UNMISTAKABLE)
        candidates = [candidate for candidate, _ in self.matches(value.text, reach, masked)]
        if value.kind == "syntax":
            return [match for match in candidates if not Place(value.text, match.start, match.end).is_in_a_word]
        if value.kind == "key" and candidates and value.text.isalpha() and is_ordinary_word(value.text.lower()):
            return []
        if value.in_code and value.kind == "prose":
            places = ((match, Place(value.text, match.start, match.end)) for match in candidates)
            return [match for match, place in places if place.stands_alone and not place.is_in_a_variable]
        return candidates

    def matches(self, text: str, reach: Reach, masked: Sequence[tuple[int, int]] = ()) -> list[tuple[Candidate, str]]:
        """The places of known values in a text, each with the value that it holds. Masks hold none."""
        if not self or reach == Reach.NONE:
            return []
        plain = normalised(MASK.sub(lambda mask: HIDDEN * len(mask[0]), text))
        matches = []
        for place, entry in self._places(plain.text):
            allow_pause()
            start, end = plain.span(place.start, place.end)
            span_before = bisect_right(masked, (start, len(text))) - 1
            if span_before >= 0 and masked[span_before][1] >= end:
                continue
            needed = self._reach_needed(place, entry)
            if needed is not None and needed <= reach:
                (candidate,) = to_source_offsets([_candidate(place, entry)], plain)
                matches.append((candidate, entry.spelling))
        return matches

    def _places(self, text: str) -> Iterator[tuple[Place, Entry]]:
        """Yield each stretch of whole words or numbers that has the letters and digits of an entry, and that entry."""
        for spelling, entry in self._symbol_secrets.items():
            for sign in re.finditer(re.escape(spelling), text):
                yield Place(text, *sign.span()), entry
        if len(self._entries) <= _FEW_VALUES:
            letters = skeleton(text)
            if not any(key in letters for key in self._entries):
                return
        atom_pattern = _ASCII_ATOM if text.isascii() else _ATOM
        atoms = list(atom_pattern.finditer(text))
        pieces = [_skeleton(atom[0]) for atom in atoms]
        letters = "".join(pieces)
        starts, ends = _offsets(pieces, atoms)
        for offset, start in starts.items():
            for length in self._lengths.get(letters[offset : offset + _PREFIX_LENGTH], ()):
                if offset + length in ends:
                    for entry in self._entries.get(letters[offset : offset + length], ()):
                        yield Place(text, start, ends[offset + length]), entry

    def _reach_needed(self, place: Place, entry: Entry) -> Reach | None:
        """Return the least reach at which a place counts as this entry, or None if it never does.

        The place has the entry's letters and digits, and must also part them into the same words. One that is not
        distinctive must be spelt exactly as the entry's `core`, which is its spelling without marks at the ends.
        """
        if entry.is_long_number:
            return Reach.UNMISTAKABLE if place.is_whole_number else None
        if not entry.has_the_words_of(place.written):
            return None
        if entry.is_name_word:
            is_distinctive = self._has_name_beside(place) or place.can_only_be_a_name
        else:
            is_distinctive = entry.is_distinctive and (entry.type == "name" or place.stands_alone)
        if is_distinctive:
            return Reach.USUAL if entry.may_be_an_identifier and " " not in place.written else Reach.UNMISTAKABLE
        return Reach.ALL if place.written == entry.core and place.stands_alone else None

    def _has_name_beside(self, place: Place) -> bool:
        """Whether another word of a name is joined to this one, as in an id, or stands next to it with a capital."""
        before = _WORD_BEFORE.search(place.text, max(0, place.start - _LONGEST_NAME_WORD), place.start)
        after = _WORD_AFTER.match(place.text, place.end)
        for neighbour in filter(None, (before, after)):
            is_joined = neighbour["gap"] in ("_", ".", "-") or (place.written.istitle() and neighbour["word"].istitle())
            if is_joined and any(entry.is_name_word for entry in self._entries.get(skeleton(neighbour["word"]), ())):
                return True
        return False


_skeleton = lru_cache(65_536)(skeleton)


def _telling_words(name: str) -> list[str]:
    """The words of a name by which its bearer may be called alone."""
    words = _NAME_WORD.findall(name)
    words = [word for word in words[:-1] if not is_title_or_particle(word)] + words[-1:]
    return [word for word in words if name.islower() or not word.islower()]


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


def _candidate(place: Place, entry: Entry) -> Candidate:
    """Make the candidate for a place. It takes in the marks at the value's ends, such as a `+`, if they are there."""
    start = place.start
    end = place.end
    if entry.core:
        opening, _, closing = entry.spelling.partition(entry.core)
        if place.text.endswith(opening, 0, start):
            start -= len(opening)
        if place.text.startswith(closing, end):
            end += len(closing)
    is_respelt = entry.type == "name" and place.written != entry.core
    rule = RESPELT_RULE if is_respelt else KNOWN_RULE
    return Candidate(entry.type, start, end, entry.score, "known", rule, _PRIORITY)
