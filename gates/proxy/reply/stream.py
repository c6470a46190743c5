"""Changes a streamed reply event by event, holding back of each text only what its filter must."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gates.proxy.call import Call
from gates.proxy.json_tokens import to_json
from gates.proxy.reply.filters import Filter
from gates.proxy.reply.whole import ReplyEditor
from protocols.wire.events import Delta, Event, read_event
from protocols.wire.pieces import Json, Path, put, value_at

__all__ = ["ReplyStream"]


@dataclass
class _Channel:
    """One text that is being streamed, with its filter and all that has gone into and come out of that."""

    latest_delta: Delta
    filter: Filter
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def feed(self, text: str, last: bool) -> str:
        self.inputs.append(text)
        self.outputs.append(self.filter.feed(text, last))
        return self.outputs[-1]


class ReplyStream:
    """Turns the events of one streamed reply into those that the caller gets."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._editor = ReplyEditor(call)
        self._channels: dict[Path, _Channel] = {}
        self._held_stop: Json | None = None
        """The end of one of Anthropic's text blocks, until it is known whether another follows."""
        self._sequence_numbers = itertools.count()
        self.ended = False
        """Whether the stream has come to a proper end, or to the upstream's own error."""
        self.failed = False

    def events_for(self, event: Json) -> list[Json]:
        """Return the events to send in place of this one. Raises Refusal.

        Anthropic cuts a text into blocks at each citation. The end of a text block therefore waits for the next event,
        and if that starts another text block, the two are filtered as one text.
        """
        stop = self._held_stop
        if stop and event.get("type") == "ping":
            return self._change_event(event)
        self._held_stop = None
        if stop and (event.get("content_block") or {}).get("type") == "text":
            self._continue_text(stop["index"], event["index"])
            return [stop, *self._change_event(event)]
        if stop and not event.get("error"):
            return [*self._change_event(stop), *self._change_event(event)]
        if event.get("type") == "content_block_stop" and (event.get("index"), "text") in self._channels:
            self._held_stop = event
            return []
        return self._change_event(event)

    def last_events(self) -> list[Json]:
        """End all texts, and return the events with their tails. This is for when the upstream has sent `[DONE]`."""
        self.ended = True
        return self._renumber(self._end_channels([()], {}, []))

    def _continue_text(self, ended_block: int, next_block: int) -> None:
        """Hand a text's filter on to the next block, which will get what the filter still holds back."""
        start = {"type": "content_block_start", "index": next_block, "content_block": {"type": "text", "text": " "}}
        (delta,) = read_event(start).deltas
        channel = self._channels.pop((ended_block, "text"))
        self._channels[delta.channel] = replace(channel, latest_delta=delta)

    def _change_event(self, event: Json) -> list[Json]:
        """Filter an event's texts in place.

        Returns it, after any events that carry the tails of texts which it ends.
        """
        content = read_event(event)
        if content.failed:
            return self._renumber([self._screen_failure(event, content)])
        for delta in content.deltas:
            if delta.channel not in self._channels:
                self._channels[delta.channel] = _Channel(delta, self._editor.filter_for(delta.piece, delta.channel))
            channel = self._channels[delta.channel]
            channel.latest_delta = delta
            put(event, delta.piece.path, channel.feed(delta.piece.value, last=False))
        tails = self._end_channels(content.ends, event, content.deltas)
        self._editor.change(event, content.wholes, [delta.piece.path for delta in content.deltas])
        if isinstance(event.get("response"), dict):
            self._call.encrypt_id(event["response"])
        all_choices_ended = self._call.protocol == "chat" and (self.ended or bool(content.ends)) and not self._channels
        self.ended = () in content.ends or all_choices_ended
        return self._renumber([*tails, event])

    def _screen_failure(self, event: Json, content: Event) -> Json:
        """End the stream with the upstream's own error. What is held back may be half a value, so it is dropped."""
        self._channels = {}
        self.ended = True
        self.failed = True
        delta_paths = [delta.piece.path for delta in content.deltas]
        self._editor.change(event, content.wholes, [*delta_paths, ("error",), ("message",)])
        for delta in content.deltas:
            put(event, delta.piece.path, "")
        screened: Json = json.loads(self._call.screen_error(to_json(event)))
        return screened

    def _renumber(self, events: list[Json]) -> list[Json]:
        """Number the events of Responses afresh, since the proxy may have added some."""
        for event in events:
            if "sequence_number" in event:
                event["sequence_number"] = next(self._sequence_numbers)
        return events

    def _end_channels(self, ends: Sequence[Path], event: Json, deltas: Sequence[Delta]) -> list[Json]:
        """End the texts whose channels start with one of `ends`, and release the tails that their filters held back.

        A tail joins its text's delta in this event, if there is one. Returns new events for the other tails.
        """
        names = [name for name in self._channels if any(name[: len(end)] == end for end in ends)]
        tails = []
        # A signature comes after what it signs.
        for name in sorted(names, key=lambda name: name[-1] == "signature"):
            channel = self._channels.pop(name)
            tail = channel.feed("", last=True)
            piece = channel.latest_delta.piece
            self._editor.record_change(piece, name, "".join(channel.inputs), "".join(channel.outputs))
            if any(delta is channel.latest_delta for delta in deltas):
                put(event, piece.path, value_at(event, piece.path) + tail)
            elif tail:
                tails.append(channel.latest_delta.event(tail))
        return tails
