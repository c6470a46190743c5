"""A text with some stretches replaced, which still knows where each of its characters came from."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import TypeAlias

__all__ = ["Edit", "Edited", "edited"]

Edit: TypeAlias = tuple[int, int, str]
"""A start, an end, and what takes that stretch's place."""


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that are in order and do not overlap."""
    return Edited(text, edits).text


class Edited:
    """`text` is the original after the edits, which are in order and do not overlap."""

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        self._starts, self._edits = [0], [(0, 0, 0)]
        pieces, position, length = [], 0, 0
        for start, end, new in edits:
            pieces += [original[position:start], new]
            self._starts.append(length + start - position)
            length, position = self._starts[-1] + len(new), end
            self._edits.append((start, end, length))
        self.text = "".join([*pieces, original[position:]]) if pieces else original

    def origin(self, place: int) -> int:
        """Where a character was. One that an edit put in comes from the start of what it replaced."""
        start, end, after = self._edits[bisect_right(self._starts, place) - 1]
        return start if place < after else end + place - after

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch was, with the whole of each edit that it touches."""
        _, last, after = self._edits[bisect_right(self._starts, end - 1) - 1]
        return self.origin(start), last + max(0, end - after)

    def place(self, origin: int) -> int:
        """Where a character of the original now is."""
        index = bisect_right(self._edits, origin, key=lambda edit: edit[0]) - 1
        _, end, after = self._edits[index]
        return self._starts[index] if origin < end else after + origin - end
