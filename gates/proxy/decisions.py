"""A log of what the proxy masks, by rule, type and place. It never holds a value."""

import json
import logging
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from gates.masking import Replacement
from gates.proxy.request.fields import BLOCK, REQUEST, SCHEMA, Slot
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.wire.pieces import Json

__all__ = ["CallLog", "Decision", "DecisionLog", "decisions_of"]

_LOG = logging.getLogger("sottovoce.proxy")
# The keys that the log may name. Any other key could be a person's name, and is shown as *.
_NAMED_KEYS = {"name", "parameters", "input_schema", "description", "variables"}.union(
    *REQUEST.values(), *BLOCK.values(), *SCHEMA.values()
)


class Decision(NamedTuple):
    """One finding, at offsets in its text as the gate read it."""

    type: str
    rule: str
    start: int
    end: int


def decisions_of(replacements: Iterable[Replacement]) -> Iterator[Decision]:
    """Describe replacements for the log, which leaves out their values."""
    return (Decision(match.type, match.rule, match.start, match.end) for match in replacements)


class DecisionLog:
    """The log of a process, as JSON lines. The workers of a proxy append to one file, or write to standard error."""

    def __init__(self, path: Path, is_shadow: bool) -> None:
        self.is_shadow = is_shadow
        self._lock = threading.Lock()
        self._path = None if str(path) == "-" else user_path(path)
        try:
            self.write([])
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}. Give --log another file.") from error

    def write(self, entries: Sequence[Json]) -> None:
        """Append entries to the log. The file is opened each time, so that it can be rotated."""
        text = "".join(f"{json.dumps(entry)}\n" for entry in entries)
        with self._lock:
            if self._path is None:
                print(text, end="", file=sys.stderr, flush=True)
                return
            with self._path.open("ab", buffering=0) as file:
                file.write(text.encode())


class CallLog:
    """Collects the decisions of one call, and writes them to the process's log. Without a log, it does nothing."""

    def __init__(self, log: DecisionLog | None) -> None:
        self.is_on = log is not None
        self.call_id = uuid.uuid4().hex[:16]
        self._log = log
        self._places: dict[int, str] = {}
        """The path of each object and list of the request, by its `id()`."""
        self._entries: list[Json] = []

    def map_places(self, node: Any, place: str = "") -> None:
        """Learn where each object and list of a request stands."""
        if not self.is_on or not isinstance(node, dict | list):
            return
        self._places[id(node)] = place
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            self.map_places(child, _join_place(place, key))

    def place_of(self, slot: Slot) -> str:
        """The path of a slot in the request, such as `messages.2.content`, or `*` if it is not in the body."""
        holder_place = self._places.get(id(slot.holder))
        return "*" if holder_place is None else _join_place(holder_place, slot.key)

    def add(self, side: str, place: str, decisions: Iterable[Decision]) -> None:
        """Note what is masked at one place of the `request` or the `reply`."""
        if self._log:
            action = "would mask" if self._log.is_shadow else "mask"
            for decision in decisions:
                self._add({"action": action, "side": side, "place": place, **decision._asdict()})

    def add_refusal(self, code: str) -> None:
        """Note that the call is refused, and why."""
        if self._log:
            self._add({"action": "would refuse" if self._log.is_shadow else "refuse", "cause": code})

    def flush(self) -> None:
        """Write what has been noted. A log that cannot be written does not stop the call."""
        entries = self._entries
        self._entries = []
        if self._log and entries:
            try:
                self._log.write(entries)
            except OSError as error:
                _LOG.error("Cannot write to the log of decisions: %s.", error.strerror)

    def _add(self, entry: Json) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._entries.append({"time": now, "call": self.call_id, **entry})


def _join_place(place: str, key: str | int) -> str:
    """Add a key or an index to a path. A key that is not the protocol's is written as `*`."""
    step = key if isinstance(key, int) or key in _NAMED_KEYS else "*"
    return f"{place}.{step}".removeprefix(".")
