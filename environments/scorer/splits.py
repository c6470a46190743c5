"""Finds a value that is given in pieces, with other words between them."""

from collections.abc import Iterable
from typing import NamedTuple

from environments.scorer.views import View, spoken, written

__all__ = ["find_split"]

# Without these bounds, a long trace full of numbers would spell any value.
_SHORTEST_VALUE, _LONGEST_GAP, _LEAST_MEAN_LENGTH = 6, 40, 2


class _Start(NamedTuple):
    """The first characters of a value, as found so far."""

    length: int
    next_piece: int
    spans: tuple[tuple[int, int], ...]


def find_split(text: str, spellings: Iterable[str]) -> tuple[tuple[int, int], ...]:
    """The spans that, in order, spell the whole value, or none."""
    for spelling in spellings:
        # A two-digit year, a month and a day are three small numbers, which any list of steps has.
        if len((wanted := written(spelling)).joined) >= _SHORTEST_VALUE and not _small_numbers(wanted):
            for view in (written, spoken):
                if spans := _assemble(view(text), view(spelling)):
                    return spans
    return ()


def _small_numbers(view: View) -> bool:
    numbers = [piece.text for piece in view.pieces if piece.text.isdecimal()]
    return 2 <= len(numbers) <= 3 and len(view.pieces) <= 5 and max(map(len, numbers)) <= 2


def _assemble(view: View, wanted: View) -> tuple[tuple[int, int], ...]:
    value, pieces = wanted.joined, view.pieces
    most = max(min(4, len(wanted.pieces)), len(value) // _LEAST_MEAN_LENGTH)
    starts: dict[tuple[int, int], _Start] = {}
    for first, piece in enumerate(pieces):
        if piece.text not in value:
            continue
        for start in [_Start(0, first, ()), *starts.values()]:
            if len(start.spans) >= most or (start.spans and not 0 < first - start.next_piece <= _LONGEST_GAP):
                continue
            length, last = start.length, first
            while last < len(pieces) and value.startswith(pieces[last].text, length):
                length, last = length + len(pieces[last].text), last + 1
                spans = (*start.spans, (piece.start, pieces[last - 1].end))
                if length == len(value) and start.spans:
                    return spans
                # One character alone is a piece only where the value has it alone, as an octet or a day.
                if length - start.length > 1 or {start.length, length} <= set(wanted.cuts):
                    starts[length, len(spans)] = _Start(length, last, spans)
    return ()
