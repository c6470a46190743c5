"""Follows the values that a prompt holds into a text, through reformatting, parts and disguises."""

import base64
import binascii
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gates.detectors.base import Candidate
from gates.known.giveaways import NUMBER_TYPES, gives_away
from gates.known.miscopied import Miscopied
from gates.known.scattered import Scattered
from gates.known.tokens import Atom, is_spoken, spoken_atoms, written_atoms
from gates.known.variants import ValueForms
from gates.text.normalise import skeleton
from protocols.pii import tier

__all__ = ["MISCOPIED_RULE", "Disguises", "Match"]

MISCOPIED_RULE = "prompt-value-miscopied"
# Above that of a rule that guesses a number's type from its layout, since here the type is known.
_PRIORITY = 87

# Atoms that are more characters apart than this are not read together.
_WIDEST_GAP = 8
# A stream waits for no longer a word than this to end.
_LONGEST_WORD = 64
# How far after the start of a value its rest is looked for. A stream keeps at least this much of what it has released.
_REST_REACH = 320
_LONGEST_FORM = 1024
# Forms are looked up by their pieces of up to this length.
_KEY_LENGTH = 4
# A shorter form would turn up by chance inside a longer word or number.
_SHORTEST_EMBEDDED = 7
_MAY_BE_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")

_AwaitedRests: TypeAlias = dict[tuple[ValueForms, str], int]
"""For each value that a text has begun to give away, and the rest of that form, the last place where it counts."""


class Match(NamedTuple):
    """A place that gives a value away, and that value."""

    candidate: Candidate
    value: str


class Disguises:
    """Finds the places where a text gives one of some known values away, however it is written there.

    The text is cut into atoms, which are runs of letters or of digits. Neighbouring atoms are put together, and looked
    up among the pieces of each value's forms.
    """

    def __init__(self, values: Iterable[ValueForms]) -> None:
        # If a piece belongs to several values, the most sensitive one takes it.
        self._values = sorted(values, key=lambda value: (tier(value.type), value.score), reverse=True)
        self._index: dict[str, dict[ValueForms, str]] = defaultdict(dict)
        """For each short piece, the values that have it, each with all its forms in one string."""
        for value in self._values:
            forms = " ".join(value.wholes | value.parts)
            for key in _short_pieces(forms):
                self._index[key][value] = forms
        self._scattered = Scattered(self._values)
        self._miscopied = Miscopied(value for value in self._values if value.type in NUMBER_TYPES)
        self._values_with = lru_cache(16_384)(self._look_up_values_with)

    def matches(self, text: str) -> Iterator[Match]:
        """Yield each place of a normalised text that gives a value away. Places may overlap."""
        if not self._values:
            return
        for atoms in _readings(text):
            yield from self._run_matches(text, atoms)
            for value, atom in self._scattered.pieces(atoms):
                yield _match(value, atom.start, atom.end, "prompt-value-scattered")
            for value, start, end in self._miscopied.spans(atoms):
                yield _match(value, start, end, MISCOPIED_RULE)
        yield from self._encoded_matches(text)

    def unsettled_from(self, text: str) -> int:
        """Return the first place of a growing text that more text could make part of a match."""
        if not self._values:
            return len(text)
        tail_start = max(0, len(text) - _LONGEST_FORM)
        return tail_start + min(self._open_starts(text[tail_start:]))

    def _open_starts(self, text: str) -> Iterator[int]:
        """Yield the start of everything at the end of a text that more text could make a match of."""
        atoms = written_atoms(text)
        # The last word may be unfinished, and a number's words are read with those that follow.
        settled_end = len(text)
        for atom in reversed(atoms):
            may_change = atom.end == len(text) or is_spoken(atom.text)
            if not may_change or settled_end - atom.end > _WIDEST_GAP:
                break
            settled_end = atom.start
        yield settled_end
        # An unfinished word may also continue a run that ends in such words, read as they are written.
        finished_atoms = [atom for atom in atoms if atom.end < len(text)]
        yield from self._open_run_starts(finished_atoms, len(text), _LONGEST_WORD)
        for reading in _readings(text[:settled_end]):
            yield from self._open_run_starts(reading, settled_end, _WIDEST_GAP + len("0x"))
            yield from self._scattered.open_starts(reading, settled_end)
            yield self._miscopied.open_start(reading, settled_end)

    def _open_run_starts(self, atoms: Sequence[Atom], end: int, reach: int) -> Iterator[int]:
        """Yield the start of each final run of atoms that is a piece of a form, if it ends within `reach` of `end`."""
        if not atoms or end - atoms[-1].end > reach:
            return
        piece = ""
        for atom in reversed(atoms):
            piece = atom.text + piece
            if not self._values_with(piece):
                return
            yield atom.start
            if atom.gap > _WIDEST_GAP:
                return

    def _look_up_values_with(self, piece: str) -> tuple[ValueForms, ...]:
        """Return the values that have this piece in one of their forms, the most sensitive first."""
        candidates = self._index.get(piece[:_KEY_LENGTH], {})
        return tuple(value for value, forms in candidates.items() if piece in forms)

    def _run_matches(self, text: str, atoms: Sequence[Atom]) -> Iterator[Match]:
        """Yield the longest runs of neighbouring atoms that give a value away, from left to right."""
        awaited: _AwaitedRests = {}
        first = 0
        while first < len(atoms):
            value, last = self._longest_run(text, atoms, first, awaited)
            value = value or self._value_embedded_in(atoms[first].text)
            if value:
                yield _match(value, atoms[first].start, atoms[last].end, "prompt-value")
            first = last + 1

    def _longest_run(
        self, text: str, atoms: Sequence[Atom], first: int, awaited: _AwaitedRests
    ) -> tuple[ValueForms | None, int]:
        """Return the value that the longest run from atom `first` on gives away, and the index of its last atom.

        They are None and `first` if no run does. Once a run has given the start of a form away, the rest of that form
        is `awaited`, and counts however short it is.
        """
        start = atoms[first].start
        longest: tuple[ValueForms | None, int] = (None, first)
        piece = ""
        for last in range(first, len(atoms)):
            is_several_atoms = last > first
            if is_several_atoms and atoms[last].gap > _WIDEST_GAP:
                break
            piece += atoms[last].text
            values = self._values_with(piece)
            if not values:
                break
            shown = text[start : atoms[last].end]
            for value in values:
                if gives_away(value, piece, shown, is_several_atoms) or awaited.get((value, piece), -1) >= start:
                    for form in value.wholes:
                        if form.startswith(piece):
                            awaited[value, form[len(piece) :]] = start + _REST_REACH
                    longest = (value, last)
                    break
        return longest

    def _value_embedded_in(self, word: str) -> ValueForms | None:
        """Return a value that lies inside a longer word or number, as a phone number does after a country code."""
        if len(word) <= _SHORTEST_EMBEDDED:
            return None
        for start in range(len(word) - _SHORTEST_EMBEDDED + 1):
            for value in self._values_with(word[start : start + _SHORTEST_EMBEDDED]):
                if word.isdecimal() or _holds_whole(word, value, _SHORTEST_EMBEDDED):
                    return value
        return None

    def _encoded_matches(self, text: str) -> Iterator[Match]:
        """Yield each word that holds a whole value in base64 or in hexadecimal."""
        for match in _MAY_BE_ENCODED.finditer(text):
            word = match[0]
            is_plain_word = word[1:].islower() and word.isalpha()
            if is_plain_word:
                continue
            for decoded in _decodings(word.rstrip("=")):
                if value := self._value_whole_in(skeleton(decoded)):
                    yield _match(value, *match.span(), "prompt-value-encoded")

    def _value_whole_in(self, letters: str) -> ValueForms | None:
        """Return the most sensitive value of which a skeleton holds a whole form."""
        candidates: set[ValueForms] = set()
        for start in range(len(letters) - _KEY_LENGTH + 1):
            candidates.update(self._index.get(letters[start : start + _KEY_LENGTH], ()))
        values = [value for value in candidates if _holds_whole(letters, value, _KEY_LENGTH)]
        return min(values, key=self._values.index, default=None)


