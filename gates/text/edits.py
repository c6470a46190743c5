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
    """The result of editing a text, as `text`, with a map between its places and those of the original.

    The edits must be in order and must not overlap.
    """

    __slots__ = ("_new_ends", "_new_starts", "_old_ends", "_old_starts", "text")

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        # Each list opens with an empty edit, so that every place has an edit at or before it.
        self._old_starts = [0]
        self._old_ends = [0]
        self._new_starts = [0]
        self._new_ends = [0]
        pieces = []
        for start, end, new in edits:
            kept = original[self._old_ends[-1] : start]
            pieces += [kept, new]
            self._old_starts.append(start)
            self._old_ends.append(end)
            self._new_starts.append(self._new_ends[-1] + len(kept))
            self._new_ends.append(self._new_starts[-1] + len(new))
        pieces.append(original[self._old_ends[-1] :])
        self.text = "".join(pieces)

    def origin(self, place: int) -> int:
        """Map a place of the edited text to the original. One inside an edit maps to the start of what it replaced."""
        index = bisect_right(self._new_starts, place) - 1
        if place < self._new_ends[index]:
            return self._old_starts[index]
        return self._old_ends[index] + place - self._new_ends[index]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Map a stretch of the edited text to the original, taking in the whole of each edit that it touches."""
        index = bisect_right(self._new_starts, end - 1) - 1
        return self.origin(start), self._old_ends[index] + max(0, end - self._new_ends[index])

    def place(self, origin: int) -> int:
        """Map a place of the original to the edited text. One inside an edit maps to the start of its replacement."""
        index = bisect_right(self._old_starts, origin) - 1
        if origin < self._old_ends[index]:
            return self._new_starts[index]
        return self._new_ends[index] + origin - self._old_ends[index]

    def part_at(self, start: int, end: int) -> tuple[int, int]:
        """Map a stretch of the original to the edited text, taking in the whole of each edit that it touches."""
        index = bisect_right(self._old_starts, end - 1) - 1
        return self.place(start), self._new_ends[index] + max(0, end - self._old_ends[index])
