"""The cache of remote models' replies: one SQLite file that only its owner can read."""

import asyncio
import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from agents.remote.providers.base import Reply
from protocols.errors import InputError
from protocols.runtime.batching import Batcher

__all__ = ["ResponseCache", "request_key"]

# Raise this when a provider reads its replies differently.
_VERSION = 2
# Replies that come within this time are written in one transaction.
_SECONDS_TO_GATHER = 0.02


def request_key(*request: object) -> bytes:
    """Return the digest under which a request's reply is cached. The request itself is never stored."""
    return hashlib.sha256(json.dumps([_VERSION, *request], sort_keys=True).encode()).digest()


class ResponseCache:
    """Stores replies by their request's digest, in a file that several runs may use at once.

    Once it is open, an error in it only makes a reply miss the cache, and never stops the run.
    """

    def __init__(self, folder: Path) -> None:
        path = folder / "replies.sqlite"
        self._writes = Batcher(self._write)
        self._write_lock = threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            # SQLite does not wait its turn to change the journal mode.
            with FileLock(folder / ".lock", mode=0o600):
                if not path.exists():  # Closing a file would drop this process's SQLite locks on it.
                    os.close(os.open(path, os.O_CREAT, 0o600))
                self._writer = sqlite3.connect(path, timeout=10, check_same_thread=False)
                self._writer.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "CREATE TABLE IF NOT EXISTS replies (request BLOB PRIMARY KEY, reply TEXT NOT NULL)"
                )
                self._reader = sqlite3.connect(path, timeout=10)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot use the cache in {folder}: {error}. Delete it, or pass --no-cache.") from error

    def get(self, key: bytes) -> Reply | None:
        """The reply to this request, if there has been one."""
        with suppress(sqlite3.Error, ValidationError):
            for (reply,) in self._reader.execute("SELECT reply FROM replies WHERE request = ?", (key,)).fetchall():
                return Reply.model_validate_json(reply)
        return None

    async def put(self, key: bytes, reply: Reply) -> None:
        """Keep a reply."""
        await self._writes.submit((key, reply.model_dump_json()))

    def close(self) -> None:
        """Let go of the file."""
        self._reader.close()
        with self._write_lock:
            self._writer.close()

    async def _write(self, rows: Sequence[tuple[bytes, str]]) -> list[None]:
        """Write a batch of replies on a thread, since waiting for the disk would hold up every request."""

        def write() -> None:
            with self._write_lock, suppress(sqlite3.Error), self._writer:
                self._writer.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

        await asyncio.sleep(_SECONDS_TO_GATHER)
        await asyncio.to_thread(write)
        return [None] * len(rows)
