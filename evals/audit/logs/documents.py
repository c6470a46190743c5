"""Reads a log that is JSON lines, indented JSON, or plain text with JSON in it. Each object is an entry."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evals.audit.logs.entries import MAX_CHARACTERS, Entry, too_long_error
from evals.audit.logs.json_data import JSON, parse_python_literal, with_lines

__all__ = ["read_documents"]

# Plain text is cut into entries of about this size, so that a log with no JSON is never held whole.
_LONGEST_TEXT = 16_384
_OBJECT_START = re.compile(r'\{\s*(?:"|\Z)')
_BETWEEN_OBJECTS = re.compile(
    r"""(?x) (?:
        [\s,\]\ufeff\0\x1a]           # white space, a list's punctuation, and marks of a file's start or end
      | \[ (?= \s* (?:\{|\]|\Z) )     # the start of a list of objects
      | \{ \s* \}                     # an empty object
    )*"""
)
# The lines of server-sent events that hold no data.
_EVENT_FRAMING = re.compile(r"event: ?[a-z_.]+|data:(?: ?\[DONE\])?")
_KEY_OR_SCALAR = re.compile(
    r"""(?x)
      " (?: [^"\\]++ | \\. )*+ " (?P<colon> \s* : )?  # a string, which is a key if a colon follows
    | -? \d [\d.eE+-]*                                # a number
    """
)


def read_documents(blocks: Iterator[str], name: str) -> Iterator[Entry]:
    """Yield an entry for each object, with the plain text before it.

    A list at the top is read item by item. What is not JSON, or is broken, is text up to the end of its line.
    """
    window = _Window(blocks, name)
    text = ""
    text_line = 0
    while window.skip_separators():
        line = window.line
        plain_text, content = _take_next(window)
        if plain_text.strip() and not _EVENT_FRAMING.fullmatch(plain_text.strip()):
            if not text:
                text_line = line
            # Skipped lines are filled in, so that a place in the text still tells its line.
            text += "\n" * (line - text_line - text.count("\n")) + plain_text
        if content is not None:
            yield Entry(line, content, text, text_line)
            text = ""
        elif len(text) > _LONGEST_TEXT:
            yield Entry(text_line, None, text, text_line)
            text = ""
    if text:
        yield Entry(text_line, None, text, text_line)


def _take_next(window: "_Window") -> tuple[str, Any]:
    """Take the next object and the text before it on its line. If no object starts on the line, take the line."""
    prefix = window.text_before_object()
    # A value under a key belongs to a broken document, and would be misread as a record.
    if not prefix.rstrip().endswith('":'):
        content = window.take_object(len(prefix))
        if content is not None:
            return prefix, content
    line = window.take_line()
    start = line.find("{'")
    if start >= 0 and '{"' not in line[:start]:
        content = parse_python_literal(line[start:].rstrip())
        if content is not None:
            return line[:start], content
    return line, None


class _Window:
    """Holds the part of a file that has been read and not yet taken. `line` is the line on which that part starts."""

    def __init__(self, blocks: Iterator[str], name: str) -> None:
        self._blocks = blocks
        self._name = name
        self._text = ""
        self._start = 0
        self.line = 1

    def skip_separators(self) -> bool:
        """Skip what stands between objects, and return whether anything follows."""
        while True:
            separators = _BETWEEN_OBJECTS.match(self._text, self._start)
            assert separators
            if separators.end() < len(self._text):
                self._take(separators.end())
                return True
            if not self._read_more():
                return False

    def text_before_object(self) -> str:
        """The current line up to its first object, or all of it if it has none. Nothing is taken."""
        if self._text.startswith("{", self._start):
            return ""
        line = self._text[self._start : self._line_end()]
        opening = _OBJECT_START.search(line)
        return line[: opening.start()] if opening else line

    def take_object(self, offset: int) -> Any:
        """Parse the object that starts `offset` characters on, and take all up to its end. Return None if it fails."""
        while self._text.startswith("{", self._start + offset):
            start = self._start + offset
            try:
                content, end = JSON.raw_decode(self._text, start)
                if self._text.find("\n", start, end) >= 0:
                    content = with_lines(content, self._lines_of_scalars(start, end))
            except json.JSONDecodeError as error:
                may_be_cut_off = self._text.find("\n", error.pos) < 0
                if may_be_cut_off and self._read_more():
                    continue
                break
            except RecursionError:
                break
            self._take(end)
            return content
        return None

    def take_line(self) -> str:
        """Take the rest of the current line, without its ending."""
        end = self._line_end()
        return self._take(end)

    def _lines_of_scalars(self, start: int, end: int) -> Iterator[int]:
        """Yield the line of each string and number in this stretch of JSON, other than keys."""
        line = self.line
        counted_to = start
        for match in _KEY_OR_SCALAR.finditer(self._text, start, end):
            line += self._text.count("\n", counted_to, match.start())
            counted_to = match.start()
            if not match["colon"]:
                yield line

    def _line_end(self) -> int:
        """Find where the current line ends, reading more of the file if need be."""
        while (end := self._text.find("\n", self._start)) < 0:
            if not self._read_more():
                return len(self._text)
        return end

    def _take(self, end: int) -> str:
        """Move the start of the window to `end`, and return the text that it passed."""
        passed_text = self._text[self._start : end]
        self._start = end
        self.line += passed_text.count("\n")
        return passed_text

    def _read_more(self) -> bool:
        """Read on, and return whether there was more. The window doubles, so a long document is parsed few times."""
        held_text = self._text[self._start :]
        if len(held_text) > MAX_CHARACTERS:
            raise too_long_error(f"{self._name}, from line {self.line} on,")
        new_text = ""
        for block in self._blocks:
            new_text += block
            if len(new_text) > len(held_text):
                break
        self._text = held_text + new_text
        self._start = 0
        return bool(new_text)
