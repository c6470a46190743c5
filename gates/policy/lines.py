"""Finds the line of a TOML file on which a key or an item stands, which no parser of TOML tells."""

import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

__all__ = ["line_of"]

# What may close a file that is cut off in a list, also in one that lies in an inline table.
_ENDINGS = ("", "\n]", "\n]}", "\n]}]")
_MOST_LINES_OF_A_STRING = 200


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line, counted from 1, of what stands at a path. If nothing does, it is that of the nearest table there."""
    lines = text.split("\n")
    whole = tomllib.loads(text)
    while path and not _has(whole, path):
        path = path[:-1]
    # It is the first line with which the start of the file holds the path.
    return bisect_left(range(len(lines)), True, key=lambda last: _has(_parse_up_to(lines, last), path)) + 1


def _parse_up_to(lines: Sequence[str], last: int) -> Any:
    """Parse the lines up to the index `last`. An open list is closed, and a string is read on to its end."""
    for end in range(last, min(len(lines), last + _MOST_LINES_OF_A_STRING)):
        for ending in _ENDINGS:
            with suppress(tomllib.TOMLDecodeError):
                return tomllib.loads("\n".join(lines[: end + 1]) + "\n" + ending)
    return {}


def _has(node: Any, path: Sequence[str | int]) -> bool:
    """Whether anything stands at this path of keys and indices."""
    for step in path:
        is_key = isinstance(node, dict) and step in node
        is_index = isinstance(node, list) and isinstance(step, int) and step < len(node)
        if not (is_key or is_index):
            return False
        node = node[step]
    return True
