"""What the proxies of one machine remember between calls. Nothing in it can be read without the caller's help."""

import hmac
import logging
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from protocols.files.paths import cache_folder

__all__ = ["Store"]

# The oldest entries go first. A busy coding agent adds some ten thousand in a day.
_MOST_ENTRIES = 2_000_000
_MOST_BYTES = 1_000_000_000
_ENTRIES_DROPPED_AT_ONCE = 2000
_KEY_BYTES = 20
_SECONDS_TO_WAIT = 10
# Gives the oldest row, the newest row, and the bytes in use.
_EXTENT = """
SELECT (SELECT min(rowid) FROM entries), (SELECT max(rowid) FROM entries), (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_LOG = logging.getLogger("sottovoce.proxy")


class Store:
    """A SQLite file in the cache folder. An entry is filed under a keyed digest of its name, which is not kept."""

    def __init__(self, secret: bytes, is_shared: bool) -> None:
        """A store that is not shared is kept in this process's memory, and not in the file."""
        self._secret = hmac.digest(secret, b"store", "sha256")
        self._lock = threading.Lock()
        self._database = _connect_shared() if is_shared else _connect(":memory:")

    def get(self, name: bytes) -> bytes | None:
        """Return what was put under this name, or None."""
        row = None
        with self._lock, _logging_failure():
            row = self._database.execute("SELECT content FROM entries WHERE key = ?", (self._key(name),)).fetchone()
        return bytes(row[0]) if row else None

    def put(self, entries: Mapping[bytes, bytes], replace: bool) -> None:
        """Keep these contents under their names, and drop the oldest entries if the store is full.

        Unless it is to `replace` them, a name keeps its earlier content.
        """
        rows = [(self._key(name), content) for name, content in entries.items()]
        conflict = "REPLACE" if replace else "IGNORE"
        with self._lock, _logging_failure(), self._database:
            self._database.executemany(f"INSERT OR {conflict} INTO entries VALUES (?, ?)", rows)
            oldest, newest, size = self._database.execute(_EXTENT).fetchone()
            if newest - oldest > _MOST_ENTRIES or size > _MOST_BYTES:
                self._database.execute("DELETE FROM entries WHERE rowid < ?", (oldest + _ENTRIES_DROPPED_AT_ONCE,))

    def _key(self, name: bytes) -> bytes:
        return hmac.digest(self._secret, name, "sha256")[:_KEY_BYTES]


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Log an error of the database and go on. A missing entry is safe, so a full disk need not fail a call."""
    try:
        yield
    except sqlite3.Error as error:
        _LOG.warning("The proxy's store failed: %s.", error)


def _connect_shared() -> sqlite3.Connection:
    """Open the file that this machine's proxies share, or a database in memory if that cannot be done."""
    path = cache_folder() / "proxy.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        return _connect(str(path))
    except (OSError, sqlite3.Error) as error:
        _LOG.warning("Cannot use %s (%s), so this process remembers for itself alone.", path, error)
        return _connect(":memory:")


def _connect(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=_SECONDS_TO_WAIT, check_same_thread=False)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, content BLOB NOT NULL)")
    return database
