"""Sorts the events in a log into their streams, joins each stream into one entry, and says where it cannot."""

import re
from collections.abc import Iterable, Iterator

from cachetools import LRUCache

from evals.audit.logs.chunks import Chunk, find_chunk
from evals.audit.logs.entries import Entry
from evals.audit.logs.stream import Step, Stream, read_step
from protocols.errors import InputError

__all__ = ["CALL_KEYS", "StreamJoiner"]

CALL_KEYS = ("custom_id", "request_id", "requestId")
"""The keys that tie the entries of one call together."""

_STREAM_KEYS = (*CALL_KEYS, "stream_id", "streamId", "run_id")
_CONVERSATION_KEYS = ("parent_tool_use_id", "span_id", "trace_id", "conversation_id", "session_id", "thread_id")
# These bound memory.
_MOST_EVENTS = 200_000
_MOST_STREAMS = 256
_NAMES_REMEMBERED = 10_000

# In text that is no JSON, these show an event that was broken or cut short.
_DELTA_KEY = re.compile(r'"delta"\s*:\s*[{"]')
_REPLY_KEY = re.compile(r'"(?:choices|candidates|done)"\s*:')

_MIXED = "streamed replies overlap, and their events do not say which is whose. Log a request_id with each event."
_UNREADABLE = "an event of a stream has a form that cannot be read, so the stream is not joined. Mend that line."
_TOO_LONG = "a stream is too long, or too many are open at once, to be joined. Sort the log by request."


class StreamJoiner:
    """Joins the events of each streamed reply, so that a value which was sent in pieces is found.

    It notes in `problems`, by line, why a stream could not be joined. The texts of such a stream are still audited.
    """

    def __init__(self, problems: dict[int, str]) -> None:
        self._problems = problems
        self._open: dict[str, Stream] = {}
        """The streams that have not been given out yet, by name."""
        self._dropped: LRUCache[str, bool] = LRUCache(_NAMES_REMEMBERED)
        """The names of streams that were given up before their end."""
        self._position = 0
        self._last_was_chained = False
        """Whether only their order held the events of the last finished stream together."""
        self._last_name: str | None = None

    def join(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the entries, with the events of each reply made into one. Other entries may come between them."""
        try:
            for entry in entries:
                chunk = find_chunk(entry.content)
                is_near_a_stream = chunk or self._open
                if _DELTA_KEY.search(entry.text) or (is_near_a_stream and _REPLY_KEY.search(entry.text)):
                    self._problems[entry.text_line] = _UNREADABLE
                if chunk:
                    yield from self._add(read_step(entry, chunk))
                else:
                    yield from self._close_ended()
                    yield entry
        except InputError:
            yield from self._close_all()
            raise
        yield from self._close_all()

    def _add(self, step: Step) -> Iterator[Entry]:
        """Add an event to its stream. Yield the streams that have ended, or that had to be given up to make room."""
        name = _stream_name(step.chunk)
        if not step.is_readable:
            self._problems[step.entry.line] = _UNREADABLE
        if self._dropped.pop(name, False) and step.deltas:
            self._problems[step.entry.line] = _TOO_LONG
        # After its end, a stream that has a name may still get an event with its usage.
        may_follow_end = bool(name) and not step.deltas and not step.opens
        yield from self._close_ended(keep=name if may_follow_end else None)
        stream = self._open.get(name)
        if stream and _is_of_another_reply(step, stream, name):
            self._problems[step.entry.line] = _MIXED
        if stream and len(stream.steps) >= _MOST_EVENTS:
            self._problems[step.entry.line] = _TOO_LONG
            yield self._open.pop(name).as_entry()
        self._position += 1
        if name not in self._open:
            self._open[name] = Stream(self._position)
        self._open[name].add(step, self._position)
        if len(self._open) > _MOST_STREAMS:
            self._chain()
        if len(self._open) > _MOST_STREAMS:
            oldest = next(iter(self._open))
            self._dropped[oldest] = True
            yield self._open.pop(oldest).as_entry()

    def _close_ended(self, keep: str | None = None) -> Iterator[Entry]:
        """Yield and forget the streams that have ended, except the one named `keep`."""
        ended_names = [name for name, stream in self._open.items() if stream.has_ended and name != keep]
        if any(not self._open[name].has_start for name in ended_names):
            self._chain()
        for name in ended_names:
            stream = self._open.pop(name)
            last_may_have_its_events = self._last_was_chained or name == self._last_name
            if last_may_have_its_events and _is_only_an_end(stream):
                self._problems[stream.steps[0].entry.line] = _MIXED
            self._last_was_chained = stream.is_chained
            self._last_name = name if len(stream.steps) > 1 else None
            yield stream.as_entry()

    def _close_all(self) -> Iterator[Entry]:
        """Yield and forget every stream, whether it has ended or not."""
        yield from self._close_ended()
        self._chain()
        while self._open:
            oldest = next(iter(self._open))
            yield self._open.pop(oldest).as_entry()

    def _chain(self) -> None:
        """Add each stream that has no start to the one that it continues. Some servers change the id within a reply."""
        chains: dict[str, Stream] = {}
        for name, stream in self._open.items():
            candidates = [earlier for earlier in chains if _continues(chains[earlier], stream)]
            if len(candidates) > 1:
                self._problems[stream.steps[0].entry.line] = _MIXED
            if candidates:
                chains[name] = chains.pop(candidates[-1])
                chains[name].extend(stream)
            else:
                chains[name] = stream
        self._open = chains


def _stream_name(chunk: Chunk) -> str:
    """The narrowest id that an event has: of its call, its reply or its conversation. It is empty if there is none."""
    ids = [chunk.wrapper.get(key) or chunk.event.get(key) for key in _STREAM_KEYS]
    ids.append(chunk.event.get("id"))
    ids += [chunk.wrapper.get(key) for key in _CONVERSATION_KEYS]
    return str(next(filter(None, ids), ""))


def _is_of_another_reply(step: Step, stream: Stream, name: str) -> bool:
    """Whether an event shows that two replies share a name. Under its own id, a server may name the role twice."""
    if name and name == step.chunk.event.get("id"):
        return stream.starts_twice and bool(step.closes & stream.closed_choices)
    return bool(step.opens & stream.opened_choices)


def _continues(earlier: Stream, later: Stream) -> bool:
    """Whether `later` may be the rest of `earlier`, under another id."""
    if earlier.has_ended or later.has_start or earlier.last_position > later.first_position:
        return False
    if not (earlier.has_text or earlier.has_start) or not (later.has_text or later.closed_choices):
        return False
    if _protocol_marks(earlier) != _protocol_marks(later):
        return False
    return earlier.has_start or earlier.events_with_last_id == 1 or len(later.steps) == 1


def _protocol_marks(stream: Stream) -> tuple[bool, bool]:
    """Traits that are the same for all the streams of one server."""
    chunk = stream.steps[0].chunk
    return "choices" in chunk.event, chunk.may_be_whole


def _is_only_an_end(stream: Stream) -> bool:
    """Whether a stream is only the end of a reply, whose other events must have been taken for another's."""
    first = stream.steps[0]
    if stream.has_start or not first.closes or first.chunk.event.get("type") == "error":
        return False
    return not stream.has_text or not first.names_role