def _short_pieces(text: str) -> set[str]:
    """Every stretch of a text that is short enough to be a key of the index."""
    lengths = range(1, _KEY_LENGTH + 1)
    return {text[start : start + length] for start in range(len(text)) for length in lengths}


def _holds_whole(letters: str, value: ValueForms, shortest: int) -> bool:
    """Whether a skeleton holds a whole form of a value that is at least this long."""
    return any(len(form) >= shortest and form in letters for form in value.wholes)


def _readings(text: str) -> Iterator[Sequence[Atom]]:
    """Yield a text's atoms as they are written and then, if any could spell something out, as they are spoken."""
    atoms = written_atoms(text)
    yield atoms
    if any(is_spoken(atom.text) for atom in atoms):
        yield list(spoken_atoms(atoms))


def _decodings(word: str) -> Iterator[str]:
    """Yield what a word means in base64, from each of the four places where a group may start, and in hexadecimal."""
    standard = word.replace("-", "+").replace("_", "/")
    for start in range(4):
        with suppress(binascii.Error):
            yield base64.b64decode(standard[start:] + "==").decode(errors="ignore")
    with suppress(ValueError):
        yield bytes.fromhex(word).decode(errors="ignore")


def _match(value: ValueForms, start: int, end: int, rule: str) -> Match:
    """Make the match of a value that this rule has found from `start` to `end`."""
    priority = _PRIORITY
    # A name is often a piece of something more sensitive, such as an email address, which then names the type.
    if tier(value.type) == "A":
        priority = Candidate._field_defaults["priority"] + 1
    return Match(Candidate(value.type, start, end, value.score, "prompt", rule, priority), value.value)
