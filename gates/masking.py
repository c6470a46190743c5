"""Writes masks into a text so that its structure stays as it was."""

from collections.abc import Iterator, Mapping, Sequence

import regex

from gates.detectors.base import Candidate, merged
from gates.detectors.hybrid.reading import IN_ID_RULE
from gates.known.values import RESPELT_RULE, KnownValues, Reach
from gates.masks import Masks
from gates.readers.document import values_of
from gates.text.edits import Edit, edited
from gates.text.mask_format import MASK
from gates.text.values import Value, source_edits

__all__ = ["MaskWriter", "with_known_masked"]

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
        self._given: set[str] = set()
        self._keys: dict[str, str] = {}

    def edits(self, spans: Mapping[Value, Sequence[Candidate]], apart: bool = False) -> list[Edit]:
        """The edits of the source that mask these spans. With `apart`, no two spellings share a mask."""
        pieces = [(value, piece) for value, found in spans.items() for piece in _pieces(value, found)]
        pieces.sort(key=lambda pair: pair[0].span(pair[1].start, pair[1].end)[0])
        edits: dict[Value, list[Edit]] = {}
        for value, piece in pieces:
            spelling = value.text[piece.start : piece.end]
            is_apart = apart or piece.rule in (RESPELT_RULE, IN_ID_RULE)
            label = self.label(piece.type, spelling, unique=value.kind == "key", apart=is_apart)
            edits.setdefault(value, []).append((piece.start, piece.end, label))
        # A model that copies a masked line must get the file's own line back, with no quotation marks added.
        return source_edits(edits, quotes_yaml=not self._masks.exact)

    def label(self, kind: str, spelling: str, unique: bool = False, apart: bool = False) -> str:
        """Keys and the names of files must be `unique`: two that differ never get one mask."""
        known = len(self._masks.spellings)
        label = self._masks.label(kind, spelling, apart)
        if unique and self._keys.setdefault(label, spelling) != spelling:
            label = self._masks.label(kind, spelling, apart=True)
        if len(self._masks.spellings) > known:
            self._given.add(label)
        return label

    def renumbered(self, text: str, start: int) -> list[Edit]:
        """A stream may come to hold a mask whose number it has already given to a value. That mask gets a new one."""
        edits = []
        for mask in MASK.finditer(text):
            if mask[0] in self._given and mask[0][-2].isdecimal():
                label = self._masks.label(mask[1].lower(), mask[0], apart=True)
                edits.append((start + mask.start(), start + mask.end(), label))
        return edits


def with_known_masked(text: str, known: KnownValues, reach: Reach, masks: Masks) -> str:
    """Mask only the values that are known, without asking a detector."""
    if reach == Reach.NONE or not known.may_be_in(text):
        return text
    spans = {value: merged(known.find_in(value, reach)) for value in values_of(text)}
    return edited(text, MaskWriter(masks).edits(spans))


def _pieces(value: Value, found: Sequence[Candidate]) -> Iterator[Candidate]:
    if value.kind == "number" and found:
        yield found[0]._replace(start=0, end=len(value.text))
        return
    for candidate in found:
        start = candidate.start
        kept = _kept_within(value, candidate)
        for mark in kept.finditer(value.text, start, candidate.end) if kept else ():
            if start < mark.start():
                yield candidate._replace(start=start, end=mark.start())
            start = mark.end()
        if start < candidate.end:
            yield candidate._replace(start=start)


def _kept_within(value: Value, candidate: Candidate) -> regex.Pattern | None:
    """What a mask must not cover."""
    has_prefixes = any(outer.has_prefixes for outer in value.lineage())
    if value.kind not in ("prose", "row", "broken", "syntax"):
        return _LINE_BREAKS if has_prefixes else None
    # A private key is one value over many lines.
    if value.text.startswith("-----BEGIN", candidate.start):
        return _QUOTES_AND_LINE_BREAKS if has_prefixes else _QUOTES
    return _PUNCTUATION_OF_CODE if value.in_code else _PUNCTUATION
