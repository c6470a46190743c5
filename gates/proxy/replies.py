"""Makes the upstream's reply, whole or event by event, ready for the caller."""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gates.gate import Conversation, Gate
from gates.proxy.filters import Filter, Held, Masking, Restoring, Tagged
from gates.proxy.hiding import Item
from gates.proxy.refusals import unreadable
from gates.proxy.requests import Call, loose_items
from gates.restoring import Originals
from protocols.wire.events import Delta, read_event
from protocols.wire.pieces import MODEL_PARTS, Json, Path, Piece, at, pieces, put
from protocols.wire.tags import stretches

__all__ = ["Reply"]

# Most of a long prompt is a history that the gate has read before.
_PROMPT_DISCOUNT = 8
_TEXT = {"type": "text", "text": " "}


def _run_of(body: Json) -> Callable[[Piece], int]:
    """Numbers the runs of neighbouring text blocks."""
    others = [*itertools.accumulate(block.get("type") != "text" for block in body.get("content") or ())]
    return lambda piece: others[int(piece.path[1])] if piece.path[0] == "content" and piece.part == "answer" else -1


@dataclass
class _Channel:
    """One text that is being streamed."""

    latest: Delta
    filter: Filter
    given: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)


class Reply:
    """Reasoning is masked. The answer is restored if the request was masked, and else it is masked too."""

    def __init__(self, call: Call) -> None:
        self._call, self._channels = call, dict[Path, _Channel]()
        self._conversations: dict[Gate, Conversation] = {}
        # Responses repeats each text whole after its deltas, up to four times.
        self._passed: dict[tuple[str, str], str] = {}
        self._thoughts: dict[Path, tuple[str, str]] = {}
        self._stop: Json | None = None
        """The end of one of Anthropic's text blocks, until it is known whether another follows."""
        self._numbers = itertools.count()
        self.ended = False
        """Whether the stream has come to a proper end, or to the upstream's own error."""
        self.failed = False

    async def whole(self, body: Json) -> None:
        """Change a reply that was not streamed, in place. Raises Refusal."""
        found, joined = pieces(body), list[Path]()
        # Citations cut a sentence into blocks, which are read as the one text that they are.
        for run, group in itertools.groupby(found, _run_of(body)) if self._call.protocol == "messages" else ():
            if run >= 0 and len(blocks := [each for each in group if each.path[2:] == ("text",)]) > 1:
                shared = self._filter(blocks[0], (), length=sum(len(each.value) for each in blocks))
                for each in blocks:
                    put(body, each.path, await shared.feed(each.value, last=each is blocks[-1]))
                joined += [each.path for each in blocks]
        await self._change(body, [each for each in found if each.path not in joined], joined)
        self._call.seal_id(body)

    async def error(self, text: str) -> str:
        """An upstream's error may quote the request."""
        if not self._call.as_is:
            return text
        await self._call.learn_values()
        return self._call.hider.without_known(text)

    async def events(self, event: Json) -> list[Json]:
        """The events to send in place of this one. Raises Refusal."""
        stop, self._stop = self._stop, None
        if stop and event.get("type") == "ping":
            self._stop = stop
        elif stop and (event.get("content_block") or {}).get("type") == "text":
            # The text goes on in the next block, which gets its tail.
            channel = self._channels.pop((stop["index"], "text"))
            delta = read_event({"type": "content_block_start", "index": event["index"], "content_block": _TEXT}).deltas[
                0
            ]
            self._channels[delta.channel] = replace(channel, latest=delta)
            return [stop, *await self._events(event)]
        elif stop:
            return [*([] if event.get("error") else await self._events(stop)), *await self._events(event)]
        if event.get("type") == "content_block_stop" and (event.get("index"), "text") in self._channels:
            self._stop = event
            return []
        return await self._events(event)

    async def _events(self, event: Json) -> list[Json]:
        read = read_event(event)
        if read.failed:
            # What is held back may be half a value.
            self._channels, self.ended, self.failed = {}, True, True
            await self._change(event, read.wholes, [each.piece.path for each in read.deltas], loose=False)
            for delta in read.deltas:
                put(event, delta.piece.path, "")
            return self._numbered([json.loads(await self.error(json.dumps(event, ensure_ascii=False)))])
        for delta in read.deltas:
            channel = self._channels.get(delta.channel) or _Channel(delta, self._filter(delta.piece, delta.channel))
            self._channels[delta.channel], channel.latest = channel, delta
            put(event, delta.piece.path, await self._feed(channel, delta.piece.value, last=False))
        before = await self._end(read.ends, event, read.deltas)
        await self._change(event, read.wholes, [each.piece.path for each in read.deltas])
        if isinstance(event.get("response"), dict):
            self._call.seal_id(event["response"])
        self.ended = () in read.ends or (
            self._call.protocol == "chat" and (self.ended or bool(read.ends)) and not self._channels
        )
        return self._numbered([*before, event])

    async def last_events(self) -> list[Json]:
        """All that is held back, once the upstream has said that its stream is whole."""
        self.ended = True
        return self._numbered(await self._end([()], {}, []))

    def _numbered(self, events: list[Json]) -> list[Json]:
        for event in events:
            if "sequence_number" in event:
                event["sequence_number"] = next(self._numbers)
        return events

    async def _end(self, ends: Sequence[Path], event: Json, deltas: Sequence[Delta]) -> list[Json]:
        """A text's tail joins its delta in this event, if it has one. A signature comes after what it signs."""
        names = [name for name in self._channels if any(name[: len(end)] == end for end in ends)]
        before = []
        for name in sorted(names, key=lambda name: name[-1] == "signature"):
            channel = self._channels.pop(name)
            tail, piece = await self._feed(channel, "", last=True), channel.latest.piece
            given, passed = "".join(channel.given), "".join(channel.passed)
            self._passed[piece.part, given] = passed
            if (piece.part, piece.form) == ("thinking", "content"):
                self._thoughts[name[:-1]] = given, passed
            if any(delta is channel.latest for delta in deltas):
                put(event, piece.path, at(event, piece.path) + tail)
            elif tail:
                before.append(channel.latest.event(tail))
        return before

    async def _feed(self, channel: _Channel, text: str, last: bool) -> str:
        channel.given.append(text)
        channel.passed.append(await channel.filter.feed(text, last))
        return channel.passed[-1]

    async def _change(self, body: Json, found: Sequence[Piece], deltas: Sequence[Path], loose: bool = True) -> None:
        others = []
        for piece in sorted(found, key=lambda each: each.form == "signature"):
            if piece.form == "unreadable":
                raise unreadable(502, piece.path, piece.value)
            if piece.part in MODEL_PARTS or piece.form == "signature":
                put(body, piece.path, await self._changed(piece))
            else:
                others.append((piece.path, Item(piece.value)))
        # A model that saw only masks cannot have put the caller's values anywhere else.
        if self._call.as_is:
            others += loose_items(body, [*(each.path for each in found), *deltas], ids=False) if loose else ()
            if others:
                await self._call.learn_values()
                hidden = await self._call.hider.hidden([item for _, item in others])
                for (path, _), value in zip(others, hidden, strict=True):
                    put(body, path, value)

    async def _changed(self, piece: Piece) -> Any:
        item = Item(piece.value)
        text = item.text()
        if piece.form == "signature":
            return await self._signature(piece.path, text)
        if (piece.part, text) not in self._passed:
            opened = piece.part == "answer" and any(each.part == "thinking" for each in stretches(text)[:1])
            passed = await self._filter(piece, piece.path, opened, len(text)).feed(text, last=True)
            self._passed[piece.part, text] = passed
        if piece.part == "thinking":
            self._thoughts[piece.path[:-1]] = text, self._passed[piece.part, text]
        return item.read(self._passed[piece.part, text])

    def _filter(self, piece: Piece, name: Path, opened: bool = False, length: int = 0) -> Filter:
        if piece.form == "signature":
            return Held(partial(self._signature, name))
        if piece.part == "tool_call":
            return Held(self._arguments)
        if piece.part == "answer":
            return Tagged(partial(self._for_text, length=length), opened or self._call.config.opened_reasoning)
        return self._for_text("thinking", length)

    def _for_text(self, part: str, length: int = 0) -> Filter:
        if part == "answer" and not self._call.as_is:
            return Restoring(self._call.values)
        call = self._call
        gate = call.screener.gate_for(length + len(call.prompt) // _PROMPT_DISCOUNT)
        if gate not in self._conversations:
            self._conversations[gate] = gate.conversation(call.prompt, call.hider.masks)
        return Masking(self._conversations[gate].masker())

    async def _arguments(self, text: str) -> str:
        if self._call.config.mask_tool_calls:
            return await self._for_text("tool_call", len(text)).feed(text, last=True)
        return text if self._call.as_is else Originals(self._call.values).restore(text)

    async def _signature(self, name: Path, signature: str) -> str:
        """The upstream accepts a thought again only as it wrote it, so a masked one carries its original, sealed."""
        given, passed = self._thoughts.get(name[:-1], ("", ""))
        return (
            self._call.thoughts.seal([signature, given]) if given != passed and name[-1] == "signature" else signature
        )
