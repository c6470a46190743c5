"""Follows JSON through a text that may be prose, cut off or given in pieces, to say what a mask may replace."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

__all__ = ["JsonReader", "Stretch"]

_WORDS = "true|false|null|NaN|-?Infinity"
_OPENER = re.compile(r'[{\[](?=\s*(?:["{}\[\]\d-]|\Z|' + _WORDS + "))")
_TOKEN = re.compile(r'(?P<number>-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![^\s,\]}])|[\s,:]+|[{}\[\]"]|' + _WORDS)
_CHARACTERS = re.compile(r'[^"\\\n]+')
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.?", re.DOTALL)


class Stretch(NamedTuple):
    """Any part of `text` may be replaced, an `escape` only whole, a `number` only by a string, and `syntax` never."""

    kind: Literal["text", "escape", "number", "syntax"]
    start: int
    end: int


class JsonReader:
    """JSON starts at a bracket that JSON follows, and ends where it closes or at what cannot be JSON."""

    def __init__(self) -> None:
        self._depth, self._in_string = 0, False

    def read(self, text: str) -> Iterator[Stretch]:
        """Cut the next piece into stretches. A piece must not end inside a number or an escape."""
        position = 0
        while position < len(text):
            stretch = self._string(text, position) if self._in_string else self._between(text, position)
            position = stretch.end
            yield stretch

    def _string(self, text: str, start: int) -> Stretch:
        if found := _CHARACTERS.match(text, start):
            return Stretch("text", start, found.end())
        if found := _ESCAPE.match(text, start):
            return Stretch("escape", start, found.end())
        self._in_string = False
        if text[start] == "\n":
            self._depth = 0
        return Stretch("syntax", start, start + 1)

    def _between(self, text: str, start: int) -> Stretch:
        token = _TOKEN.match(text, start) if self._depth else _OPENER.match(text, start)
        if not token:
            self._depth, opener = 0, _OPENER.search(text, start)
            return Stretch("text", start, opener.start() if opener else len(text))
        self._depth += (token[0] in "{[") - (token[0] in "}]")
        self._in_string = token[0] == '"'
        return Stretch("number" if token.lastgroup else "syntax", start, token.end())
