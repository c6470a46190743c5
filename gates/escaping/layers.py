"""Finds the strings that a place lies in, one inside another, as a name does in SQL in a shell's command."""

from dataclasses import dataclass
from typing import NamedTuple

from gates.escaping.blocks import Block, Blocks
from gates.escaping.languages import Language, guessed_language, language_of_argument, starts_sql
from gates.escaping.strings import content_pattern, decoded, opening_pattern

__all__ = ["REACH", "Layer", "LayerFinder"]

REACH = 80
"""How many characters on either side of a place are its context. A stream waits for no more than this."""

# A line's language is guessed from this much of its start.
_LONGEST_GUESSED = 400
# How many strings may lie one inside another. It bounds the recursion.
_MAX_DEPTH = 4


class Layer(NamedTuple):
    """One level of quoting around a place: the text on either side, its language, and the string that is open.

    If a string is open, the next layer is that string's content, decoded.
    """

    before: str
    after: str
    language: Language
    is_declared: bool
    """Whether a fence, a file's name or a tool says what the language is, so that it is no guess."""
    is_expanded: bool
    """Whether it is in a here-document in which a shell reads `$` and backticks."""
    quote: str = ""
    """The mark that opened the string."""
    quoted_length: int = 0
    """How far before the place that mark stands."""
    is_raw: bool = False
    """Whether the string has no escapes, as Python's r'...' has not."""


@dataclass
class _OpenString:
    """A string that was open at the last place that was asked for."""

    start: int
    quote: str
    language: Language
    is_raw: bool
    read_to: int
    inner: "LayerFinder"
    content: str = ""
    """Decoded, as far as it has been read."""


class LayerFinder:
    """Finds the layers at places of one text, which it reads only once.

    The text may grow between calls, and places must be asked for in order.
    """

    def __init__(self, language: Language | None = None, depth: int = 0) -> None:
        """`language` is that of the whole text, if something outside it tells."""
        self._blocks = Blocks(language)
        self._depth = depth
        self._string: _OpenString | None = None
        self._read_to = 0
        self._substitutions = 0
        """How many of a shell's strings wait for a $(...) in them to end."""

    def at(self, text: str, start: int, end: int) -> list[Layer]:
        """Return the layers around a stretch, outermost first. No string is open in the last."""
        self._blocks.move_to(text, start)
        block = self._blocks.open[-1]
        line_start = self._blocks.line_start
        before = text[max(0, start - REACH) : start]
        if block.kind == "patch" and line_start < start:
            # The mark of a diff is no part of the line.
            line_start += 1
            if start - line_start < REACH:
                before = "\n" + text[line_start:start]
        head_end = min(end + REACH, line_start + _LONGEST_GUESSED)
        head = text[line_start:head_end].partition("\n")[0].rstrip()
        language = _language_of(head, block)
        is_expanded = any(outer.expands for outer in self._blocks.open)
        is_declared = language == block.language
        layer = Layer(before, text[end : end + REACH], language, is_declared, is_expanded)
        # Only in these is a string followed over several lines.
        strings_span_lines = block.language in ("shell", "sql") and block.kind != "patch"
        self._skip_to(block.start if strings_span_lines else line_start)
        string = self._string_at(text, start, layer)
        if string is None or self._depth >= _MAX_DEPTH:
            return [layer]
        layer = layer._replace(quote=string.quote, quoted_length=start - string.start, is_raw=string.is_raw)
        rest = content_pattern(string.language, string.quote).match(text, end, end + REACH)
        content_after = decoded(rest[0] if rest else "", string.language, string.quote)
        content = string.content + text[start:end] + content_after
        inner_start = len(string.content)
        return [layer, *string.inner.at(content, inner_start, inner_start + end - start)]

    def _skip_to(self, place: int) -> None:
        """Jump ahead to a place where no string can be open, unless reading has passed it already."""
        if place > self._read_to:
            self._read_to = place
            self._string = None
            self._substitutions = 0

    def _string_at(self, text: str, place: int, layer: Layer) -> _OpenString | None:
        """Read on to a place, string by string, and return the one that is open there, if any is."""
        while string := self._string or self._next_string(text, place, layer):
            content = content_pattern(string.language, string.quote).match(text, string.read_to, place)
            end = content.end() if content else place
            if end == place:
                string.content += decoded(text[string.read_to : place], string.language, string.quote)
                string.read_to = place
                self._string = string
                return string
            self._string = None
            if text.startswith("$(", end):
                self._substitutions += 1
            self._read_to = end + len(string.quote)
        return None

    def _next_string(self, text: str, place: int, layer: Layer) -> _OpenString | None:
        """Return the next string that opens before a place. A shell's string opens again where a $(...) in it ends."""
        for opening in opening_pattern(layer.language, layer.is_declared).finditer(text, self._read_to, place):
            self._read_to = opening.start()
            quote = opening["quote"]
            if opening.lastgroup == "resumes" and self._substitutions:
                self._substitutions -= 1
                quote = '"'
            if quote:
                start = opening.end() - len(quote)
                is_raw = "r" in (opening.groupdict().get("prefix") or "").lower()
                inner = LayerFinder(language_of_argument(text[max(0, start - REACH) : start]), self._depth + 1)
                return _OpenString(start, quote, layer.language, is_raw, opening.end(), inner)
        return None


def _language_of(line: str, block: Block) -> Language:
    """The language of a line: that of its block, or else a guess."""
    # A program's long strings are not followed from line to line, and these mostly hold SQL.
    if block.language == "code" and starts_sql(line):
        return "sql"
    return block.language or guessed_language(line)
