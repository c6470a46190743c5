"""Follows the values that a prompt holds into a text, through reformatting, parts and disguises."""

import base64
import binascii
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gates.detectors.base import Candidate
from gates.known.common_words import is_common
from gates.known.miscopied import Miscopied
from gates.known.scattered import Scattered
from gates.known.tokens import Atom, is_spoken, spoken, written
from gates.known.variants import Known
from gates.text.normalise import skeleton
from protocols.pii import tier

__all__ = ["MISCOPIED_RULE", "Disguises", "Match"]

MISCOPIED_RULE = "prompt-value-miscopied"
# Above that of a rule that guesses a number's type from its layout, since here the type is known.
_PRIORITY = 87

_WIDEST_GAP, _LONGEST_WORD = 8, 64
# A stream keeps at least this much of what it has released.
_REST_REACH = 320
# No form of a value is longer than this.
_TAIL = 1024
_KEY = 4
"""Forms are looked up by their pieces of up to this length."""
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")
_NUMBERS = ("phone", "credit_card", "ssn", "account_number", "id_number")


class Match(NamedTuple):
    """A place that gives a value away, and that value."""

    candidate: Candidate
    value: str


class Disguises:
    """A value shows as a run of whole atoms that, put together, are a piece of one of its forms."""

    def __init__(self, values: Iterable[Known]) -> None:
        self._values = sorted(values, key=lambda each: (tier(each.type), each.score), reverse=True)
        self._index: dict[str, dict[Known, str]] = defaultdict(dict)
        for value in self._values:
            forms = " ".join(value.wholes | value.parts)
            for key in {forms[start : start + length] for start in range(len(forms)) for length in range(1, _KEY + 1)}:
                self._index[key][value] = forms
        self._scattered = Scattered(self._values)
        self._miscopied = Miscopied(each for each in self._values if each.type in _NUMBERS)
        self._holders = lru_cache(16_384)(self._holders_uncached)

    def matches(self, text: str) -> Iterator[Match]:
        """All that gives a value away in a plain text."""
        if not self._values:
            return
        for atoms in _readings(text):
            yield from self._runs(text, atoms)
            for value, atom in self._scattered.pieces(atoms):
                yield _match(value, atom.start, atom.end, "prompt-value-scattered")
            for value, start, end in self._miscopied.spans(atoms):
                yield _match(value, start, end, MISCOPIED_RULE)
        yield from self._encoded(text)

    def unsettled_from(self, text: str) -> int:
        """Where the first run starts that more text could continue."""
        if not self._values:
            return len(text)
        first = max(0, len(text) - _TAIL)
        return first + min(self._open_starts(text[first:]))

    def _open_starts(self, text: str) -> Iterator[int]:
        atoms, frontier = written(text), len(text)
        # The last word may be unfinished, and a number's words are read with those that follow.
        for atom in reversed(atoms):
            if frontier - atom.end > _WIDEST_GAP or not (atom.end == len(text) or is_spoken(atom.text)):
                break
            frontier = atom.start
        yield frontier
        # An unfinished word may also continue a run that ends in such words, read as they are written.
        yield from self._starts_of([each for each in atoms if each.end < len(text)], len(text), _LONGEST_WORD)
        for reading in _readings(text[:frontier]):
            yield from self._starts_of(reading, frontier, _WIDEST_GAP + len("0x"))
            yield from self._scattered.open_starts(reading, frontier)
            yield self._miscopied.open_start(reading, frontier)

    def _starts_of(self, atoms: Sequence[Atom], end: int, reach: int) -> Iterator[int]:
        piece = ""
        for atom in reversed(atoms if atoms and end - atoms[-1].end <= reach else []):
            if not self._holders(piece := atom.text + piece):
                return
            yield atom.start
            if atom.gap > _WIDEST_GAP:
                return

    def _holders_uncached(self, piece: str) -> tuple[Known, ...]:
        return tuple(value for value, forms in self._index.get(piece[:_KEY], {}).items() if piece in forms)

    def _runs(self, text: str, atoms: Sequence[Atom]) -> Iterator[Match]:
        first, begun = 0, dict[tuple[Known, str], int]()
        while first < len(atoms):
            piece, best = "", None
            for last in range(first, len(atoms)):
                if last > first and atoms[last].gap > _WIDEST_GAP:
                    break
                if not (holders := self._holders(piece := piece + atoms[last].text)):
                    break
                shown = text[atoms[first].start : atoms[last].end]
                for value in holders:
                    if _tells(value, piece, shown, last > first) or begun.get((value, piece), -1) >= atoms[first].start:
                        # Where a value was begun, the rest of it gives it away, however short.
                        rests = (form[len(piece) :] for form in value.wholes if form.startswith(piece))
                        begun |= {(value, rest): atoms[first].start + _REST_REACH for rest in rests}
                        best = last, value
                        break
            if not best and (stuck := self._inside(atoms[first].text)):
                best = first, stuck
            if best:
                yield _match(best[1], atoms[first].start, atoms[best[0]].end, "prompt-value")
            first = best[0] + 1 if best else first + 1

    def _inside(self, atom: str) -> Known | None:
        """A value that something is stuck to, such as a country code."""
        for start in range(len(atom) - 6) if len(atom) > 7 else ():
            for value in self._holders(atom[start : start + 7]):
                if atom.isdecimal() or any(len(form) >= 7 and form in atom for form in value.wholes):
                    return value
        return None

    def _encoded(self, text: str) -> Iterator[Match]:
        for found in _ENCODED.finditer(text):
            if not found[0][1:].islower() or not found[0].isalpha():
                for decoded in _decodings(found[0].rstrip("=")):
                    own = skeleton(decoded)
                    keys = {own[start : start + _KEY] for start in range(len(own))} if len(own) >= _KEY else ()
                    holders = {value for key in keys for value in self._index.get(key, ())}
                    if told := [
                        each for each in holders if any(len(form) >= _KEY and form in own for form in each.wholes)
                    ]:
                        yield _match(min(told, key=self._values.index), *found.span(), "prompt-value-encoded")


