"""Tells whether the model has copied a mask with the text around it, so that the bytes it replaced must come back."""

import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple

from gates.escaping.layers import REACH, Layer
from gates.pacing import allow_pause
from gates.proxy.json_tokens import is_json, tokens_of, unescape
from gates.proxy.mask_table import Original
from gates.text.mask_format import MASK

__all__ = ["Copies", "Copy"]

# So many characters around a mask that are as they were in the request are no coincidence.
_LEAST_SHARED_CHARACTERS = 8
# How many levels of JSON within JSON strings are decoded.
_DEEPEST_JSON = 3
# How many sources on either side of a place, in sorted order, are compared with it.
_NEIGHBOURS = 8
_QUOTE = re.compile(r"""["'`]""")
_MAY_BE_ESCAPED = re.compile(r"""\\|''|""|&#?\w+;|%[\dA-F]{2}""")


class Copy(NamedTuple):
    """What is written in place of a mask that the model has copied."""

    written: str
    quote: str
    """What was put on either side of the mask, and must go with it."""
    depth: int
    """How many of the strings that it lands in are the model's own, and so need escapes."""


class _Source(NamedTuple):
    """One place of a mask in the request. A string of JSON is a source too, since models unescape what they copy."""

    backwards: str
    """What precedes the mask, from the nearest character on."""
    after: str
    written: str
    """The bytes that the mask replaced, with the escapes that they have at this depth."""
    quote: str
    depth: int
    """How many levels of JSON strings were decoded to reach it. 0 is the text as it was sent."""
    is_wrapped: bool
    """Whether it is in a string of several lines in a text that is all JSON, as a file is in many a tool's result."""


class _Likeness(NamedTuple):
    """How a place in the reply resembles a source. Two are compared field by field, and the greater wins.

    Say that a tool gave `{"note": "Hi [NAME_1]"}`, where the name has an escape. An answer of `Hi [NAME_1]` is a part
    of that line and all of the decoded string, so the string wins, and the name comes back without its escape.
    """

    is_whole_line: bool
    """Whether the source has all of the reply's line."""
    fills_source: bool
    """Whether it is all of the source's line too."""
    length: int
    """How many characters around the mask are the same."""
    is_wrapped: bool
    """Whether the source is a file that a tool wrapped in JSON."""
    shallowness: int
    """All else being equal, the text as it was sent wins over a string that is decoded from it."""
    length_before: int


class Copies:
    """Matches the masks in a reply with their places in the request, by the text around them.

    Those places are only looked for once a reply needs them.
    """

    def __init__(self, texts: Sequence[str], originals: Mapping[str, Original]) -> None:
        self._texts = texts
        self._originals = originals
        self._sorted_sources: dict[str, tuple[list[_Source], list[_Source]]] = {}
        """Each mask's sources, sorted by the text before them and by the text after them."""

    def holds(self, stretch: str) -> bool:
        """Whether any masked text of the request contains this string."""
        return any(stretch in text for text in self._texts)

    def find(self, label: str, layers: Sequence[Layer], edits_file: bool) -> Copy | None:
        """Return what to write for a mask that the model has copied, or None if it wrote the text around it itself.

        `layers` are the text around the mask and the strings that it lies in, from the outermost. With `edits_file`,
        the text is the old or the new text of an edit.
        """
        for depth, layer in enumerate(layers):
            best_match = self._most_alike(label, layer, edits_file)
            if best_match is None:
                return None
            likeness, source = best_match
            if _is_copy(likeness, source, layers, depth):
                return Copy(source.written, source.quote, depth)
        return None

    def as_in_file(self, label: str) -> Copy:
        """The bytes that a mask replaced in the file that it was read from."""
        wrapped = (source for source in self._sources.get(label, ()) if source.is_wrapped)
        source = next(wrapped, self._originals[label])
        return Copy(source.written, source.quote, depth=0)

    def _most_alike(self, label: str, layer: Layer, edits_file: bool) -> tuple[_Likeness, _Source] | None:
        """Find the source of a mask whose surroundings are most like those in the reply. None if it has no source."""
        backwards = layer.before[::-1]
        if label not in self._sorted_sources:
            sources = self._sources.get(label, ())
            self._sorted_sources[label] = (sorted(sources), sorted(sources, key=_text_after))
        # In sorted order, the texts that start most like a text stand next to it.
        by_before, by_after = self._sorted_sources[label]
        nearest = {*_neighbours(by_before, bisect(by_before, (backwards,)))}
        nearest.update(_neighbours(by_after, bisect(by_after, layer.after, key=_text_after)))
        compared = [(_compare(backwards, layer.after, source, edits_file), source) for source in nearest]
        return max(compared, default=None)

    @cached_property
    def _sources(self) -> dict[str, dict[_Source, None]]:
        """The places of each mask in the request, each once and in order."""
        sources: dict[str, dict[_Source, None]] = {}
        for text in self._texts:
            self._add_sources(text, 0, False, sources)
        return sources

    def _add_sources(self, text: str, depth: int, is_wrapped: bool, sources: dict[str, dict[_Source, None]]) -> None:
        """Add the place of each mask in a text to `sources`, and then do so for each JSON string in it, decoded."""
        for mask in MASK.finditer(text):
            allow_pause()
            original = self._originals.get(mask[0])
            if original is None:
                continue
            written = _unescape_times(original.written, depth)
            if written:
                backwards = text[max(0, mask.start() - REACH) : mask.start()][::-1]
                after = text[mask.end() : mask.end() + REACH]
                quote = _unescape_times(original.quote, depth) or ""
                source = _Source(backwards, after, written, quote, depth, is_wrapped)
                sources.setdefault(mask[0], {})[source] = None
        if depth < _DEEPEST_JSON and '"' in text:
            is_wrapper = is_json(text)
            for token in tokens_of(text):
                if "[" in token.text:
                    self._add_sources(token.text, depth + 1, is_wrapper and "\n" in token.text, sources)


