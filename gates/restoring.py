"""Takes masks out of a text again."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from gates.escaping.layers import LayerFinder
from gates.escaping.quoting import escaped
from gates.readers.document import values_of
from gates.text.edits import Edit, edited
from gates.text.mask_format import MASK
from gates.text.values import Value, source_edits
from protocols.digests import text_digest

__all__ = ["Originals", "UndoLog"]

# These bound the memory. A text that is not remembered is still restored, each mask to its value's first spelling.
_MOST_TEXTS = 10_000
_MOST_EDITS = 100_000


class UndoLog:
    """Follows one text as it is masked, piece by piece, and keeps the edits that undo that."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.undoing: list[Edit] = []
        self._length = 0

    def add(self, original: str, edits: Sequence[Edit], masked: str) -> None:
        """Note the next piece of the text, and the edits that masked it, whose places count from the piece's start."""
        if len(self.undoing) <= _MOST_EDITS:
            shift = self._length
            for start, end, mask in edits:
                self.undoing.append((start + shift, start + shift + len(mask), original[start:end]))
                shift += len(mask) - (end - start)
        self._length += len(masked)
        self.digest.update(masked.encode(errors="surrogatepass"))


class Originals:
    """Puts values back in the place of their masks.

    One mask can stand for several layouts of its value, so the texts that were masked are remembered by their digests,
    and each comes back exactly as it was.
    """

    def __init__(self, spellings: Mapping[str, str]) -> None:
        self._spellings = spellings
        self._undoing_by_digest = OrderedDict[bytes, Sequence[Edit]]()

    def remember(self, undo_log: UndoLog) -> None:
        """Remember how to restore a text that has ended. The oldest is forgotten when there are too many."""
        if 0 < len(undo_log.undoing) <= _MOST_EDITS:
            self._undoing_by_digest[undo_log.digest.digest()] = undo_log.undoing
            if len(self._undoing_by_digest) > _MOST_TEXTS:
                self._undoing_by_digest.popitem(last=False)

    def stands_for_another(self, masked: str, original: str) -> bool:
        """Whether an earlier text that differs from this one was masked alike."""
        undoing = self._undoing_by_digest.get(text_digest(masked))
        return undoing is not None and edited(masked, undoing) != original

    def restore(self, text: str) -> str:
        """Restore a remembered text exactly. In any other, a mask becomes its value's first spelling, with escapes."""
        if undoing := self._undoing_by_digest.get(text_digest(text)):
            return edited(text, undoing)
        layer_finder = LayerFinder()
        values = sorted(values_of(text), key=Value.extent)
        edits = {value: self._restoring_edits(value, text, layer_finder) for value in values}
        return edited(text, source_edits(edits))

    def _restoring_edits(self, value: Value, text: str, layer_finder: LayerFinder) -> list[Edit]:
        """The edits that restore the masks in one value of a text. A table's cell gets quotes if it needs them."""
        edits = []
        for mask in MASK.finditer(value.text):
            spelling = self._spellings.get(mask[0])
            if spelling is None:
                continue
            # The readers know how data and source code are escaped, but take a command for prose.
            if value.kind == "prose" and not value.parent:
                spelling = escaped(spelling, layer_finder.at(text, *value.span(*mask.span())))
            edits.append((mask.start(), mask.end(), spelling))
        is_bare_cell = value.kind == "field" and value.separator in (",", ";", "\t") and not value.quoting
        if edits and is_bare_cell:
            cell = edited(value.text, edits)
            if any(mark in cell for mark in (value.separator, '"', "\n")):
                return [(0, len(value.text), '"' + cell.replace('"', '""') + '"')]
        return edits
