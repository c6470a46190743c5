"""Finds a value that is given in pieces, with other words between them."""

from collections.abc import Iterable
from typing import NamedTuple

from environments.scorer.views import View, spoken, written

__all__ = ["find_split"]

# Without these bounds, a long trace full of numbers would spell any value.
_SHORTEST_VALUE = 6
_MOST_PIECES_BETWEEN = 40
_LEAST_MEAN_LENGTH = 2
# A value that is written in up to so many pieces may come in all of them, however short they are.
_FEW_PIECES = 4


class _Prefix(NamedTuple):
    """The first characters of a value, as found so far."""

    length: int
    next_piece: int
    """The index of the text's piece that follows the last span."""
    spans: tuple[tuple[int, int], ...]


def find_split(text: str, spellings: Iterable[str]) -> tuple[tuple[int, int], ...]:
    """Find spans of a text that, in order, make up one of the spellings. Return none if there are none."""
    for spelling in spellings:
        value = written(spelling)
        if len(value.joined) < _SHORTEST_VALUE or _is_small_numbers(value):
            continue
        for view_of in (written, spoken):
            if spans := _assemble(view_of(text), view_of(spelling)):
                return spans
    return ()


def _is_small_numbers(value: View) -> bool:
    """Whether a value is little more than two or three small numbers, as a short date is. Any list has them."""
    numbers = [piece.text for piece in value.pieces if piece.text.isdecimal()]
    return 2 <= len(numbers) <= 3 and len(value.pieces) <= 5 and max(map(len, numbers)) <= 2


def _assemble(text: View, value: View) -> tuple[tuple[int, int], ...]:
    """Find two or more spans of the text that make up the value, by extending each prefix that has been found."""
    characters = value.joined
    pieces = text.pieces
    most_spans = max(min(_FEW_PIECES, len(value.pieces)), len(characters) // _LEAST_MEAN_LENGTH)
    # Of the prefixes with one length and one number of spans, the latest is kept. It is nearest to what follows.
    prefixes: dict[tuple[int, int], _Prefix] = {}
    for first, piece in enumerate(pieces):
        if piece.text not in characters:
            continue
        for prefix in [_Prefix(0, first, ()), *prefixes.values()]:
            is_in_reach = not prefix.spans or 0 < first - prefix.next_piece <= _MOST_PIECES_BETWEEN
            if len(prefix.spans) >= most_spans or not is_in_reach:
                continue
            length = prefix.length
            next_piece = first
            while next_piece < len(pieces) and characters.startswith(pieces[next_piece].text, length):
                length += len(pieces[next_piece].text)
                spans = (*prefix.spans, (piece.start, pieces[next_piece].end))
                next_piece += 1
                if length == len(characters) and prefix.spans:
                    return spans
                # One character alone is a piece only where the value has it alone, as an octet or a day.
                if length - prefix.length > 1 or {prefix.length, length} <= set(value.cuts):
                    prefixes[length, len(spans)] = _Prefix(length, next_piece, spans)
    return ()
