"""Finds a known number that is copied with a digit or two dropped, added or changed."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import regex

from gates.known.tokens import Atom
from gates.known.variants import ValueForms
from gates.text.normalise import skeleton

__all__ = ["Miscopied"]

# A copy must have this many digits in a row right. Only places that do are looked at.
_ANCHOR_LENGTH = 4
# Groups of digits that are more characters apart than this are separate numbers.
_WIDEST_GAP = 4
# With more mistakes, or in a shorter number, a table of figures would hold a copy by chance.
_MAX_MISTAKES = 2
_SHORTEST_FOR_ONE_MISTAKE = 7
_SHORTEST_FOR_MAX_MISTAKES = 9


class Miscopied:
    """Looks for near copies of known numbers in each run, which is a series of neighbouring groups of digits."""

    def __init__(self, values: Iterable[ValueForms]) -> None:
        self._anchors: dict[str, list[tuple[ValueForms, str, int]]] = defaultdict(list)
        """For each few digits in a row, the values and the forms that have them, and at which offset."""
        self._forms: set[str] = set()
        for value in values:
            for form in _numeric_forms(value):
                self._forms.add(form)
                for offset in range(len(form) - _ANCHOR_LENGTH + 1):
                    self._anchors[form[offset : offset + _ANCHOR_LENGTH]].append((value, form, offset))
        self._longest_copy = max(map(len, self._forms), default=0) + 2 * _MAX_MISTAKES

    def spans(self, atoms: Sequence[Atom]) -> Iterator[tuple[ValueForms, int, int]]:
        """Yield each value that is miscopied, with the start and the end of the atoms that its copy touches."""
        if self._forms:
            for run in _runs(atoms):
                yield from self._spans_in_run(run)

    def open_start(self, atoms: Sequence[Atom], end: int) -> int:
        """Return the earliest start of a copy that a further atom at `end` could be part of, or else `end`."""
        if not self._forms or not atoms:
            return end
        if not atoms[-1].text.isdecimal() or end - atoms[-1].end > _WIDEST_GAP:
            return end
        last_run = list(_runs(atoms))[-1]
        start = end
        digit_count = 0
        for atom in reversed(last_run):
            if digit_count >= self._longest_copy:
                break
            start = atom.start
            digit_count += len(atom.text)
        return start

    def _spans_in_run(self, run: Sequence[Atom]) -> Iterator[tuple[ValueForms, int, int]]:
        """Yield the copies in one run, as `spans` does."""
        digits = "".join(atom.text for atom in run)
        # Where, among the digits, one atom ends and the next starts.
        cuts = [0, *itertools.accumulate(len(atom.text) for atom in run)]
        for value, form, form_start in self._alignments(digits):
            start = max(0, form_start - _MAX_MISTAKES)
            end = form_start + len(form) + _MAX_MISTAKES
            inner_cuts = cuts[bisect.bisect_left(cuts, start) : bisect.bisect_right(cuts, end)]
            copy = _best_copy(digits[start:end], form, tuple(cut - start for cut in inner_cuts))
            if not copy:
                continue
            # A known number that stands whole is no copy, even of its neighbour in a list.
            if any(digits[low:high] in self._forms for low, high in itertools.combinations(inner_cuts, 2)):
                continue
            copy_start, copy_end = copy
            first_atom = run[bisect.bisect_right(cuts, start + copy_start) - 1]
            last_atom = run[bisect.bisect_left(cuts, start + copy_end) - 1]
            yield value, first_atom.start, last_atom.end

    def _alignments(self, digits: str) -> list[tuple[ValueForms, str, int]]:
        """List, once, each value and form that shares an anchor with these digits, and where it would start in them."""
        alignments = []
        for index in range(len(digits) - _ANCHOR_LENGTH + 1):
            for value, form, offset in self._anchors.get(digits[index : index + _ANCHOR_LENGTH], ()):
                alignments.append((value, form, index - offset))
        return list(dict.fromkeys(alignments))


def _numeric_forms(value: ValueForms) -> list[str]:
    """The forms of a value that are long enough numbers, except the one that is written backwards."""
    plain = skeleton(value.value)
    forms = [form for form in value.wholes if form == plain or form != plain[::-1]]
    return sorted(form for form in forms if form.isdecimal() and len(form) >= _SHORTEST_FOR_ONE_MISTAKE)


def _runs(atoms: Sequence[Atom]) -> Iterator[list[Atom]]:
    """Yield each series of atoms of digits that no word and no wide gap interrupts."""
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
def _best_copy(digits: str, form: str, cuts: tuple[int, ...]) -> tuple[int, int] | None:
    """Return where these digits hold a near copy of a form, if they do. `cuts` are the edges of their atoms.

    Of the copies with the fewest mistakes, it is one that touches the fewest atoms, and so not the number next to it.
    """
    pattern = _fuzzy_pattern(form)
    if not pattern.search(digits):
        return None
    edges = sorted({0, *cuts, len(digits)})
    copies: list[tuple[int, int, tuple[int, int]]] = []
    for first, last in itertools.combinations(range(len(edges)), 2):
        if copy := pattern.search(digits, edges[first], edges[last]):
            copies.append((sum(copy.fuzzy_counts), last - first, copy.span()))
    _, _, span = min(copies)
    return span


@lru_cache(1024)
def _fuzzy_pattern(form: str) -> regex.Pattern[str]:
    """Compile a pattern that matches a form with as many mistakes as its length allows."""
    mistakes = _MAX_MISTAKES if len(form) >= _SHORTEST_FOR_MAX_MISTAKES else 1
    return regex.compile(f"(?:{form}){{e<={mistakes}}}", regex.BESTMATCH)
