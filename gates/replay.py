"""Keeps a detector's answers on disk, so that the second reading of a large file need not ask it again."""

import hashlib
import os
import pickle
from collections.abc import Awaitable, Callable, Sequence
from typing import IO

from gates.detectors.base import Detection, Query

__all__ = ["Replay"]


class Replay:
    """Stores the answers of a `detect` function in a file, and gives them again when the same batch is asked.

    The file gets only types, places and scores. The texts are known by their digests, which stay in memory.
    """

    def __init__(self, detect: Callable[[Sequence[Query]], Awaitable[Sequence[Detection]]], file: IO[bytes]) -> None:
        self._detect = detect
        self._file = file
        self._offsets: dict[bytes, int] = {}

    async def detect(self, queries: Sequence[Query]) -> Sequence[Detection]:
        """The answers to a batch of queries, which are the stored ones if it was asked before."""
        digest = hashlib.sha256(ascii(queries).encode()).digest()
        if digest in self._offsets:
            self._file.seek(self._offsets[digest])
            stored: Sequence[Detection] = pickle.load(self._file)
            return stored
        detections = await self._detect(queries)
        self._offsets[digest] = self._file.seek(0, os.SEEK_END)
        pickle.dump(detections, self._file)
        return detections
