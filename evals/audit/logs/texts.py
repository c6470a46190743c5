"""A text of a log, which knows its part, its line and its field."""

import json
import re
from bisect import bisect_right
from collections.abc import Container, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from evals.audit.logs.json_data import line_of
from protocols.wire.pieces import Part, Path
from protocols.wire.tags import stretches

__all__ = ["Place", "Text", "TextPart", "make_texts"]

TextPart: TypeAlias = Part | Literal["tool_result"]

_MEDIA = re.compile(
    r"""(?x)
    (?: data: [\w/+.-]{1,80} ;base64, )?  # the start of a data URL
    (?= [^a-z]* [a-z] )                   # a small letter somewhere, which a long number lacks
    [A-Za-z\d+/_-]{4000,} =*              # base64 that is as long as a picture or a sound
    """
)


class Place(NamedTuple):
    """Where the stretch of a text up to `end` stands in the log."""

    end: int
    line: int
    path: Path


class Text(NamedTuple):
    """One text for the gate to screen. JSON data is written out as a text, so that the gate sees its keys."""

    part: TextPart
    text: str
    line: int
    places: Sequence[Place] = ()
    """Where each of its stretches came from. A text with no places is plain lines of the file."""

    def locate(self, offset: int) -> tuple[int, Path]:
        """Find the line and the field of the log that the character at `offset` came from."""
        if not self.places:
            return self.line + self.text.count("\n", 0, offset), ()
        index = bisect_right(self.places, offset, key=lambda place: place.end)
        place = self.places[min(index, len(self.places) - 1)]
        return place.line, place.path


def make_texts(part: TextPart, value: Any, path: Path, line: int, copies: Container[str] = ()) -> list[Text]:
    """Make the texts of a string or of JSON data, leaving out pictures and sounds.

    An answer is split at its thinking tags. JSON data is one text, without the strings that are among the `copies`.
    """
    if not isinstance(value, str):
        writer = _JsonWriter(line_of(value, line), copies)
        writer.write(value, path)
        if not writer.places:
            return []
        return [Text(part, "".join(writer.pieces), line, writer.places)]
    line = line_of(value, line)
    sections: Sequence[tuple[TextPart | Literal["tag"], str]] = [(part, value)]
    if part == "answer":
        sections = stretches(value)
    return [
        Text(kind, str(text), line, [Place(len(text), line, path)])
        for kind, text in sections
        if kind != "tag" and text.strip() and not _MEDIA.fullmatch(text)
    ]


class _JsonWriter:
    """Writes JSON data out, and notes where each key and each value came from. Copies and media become `null`."""

    def __init__(self, line: int, copies: Container[str]) -> None:
        self.pieces: list[str] = []
        self.places: list[Place] = []
        self._length = 0
        self._line = line
        self._copies = copies

    def write(self, node: Any, path: Path) -> None:
        """Write the data that stands at `path` in the log."""
        if isinstance(node, dict):
            self._append("{")
            for index, (key, child) in enumerate(node.items()):
                if index:
                    self._append(", ")
                self._line = line_of(child, self._line)
                self._append(json.dumps(key, ensure_ascii=False) + ": ", (*path, key))
                self.write(child, (*path, key))
            self._append("}")
        elif isinstance(node, list):
            self._append("[")
            for index, child in enumerate(node):
                if index:
                    self._append(", ")
                self.write(child, (*path, index))
            self._append("]")
        elif isinstance(node, str) and (node in self._copies or _MEDIA.fullmatch(node)):
            self._append("null")
        else:
            self._line = line_of(node, self._line)
            self._append(json.dumps(node, ensure_ascii=False), path)

    def _append(self, text: str, path: Path | None = None) -> None:
        """Add to the output. Punctuation has no `path`, and gets no place."""
        self.pieces.append(text)
        self._length += len(text)
        if path is not None:
            self.places.append(Place(self._length, self._line, path))
