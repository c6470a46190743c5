"""Cuts a long text into overlapping windows, for models that would lose its end or drown one value in it."""

import re
from collections.abc import Iterator

__all__ = ["windows"]

_SPACE = re.compile(r"\s")


def windows(text: str, size: int, overlap: int) -> Iterator[tuple[int, str]]:
    """Yield each window's start and text. Every stretch of up to `overlap` characters is whole in some window.

    Windows are measured in characters, not words, since one long word can be hundreds of tokens.
    """
    start, slack = 0, (size - overlap) // 4
    while start + size < len(text):
        end = _last_space(text, start + size - slack, start + size)
        yield start, text[start:end]
        start = _last_space(text, end - overlap - slack, end - overlap)
    yield start, text[start:]


def _last_space(text: str, low: int, high: int) -> int:
    return max((space.start() for space in _SPACE.finditer(text, low, high + 1)), default=high)
