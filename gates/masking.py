"""Writes masks into a text so that its structure stays as it was."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from gates.detectors.base import Candidate
from gates.detectors.hybrid.reading import IN_ID_RULE
from gates.known.values import RESPELT_RULE
from gates.masks import Masks
from gates.pacing import allow_pause
from gates.text.edits import Edit
from gates.text.mask_format import MASK
from gates.text.values import Value, source_edits

__all__ = ["MaskWriter", "Replacement", "replacements", "without_overlaps"]

# Prose may be a table that has no header, or JSON that is broken, so what could be their punctuation stays.
_PUNCTUATION = regex.compile(
    r"""(?: [ ]*+ (?:
          '\\*"'\\*"' | '\\+'' | \\*+"   # a quotation mark, or a shell's way to write one
        | [\r\n\t|] | (?<=[ ][ ])       # what parts lines and columns
        | (?<!&(?:amp;)?\#?\w{1,8}); | ,(?![ ])
    ) \s*+ )+""",
    regex.VERBOSE,
)
_PUNCTUATION_OF_CODE = regex.compile(f"`|{_PUNCTUATION.pattern}", regex.VERBOSE)
_QUOTES = regex.compile(r'(?:\\*")+')
_QUOTES_AND_LINE_BREAKS = regex.compile(r'(?:\\*"|[ \t]*+[\r\n]\s*+)+')
_LINE_BREAKS = regex.compile(r"[ \t]*+[\r\n]\s*+")


class MaskWriter:
    """Masks one text. Where a finding is masked in several pieces, each piece is a value with a mask of its own."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._new_labels: set[str] = set()
        self._spelling_of_key: dict[str, str] = {}

    def edits(self, spans: Mapping[Value, Sequence[Candidate]], apart: bool = False) -> list[Edit]:
        """The edits of the source that mask these spans. With `apart`, no two spellings share a mask."""
        pieces = [
            (value, piece) for value, candidates in spans.items() for piece in _maskable_pieces(value, candidates)
        ]
        # Masks are numbered in the order of the source.
        pieces.sort(key=lambda pair: _source_start(*pair))
        edits: dict[Value, list[Edit]] = {}
        for value, piece in pieces:
            spelling = value.text[piece.start : piece.end]
            is_apart = apart or piece.rule in (RESPELT_RULE, IN_ID_RULE)
            label = self.label(piece.type, spelling, unique=value.kind == "key", apart=is_apart)
            edits.setdefault(value, []).append((piece.start, piece.end, label))
        return source_edits(edits, quotes_yaml=True)

    def label(self, kind: str, spelling: str, unique: bool = False, apart: bool = False) -> str:
        """Give a value its mask. Keys and the names of files must be `unique`: two that differ never get one mask."""
        count_before = len(self._masks.spellings)
        label = self._masks.label(kind, spelling, apart)
        if unique and self._spelling_of_key.setdefault(label, spelling) != spelling:
            label = self._masks.label(kind, spelling, apart=True)
        if len(self._masks.spellings) > count_before:
            self._new_labels.add(label)
        return label

    def renumber_clashes(self, text: str, start: int) -> list[Edit]:
        """The edits that renumber the masks in an unmasked text, if this writer has given those numbers to values.

        That happens when a stream comes to hold a mask such as [EMAIL_1] late. `text` begins at `start` in the source.
        """
        edits = []
        for mask in MASK.finditer(text):
            is_numbered = mask[0][-2].isdecimal()
            if is_numbered and mask[0] in self._new_labels:
                label = self._masks.label(mask[1].lower(), mask[0], apart=True)
                edits.append((start + mask.start(), start + mask.end(), label))
        return edits


class Replacement(NamedTuple):
    """A stretch of a text that one mask takes the place of."""

    start: int
    end: int
    type: str
    value: str
    """What the stretch says, without its escapes."""
    quote: str = ""
    """What goes on either side of the mask if the stretch is a number, so that the text still parses."""
    rule: str = ""
    """What found it."""

    def edit(self, label: str) -> Edit:
        """The edit that puts this mask in its place."""
        return self.start, self.end, self.quote + label + self.quote


def replacements(text: str, spans: Mapping[Value, Sequence[Candidate]]) -> list[Replacement]:
    """The stretches of the source to mask for these spans, in order. Nothing outside them has to change."""
    stretches = []
    for value, candidates in spans.items():
        allow_pause()
        is_encoded = any(outer.quoting == "base64" for outer in value.lineage())
        quote = _quote_for(value) if value.kind == "number" and not is_encoded else ""
        for piece in _maskable_pieces(value, candidates):
            start, end = value.span(piece.start, piece.end)
            # A mask inside base64 could not be seen and restored, so all of that is one value.
            spelling = text[start:end] if is_encoded else value.text[piece.start : piece.end]
            stretches.append(Replacement(start, end, piece.type, spelling, quote, piece.rule or piece.member))
    return without_overlaps(text, stretches)


def without_overlaps(text: str, stretches: Iterable[Replacement]) -> list[Replacement]:
    """Put replacements in order, and make one of those that overlap. Of two that are alike, the first stands."""
    separate: list[Replacement] = []
    for replacement in sorted(stretches, key=lambda replacement: (replacement.start, -replacement.end)):
        if not separate or replacement.start >= separate[-1].end:
            separate.append(replacement)
        elif replacement.end > separate[-1].end:
            earlier = separate.pop()
            separate.append(earlier._replace(end=replacement.end, value=text[earlier.start : replacement.end]))
    return separate


def _source_start(value: Value, candidate: Candidate) -> int:
    return value.span(candidate.start, candidate.end)[0]


def _quote_for(number: Value) -> str:
    """The quotation mark, with its escapes, that makes a string of what takes a number's place."""
    # A sample is written in the number's place, and what comes to stand before it is the mark.
    sample = "0"
    for value in number.lineage():
        sample = value.escaped(sample)
    return sample[: len(sample) // 2]


def _maskable_pieces(value: Value, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    """Cut the candidates in a value around the punctuation that must stay. A number is masked whole."""
    if value.kind == "number" and candidates:
        yield candidates[0]._replace(start=0, end=len(value.text))
        return
    for candidate in candidates:
        start = candidate.start
        syntax = _pattern_of_syntax(value, candidate)
        marks = syntax.finditer(value.text, start, candidate.end) if syntax else ()
        for mark in marks:
            if start < mark.start():
                yield candidate._replace(start=start, end=mark.start())
            start = mark.end()
        if start < candidate.end:
            yield candidate._replace(start=start)


def _pattern_of_syntax(value: Value, candidate: Candidate) -> regex.Pattern | None:
    """The pattern of what a mask must not cover within this candidate, or None if it may cover all."""
    has_prefixes = any(outer.has_prefixes for outer in value.lineage())
    if value.kind not in ("prose", "row", "broken", "syntax"):
        return _LINE_BREAKS if has_prefixes else None
    # A private key is one value over many lines.
    if value.text.startswith("-----BEGIN", candidate.start):
        return _QUOTES_AND_LINE_BREAKS if has_prefixes else _QUOTES
    return _PUNCTUATION_OF_CODE if value.in_code else _PUNCTUATION
