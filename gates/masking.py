"""Writes masks into a text so that its structure stays as it was, and takes them out again."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence

import regex

from gates.detectors.base import Candidate
from gates.masks import Masks
from gates.text.edits import Edit, edited
from gates.text.mask_format import MASK
from gates.text.structure import values_of
from gates.text.values import Value

__all__ = ["MaskWriter", "Originals", "Trace"]

# Prose may be a table that has no header, or JSON that is broken, so what could be their punctuation stays.
_PUNCTUATION = regex.compile(r'(?: *+(?:\\*+"|[\r\n\t|]|(?<!&(?:amp;)?#?\w{1,8});|,(?! ))\s*+)+')
_QUOTES = regex.compile(r'(?:\\*")+')
_MOST_TEXTS, _MOST_EDITS = 10_000, 100_000


class MaskWriter:
    """Masks one text."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._given: set[str] = set()
        self._keys: dict[str, str] = {}

    def edits(self, value: Value, spans: Sequence[Candidate], first: int, end: int) -> Iterator[Edit]:
        """The edits of the whole text that mask these spans, as far as they lie from `first` to `end` of the value."""
        for each in spans:
            if each.end > first and each.start < end:
                within = each._replace(start=max(first, each.start), end=min(end, each.end))
                for start, stop in _pieces(value, within):
                    spelling = value.text[start:stop] if self._masks.exact else value.text[each.start : each.end]
                    yield *value.span(start, stop), value.written(self.label(each, spelling, value.kind == "key"))
                if value.kind == "number":
                    return

    def label(self, found: Candidate, spelling: str, unique: bool = False) -> str:
        """Keys and the names of files must be `unique`: two that differ never get one mask."""
        known = len(self._masks.spellings)
        label = self._masks.label(found.type, spelling, found.identity)
        if unique and self._keys.setdefault(label, spelling) != spelling:
            label = self._masks.label(found.type, spelling, apart=True)
        if len(self._masks.spellings) > known:
            self._given.add(label)
        return label

    def renumbered(self, text: str, start: int) -> list[Edit]:
        """A stream may come to hold a mask whose number it has already given to a value. That mask gets a new one."""
        taken = [each for each in MASK.finditer(text) if each[0] in self._given and each[0][-2].isdecimal()]
        return [
            (start + each.start(), start + each.end(), self._masks.label(each[1].lower(), each[0], apart=True))
            for each in taken
        ]


def _pieces(value: Value, span: Candidate) -> Iterator[tuple[int, int]]:
    if value.kind == "number":
        yield 0, len(value.text)
        return
    start = span.start
    if value.kind in ("prose", "row", "broken"):
        # A private key is one value over many lines.
        kept = _QUOTES if value.text.startswith("-----BEGIN", start) else _PUNCTUATION
        for mark in kept.finditer(value.text, span.start, span.end):
            if start < mark.start():
                yield start, mark.start()
            start = mark.end()
    if start < span.end:
        yield start, span.end


class Trace:
    """Follows one text as it is masked, piece by piece, and keeps the edits that undo that."""

    def __init__(self) -> None:
        self.digest, self.undoing, self._length = hashlib.sha256(), list[Edit](), 0

    def add(self, original: str, edits: Sequence[Edit], masked: str) -> None:
        """The edits' places count from the start of the piece."""
        shift = self._length
        for start, end, new in edits if len(self.undoing) <= _MOST_EDITS else ():
            self.undoing.append((start + shift, start + shift + len(new), original[start:end]))
            shift += len(new) - (end - start)
        self._length += len(masked)
        self.digest.update(masked.encode(errors="surrogatepass"))


class Originals:
    """Restores masks. One mask can stand for several spellings, so the texts that were masked are known exactly."""

    def __init__(self, spellings: Mapping[str, str]) -> None:
        self._spellings, self._texts = spellings, OrderedDict[bytes, Sequence[Edit]]()

    def keep(self, trace: Trace) -> None:
        """Remember a text that has ended."""
        if 0 < len(trace.undoing) <= _MOST_EDITS:
            self._texts[trace.digest.digest()] = trace.undoing
            if len(self._texts) > _MOST_TEXTS:
                self._texts.popitem(last=False)

    def restore(self, text: str) -> str:
        """In any other text, a mask gives way to its value's first spelling, escaped as its place requires."""
        if undoing := self._texts.get(hashlib.sha256(text.encode(errors="surrogatepass")).digest()):
            return edited(text, undoing)
        return edited(text, (edit for value in values_of(text) for edit in self._restored(value)))

    def _restored(self, value: Value) -> Iterator[Edit]:
        if value.kind == "field" and value.separator in (",", ";", "\t") and not value.quoting:
            cell = MASK.sub(lambda mask: self._spellings.get(mask[0], mask[0]), value.text)
            if any(mark in cell for mark in (value.separator, '"', "\n")):
                yield *value.span(0, len(value.text)), value.written('"' + cell.replace('"', '""') + '"')
                return
        reached = 0
        for mask in MASK.finditer(value.text):
            if (spelling := self._spellings.get(mask[0])) and mask.start() >= reached:
                # A value that runs over lines was masked line by line.
                pieces = _PUNCTUATION.pattern.join([regex.escape(mask[0])] * len(_PUNCTUATION.split(spelling)))
                reached = (regex.match(pieces, value.text, pos=mask.start()) or mask).end()
                yield *value.span(mask.start(), reached), value.written(spelling)
