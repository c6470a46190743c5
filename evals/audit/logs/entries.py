"""An entry is the unit that a log file is cut into: a JSON document, a table's row, or the text between them."""

from typing import Any, NamedTuple

from protocols.errors import InputError

__all__ = ["MAX_CHARACTERS", "Entry", "too_long_error"]

MAX_CHARACTERS = 64_000_000
"""The size of the largest entry. An entry is held whole, so this bounds memory."""


class Entry(NamedTuple):
    """JSON data that starts on `line`, and the plain text that stands before it. Either may be missing."""

    line: int
    content: Any
    text: str = ""
    text_line: int = 0
    """The line on which `text` starts."""


def too_long_error(name: str) -> InputError:
    """The error for a file that has an entry of over `MAX_CHARACTERS`."""
    return InputError(f"{name} has an entry over the limit of {MAX_CHARACTERS:,} characters. Export it as JSON lines.")
