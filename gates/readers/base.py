"""The interface that every reader of a syntax has, and helpers that make values from written strings."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gates.text.edits import Edited
from gates.text.values import Kind, Value

__all__ = [
    "LONGEST_VALUE", "Cursor", "Line", "Reader", "Reading", "Unfinished", "doubled_value", "quoted_value",
    "trimmed_value",
]  # fmt: skip

LONGEST_VALUE = 10_000_000
"""No reader waits for more text than this."""

_LINE = re.compile(r"([^\r\n]*)(\r\n?|\n|\Z)")
_ESCAPE = re.compile(
    r"""
      \\u[dD][89abAB][\da-fA-F]{2} \\u[dD][c-fC-F][\da-fA-F]{2}  # a surrogate pair
    | \\u[\da-fA-F]{4}
    | \\x[\da-fA-F]{2}
    | \\["'`\\/bfnrt]
    """,
    re.VERBOSE,
)


class Unfinished(Exception):
    """A reader cannot answer until more of the text has come. It has changed nothing, and will be asked again."""


class Line(NamedTuple):
    """One line of a text. `text` lacks the line break, and `end` is where the next line starts."""

    text: str
    start: int
    end: int


@dataclass(slots=True)
class Cursor:
    """A place in a text, and what is known of the text before it."""

    text: str = ""
    start: int = 0
    last: bool = False
    """Whether no more text will come."""
    keys: tuple[str, ...] = ()
    """The keys that a structure which starts here stands under."""
    fence: str | None = None
    """The language named by the Markdown fence that is open, if one is. It may be empty."""
    previous: str = "prose"
    """The `name` of the reader that took the last line which was neither blank nor a comment."""

    def line(self, start: int | None = None) -> Line:
        """Return the rest of the line from the cursor, or from `start`. Raises Unfinished if its end has not come."""
        match = _LINE.match(self.text, self.start if start is None else start)
        assert match
        if match.end() == len(self.text) and not match[2].endswith("\n"):
            self.require_more()
        return Line(match[1], match.start(), match.end())

    def lines(self, start: int) -> Iterator[Line]:
        """Yield each line from `start` on. Raises Unfinished in place of one that has not come whole."""
        while (line := self.line(start)).end > start:
            yield line
            start = line.end

    def require_more(self, longest: int = LONGEST_VALUE) -> None:
        """Raise Unfinished, unless the text has ended or the reader has been given `longest` characters already."""
        if not self.last and len(self.text) - self.start <= longest:
            raise Unfinished


class Reading(NamedTuple):
    """A reader's answer: the values from the cursor up to `end`. What lies between them is syntax."""

    values: list[Value]
    end: int
    goes_on: bool = False
    """Whether the reader is inside a structure, and must be asked first about what follows."""


class Reader(Protocol):
    """Reads one syntax, a little at a time, and keeps what it needs of the text before, such as a table's header."""

    name: str

    def read(self, cursor: Cursor) -> Reading | None:
        """Read on from the cursor, or return None if the text there is not in this syntax.

        Raises Unfinished if it cannot tell yet.
        """


def quoted_value(text: str, start: int, end: int, kind: Kind, quote: str) -> Value:
    """The value of a string with backslash escapes, which is written from `start` to `end` within its quotes."""
    value = Value(text[start:end], start, end, kind, quoting="'" if quote == "'" else '"')
    if "\\" in value.text:
        escapes = _ESCAPE.finditer(value.text)
        value.decoded = Edited(value.text, ((*escape.span(), _character(escape[0])) for escape in escapes))
        value.text = value.decoded.text
    return value


def doubled_value(text: str, start: int, end: int, quote: str) -> Value:
    """The value of a string in which a quotation mark is written twice, as in CSV, SQL and YAML's single quotes."""
    written = text[start:end]
    decoded = Edited(written, ((*pair.span(), quote) for pair in re.finditer(quote * 2, written)))
    return Value(decoded.text, start, end, "field", quoting="csv" if quote == '"' else "sql", decoded=decoded)


def trimmed_value(text: str, start: int, end: int, kind: Kind) -> Value:
    """The value from `start` to `end`, without the space around it."""
    written = text[start:end]
    start += len(written) - len(written.lstrip())
    written = written.strip()
    return Value(written, start, start + len(written), kind)


def _character(escape: str) -> str:
    """Return the character that a backslash escape stands for."""
    if escape[1] == "x":
        return chr(int(escape[2:], 16))
    if escape[1] in "'`":
        return escape[1]
    return str(json.loads(f'"{escape}"'))