def _readings(text: str) -> Iterator[Sequence[Atom]]:
    yield (atoms := written(text))
    if any(is_spoken(atom.text) for atom in atoms):
        yield list(spoken(atoms))


def _tells(value: Known, piece: str, shown: str, several: bool) -> bool:
    """Whether a piece of one of a value's forms gives the value away."""
    if piece in value.wholes:
        return True
    if piece in value.parts:
        # "Will" and "Brown" are names only with their capitals.
        return value.type != "name" or (not several and (shown[0].isupper() or not is_common(piece))) or len(piece) >= 5
    within = [form for form in value.wholes if piece in form]
    at_an_end = any(form.startswith(piece) or form.endswith(piece) for form in within)
    if not within or value.type == "sex":
        return False
    if value.type in _NUMBERS:
        return len(piece) >= (6 if "\n" in shown or not piece.isdecimal() else 4) and not piece.isalpha()
    if value.type in ("ip_address", "mac_address"):
        edge = value.value.lower().startswith(shown.lower()) or value.value.lower().endswith(shown.lower())
        return len(piece) >= (4 if several else 6) or (several and edge and len(piece) >= 3)
    if value.type == "date_of_birth":
        return at_an_end and several and len(piece) >= 4 and value.value.startswith(shown)
    if value.type == "email" and piece in skeleton(value.value.partition("@")[2]):
        return False
    return (
        at_an_end
        and len(piece) >= 4
        and not all(is_common(word.text) and len(word.text) > 1 for word in written(shown))
    )


def _decodings(word: str) -> Iterator[str]:
    """Base64 from each place that it may start at, and hexadecimal."""
    standard = word.replace("-", "+").replace("_", "/")
    for start in range(4):
        with suppress(binascii.Error):
            yield base64.b64decode(standard[start:] + "==").decode(errors="ignore")
    with suppress(ValueError):
        yield bytes.fromhex(word).decode(errors="ignore")


def _match(value: Known, start: int, end: int, rule: str) -> Match:
    # A name is often a piece of something more sensitive, such as an email address, which then names the type.
    priority = Candidate._field_defaults["priority"] + 1 if tier(value.type) == "A" else _PRIORITY
    return Match(Candidate(value.type, start, end, value.score, "prompt", rule, priority), value.value)
