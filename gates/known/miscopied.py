"""Finds a known number that is copied with a digit or two dropped, added or changed."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import regex

from gates.known.tokens import Atom
from gates.known.variants import Known
from gates.text.normalise import skeleton

__all__ = ["Miscopied"]

# A copy must have this many digits in a row right. Only places that do are looked at.
_ANCHOR = 4
_WIDEST_GAP = 4
# With more mistakes, or in a shorter number, a table of figures would hold a copy by chance.
_MOST_MISTAKES, _SHORTEST, _SHORTEST_FOR_MOST = 2, 7, 9


class Miscopied:
    """A run is the digits of neighbouring atoms, however they are grouped. A copy may lie anywhere in one."""

    def __init__(self, values: Iterable[Known]) -> None:
        self._anchors: dict[str, list[tuple[Known, str, int]]] = defaultdict(list)
        self._forms: set[str] = set()
        for value in values:
            forms = value.wholes - ({(own := skeleton(value.value))[::-1]} - {own})
            for form in sorted(each for each in forms if each.isdecimal() and len(each) >= _SHORTEST):
                self._forms.add(form)
                for place in range(len(form) - _ANCHOR + 1):
                    self._anchors[form[place : place + _ANCHOR]].append((value, form, place))
        self._reach = max(map(len, self._forms), default=0) + 2 * _MOST_MISTAKES

    def spans(self, atoms: Sequence[Atom]) -> Iterator[tuple[Known, int, int]]:
        """Each value that is miscopied, with the start and end of the atoms that its copy touches."""
        for run in _runs(atoms) if self._forms else ():
            digits = "".join(atom.text for atom in run)
            cuts = [0, *itertools.accumulate(len(atom.text) for atom in run)]
            places = dict.fromkeys(
                (value, form, at - place)
                for at in range(len(digits) - _ANCHOR + 1)
                for value, form, place in self._anchors.get(digits[at : at + _ANCHOR], ())
            )
            for value, form, at in places:
                start, end = max(0, at - _MOST_MISTAKES), at + len(form) + _MOST_MISTAKES
                inner = cuts[bisect.bisect_left(cuts, start) : bisect.bisect_right(cuts, end)]
                copy = _copy_in(digits[start:end], form, tuple(cut - start for cut in inner))
                # A known number that stands whole is no copy, even of its neighbour in a list.
                if copy and not any(digits[slice(*ends)] in self._forms for ends in itertools.combinations(inner, 2)):
                    first, last = bisect.bisect_right(cuts, start + copy[0]), bisect.bisect_left(cuts, start + copy[1])
                    yield value, run[first - 1].start, run[last - 1].end

    def open_start(self, atoms: Sequence[Atom], end: int) -> int:
        """Where the first copy could start that an atom at `end` would be part of."""
        run = [[], *_runs(atoms)][-1] if self._forms else []
        start, digits = end, 0
        for atom in reversed(run if run and run[-1] is atoms[-1] and end - run[-1].end <= _WIDEST_GAP else []):
            if digits < self._reach:
                start, digits = atom.start, digits + len(atom.text)
        return start


def _runs(atoms: Sequence[Atom]) -> Iterator[list[Atom]]:
    run: list[Atom] = []
    for atom in atoms:
        if run and (atom.gap > _WIDEST_GAP or not atom.text.isdecimal()):
            yield run
            run = []
        if atom.text.isdecimal():
            run.append(atom)
    if run:
        yield run


@lru_cache(4096)
def _copy_in(digits: str, form: str, cuts: tuple[int, ...]) -> tuple[int, int] | None:
    """Of the copies with the fewest mistakes, one that touches the fewest atoms, and so not the number next to it."""
    if not _pattern(form).search(digits):
        return None
    ends = sorted({0, *cuts, len(digits)})
    copies: Iterator[tuple[int, int, tuple[int, int]]] = (
        (sum(copy.fuzzy_counts), last - first, copy.span())
        for first, last in itertools.combinations(range(len(ends)), 2)
        if (copy := _pattern(form).search(digits, ends[first], ends[last]))
    )
    return min(copies)[2]


@lru_cache(1024)
def _pattern(form: str) -> regex.Pattern[str]:
    mistakes = _MOST_MISTAKES if len(form) >= _SHORTEST_FOR_MOST else 1
    return regex.compile(f"(?:{form}){{e<={mistakes}}}", regex.BESTMATCH)
