"""Lets a request go on from where the last one with the same start left off, so that a resent history costs little."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from gates.proxy.cache import Cache
from gates.proxy.json_tokens import to_json
from gates.proxy.request.history import Stretch
from gates.proxy.request.masking import HistoryMasker, Progress

__all__ = ["Checkpoints"]

_BYTES_PER_SLOT = 100
_BYTES_PER_MASK = 500


class _Checkpoint(NamedTuple):
    """The state of masking at the end of a request's history."""

    progress: Progress
    changed: Sequence[tuple[int, str]]
    """The masked text of each slot that has changed, by its number."""


class Checkpoints:
    """Finds and makes the checkpoints of one request. It must be made before any stretch is masked."""

    def __init__(self, cache: Cache, start: bytes, stretches: Sequence[Stretch]) -> None:
        """`start` stands for all else that the masking depends on: the caller, and the masks that are carried over."""
        self._cache = cache
        self._slots = [slot for stretch in stretches for slot in stretch.slots]
        self._texts: list[str] = []
        """The text of each slot before masking."""
        self._keys: list[bytes] = []
        """For each stretch, a digest of the history up to its end."""
        digest = hashlib.sha256(b"checkpoint" + start)
        for stretch in stretches:
            digest.update(b"stretch %d %d" % (stretch.is_model_turn, stretch.asks_for_parts_of_names))
            for slot in stretch.slots:
                text = slot.text()
                self._texts.append(text)
                description = f"{slot.form} {slot.use} {slot.is_fixed} {len(text)} {text}"
                digest.update(description.encode(errors="surrogatepass"))
            if stretch.compactions:
                digest.update(to_json(stretch.compactions).encode(errors="surrogatepass"))
            self._keys.append(digest.digest())

    def resume(self, masker: HistoryMasker) -> int:
        """Mask the longest start of the history that has a checkpoint, and return how many stretches that covers.

        The masker goes on from that checkpoint's state. The last stretch is never covered.
        """
        for count in range(len(self._keys) - 1, 0, -1):
            checkpoint: _Checkpoint | None = self._cache.take(self._keys[count - 1])
            if checkpoint:
                masker.progress = checkpoint.progress
                for number, text in checkpoint.changed:
                    self._slots[number].put(text)
                return count
        return 0

    def keep(self, masker: HistoryMasker) -> None:
        """Make a checkpoint, once all stretches are masked."""
        progress = masker.progress.copy()
        masked = [slot.text() for slot in self._slots]
        changed = [(number, text) for number, text in enumerate(masked) if text != self._texts[number]]
        size = sum(_BYTES_PER_SLOT + len(text) for _, text in changed) + _BYTES_PER_MASK * len(progress.table.originals)
        self._cache.put(self._keys[-1], _Checkpoint(progress, changed), size)
