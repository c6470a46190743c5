"""A cache in memory, in which the proxy keeps what the gate made of recent texts."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from cachetools import TTLCache

__all__ = ["Cache"]

T = TypeVar("T")

_SECONDS_REMEMBERED = 3600
_SECONDS_BETWEEN_RENEWALS = 300
_BYTES_PER_ENTRY = 500


class _Entry(NamedTuple):
    content: Any
    size: int
    kept_at: float


class Cache:
    """Keeps what was last used within the hour, up to a size. Any thread may use it."""

    def __init__(self, most_bytes: int) -> None:
        self._entries: TTLCache[Hashable, _Entry]
        self._entries = TTLCache(most_bytes, _SECONDS_REMEMBERED, getsizeof=_bytes_of)
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], size_of: Callable[[T], int]) -> T:
        """Return what is kept under a key. If nothing is, call `make`, and keep its result unless that is None.

        `size_of` estimates a result's size in bytes.
        """
        with self._lock:
            entry = self._entries.get(key)
        if entry:
            # Putting it again restarts its hour. That costs time, so it is not done on every use.
            if time.monotonic() - entry.kept_at > _SECONDS_BETWEEN_RENEWALS:
                self.put(key, entry.content, entry.size)
            content: T = entry.content
            return content
        new_content = make()
        if new_content is not None:
            self.put(key, new_content, size_of(new_content))
        return new_content

    def put(self, key: Hashable, content: object, size: int) -> None:
        """Keep something of about so many bytes."""
        entry = _Entry(content, size, time.monotonic())
        if _bytes_of(entry) <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = entry

    def take(self, key: Hashable) -> Any:
        """Remove what is kept under a key and return it, or None."""
        with self._lock:
            entry = self._entries.pop(key, None)
        return entry.content if entry else None


def _bytes_of(entry: _Entry) -> int:
    return _BYTES_PER_ENTRY + entry.size