def _text_after(source: _Source) -> str:
    return source.after


def _neighbours(sources: Sequence[_Source], place: int) -> Sequence[_Source]:
    return sources[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]


def _unescape_times(written: str, depth: int) -> str | None:
    """Decode `depth` levels of JSON's escapes. Returns None if they are not valid."""
    for _ in range(depth):
        decoded = unescape(written)
        if decoded is None:
            return None
        written = decoded
    return written


def _common_length(text: str, other: str) -> int:
    return len(commonprefix([text, other]))  # noqa: RUF071


def _first_line_length(text: str) -> int:
    return len(text.partition("\n")[0].rstrip("\r"))


def _compare(backwards: str, after: str, source: _Source, edits_file: bool) -> _Likeness:
    """Compare the text around a mask in the reply with a source. `backwards` is what precedes the mask, reversed."""
    before_alike = _common_length(backwards, source.backwards)
    after_alike = _common_length(after, source.after)
    is_whole_line = before_alike >= _first_line_length(backwards) and after_alike >= _first_line_length(after)
    reaches_start = before_alike >= _first_line_length(source.backwards)
    reaches_both_ends = reaches_start and after_alike >= _first_line_length(source.after)
    is_of_file = source.depth == 0 or source.is_wrapped
    fills_source = is_whole_line and reaches_both_ends and (is_of_file or not edits_file)
    length = before_alike + after_alike
    return _Likeness(
        is_whole_line=is_whole_line and length > 0,
        fills_source=fills_source,
        length=length,
        is_wrapped=source.is_wrapped,
        shallowness=-source.depth,
        length_before=before_alike,
    )


def _is_copy(likeness: _Likeness, source: _Source, layers: Sequence[Layer], depth: int) -> bool:
    """Whether a mask's surroundings, in the layer at `depth`, are enough like its source's to count as a copy."""
    if likeness.is_whole_line and depth == 0:
        return True
    if not likeness.is_whole_line:
        # Where the bytes are just the value, escaping it anew gives the same, or mends what the new text needs.
        has_escapes = bool(source.quote or _MAY_BE_ESCAPED.search(source.written))
        if likeness.length < _LEAST_SHARED_CHARACTERS or not has_escapes:
            return False
    layer = layers[depth]
    source_quote = _QUOTE.search(source.backwards, 0, _first_line_length(source.backwards))
    if layer.quote and layer.quoted_length > likeness.length_before:
        # The model wrote the start of this string itself. It is the source's own only if its marks are the same.
        is_innermost = depth == len(layers) - 2
        return is_innermost and source_quote is not None and source_quote[0] == layer.quote[0] and source.depth == 0
    # The escapes of a string belong to it, and are dropped where only some of its words are taken out.
    return source_quote is None or source_quote.end() <= likeness.length_before or likeness.fills_source
