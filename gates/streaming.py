"""Masks a text as it arrives, holding back only the tail that could still become a finding."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from gates.detectors.base import Blocked, Candidate
from gates.masking import MaskWriter, Trace
from gates.masks import Masks
from gates.repeats import Repeats
from gates.screening import Decision, Method, Screening
from gates.text.edits import edited
from gates.text.sentences import last_boundary
from gates.text.structure import Reader
from gates.text.values import Value
from protocols.errors import RunError
from protocols.records import Finding

__all__ = ["LOOK_AHEAD", "MAX_CHARACTERS", "Chunk", "Released", "StreamMasker", "masked_chunks"]

MAX_CHARACTERS = 10_000_000
LOOK_AHEAD = 8192
"""The most prose that is held back, and so the longest sentence or value that a stream is sure to see whole."""

_Part: TypeAlias = Literal["reasoning", "answer"]
_CONTEXT, _HELD_BLINDLY = 320, 256
_CHUNKS_READ_AHEAD = 256
# Nothing can be settled by a chunk that has none of these.
_ENDING = re.compile(r"""[\r\n.!?。！？"'\]}]""")  # noqa: RUF001


class Chunk(NamedTuple):
    """A piece of a model's reasoning or of its answer."""

    part: _Part
    text: str


class Released(NamedTuple):
    """A piece as it may be shown, as it was, and its findings, whose offsets count from the piece's start."""

    text: str
    original: str
    findings: tuple[Finding, ...]
    locates: bool = True
    identities: tuple[str, ...] = ()
    """For each finding, the prompt's value that it was followed from, if any."""


class StreamMasker:
    """One text on its way through a gate, whole or in pieces. Places count from the start of the text."""

    def __init__(
        self, method: Method, prompt: Callable[[], str], masks: Masks, repeats: Repeats, trace: Trace | None = None
    ) -> None:
        self.screening, self.trace = Screening(method, _HELD_BLINDLY, repeats), trace
        self._prompt, self._masks, self._writer, self._reader = prompt, masks, MaskWriter(masks), Reader()
        self._text, self._start, self._released = "", 0, 0
        """What is held, after some context that has been released."""
        self._values: list[Value] = []
        self._unread = 0

    async def feed(self, chunk: str, last: bool = False) -> Released:
        """Take in a chunk, and release what is settled. Raises RunError, and releases nothing, if the gate blocks."""
        try:
            piece = await self.take(chunk, last)
        except Blocked as error:
            raise RunError(f"The gate blocked the rest of the text: {error}.") from error
        if piece.findings and not piece.locates:
            raise RunError("The gate blocked the rest of the text: it holds personal data.")
        return piece

    async def take(self, chunk: str, last: bool) -> Released:
        """As `feed`, but it raises Blocked if the gate fails, and leaves findings without a place to the caller."""
        self._text, self._unread = self._text + chunk, self._unread + len(chunk)
        if not (
            last or self._unread > LOOK_AHEAD or _ENDING.search(self._text, max(0, len(self._text) - len(chunk) - 1))
        ):
            return Released("", "", ())
        self._read(last)
        end = self._reader.position if not last else self._start + len(self._text)
        if end == self._released:
            return Released("", "", ())
        newest = self._values[-1] if self._values else None
        growing = newest if newest and self._reader.in_prose and _is_prose(newest) and newest.end == end else None
        decision = await self._decide(end, not last and (growing or True))
        cut = end if last else self._cut(min(end, decision.open_from), decision.found(), growing)
        if end - cut > LOOK_AHEAD:
            decision = await self._decide(end, False)
            cut = self._forced_cut(end - _HELD_BLINDLY, decision.found())
        return self._release(cut, decision)

    def _read(self, last: bool) -> None:
        unread, self._unread = self._text[len(self._text) - self._unread :], 0
        self._masks.reserve(self._text[-len(unread) - _CONTEXT :])
        values, before = self._reader.feed(unread, last), self._values[-1] if self._values else None
        if before and values and _is_prose(before) and _is_prose(values[0]) and before.end == values[0].start:
            values[0] = Value(self._values.pop().text + values[0].text, before.start, values[0].end)
        self._values += values
        if self._start + len(self._text) - self._reader.position > MAX_CHARACTERS:
            raise Blocked(f"one of its values or rows is over the limit of {MAX_CHARACTERS:,} characters")

    async def _decide(self, end: int, growing: Value | bool) -> Decision:
        text = self._text[: end - self._start]
        return await self.screening.decide(text, self._start, self._values, self._prompt(), growing)

    def _cut(self, limit: float, found: Sequence[Candidate], growing: Value | None) -> int:
        """The last place up to `limit` that is inside no finding, and between two values or two sentences."""
        cut, before = int(limit), None
        while cut != before:
            before = cut
            for value in reversed(self._values):
                start, end = _extent(value)
                if start < cut:
                    if cut < end or value is growing:
                        cut = start + last_boundary(value.text, cut - start) if _is_prose(value) else start
                    break
            cut = min((each.start for each in found if each.start < cut < each.end), default=cut)
        return max(cut, self._released)

    def _forced_cut(self, limit: int, found: Sequence[Candidate]) -> int:
        """Where too much is held back, a sentence is cut between words, and what straddles the cut goes whole."""
        space = self._text.rfind(" ", limit - self._start - _HELD_BLINDLY, limit - self._start)
        cut = limit if space < 0 else self._start + space + 1
        whole = (
            *(_extent(value) for value in self._values if not _is_prose(value)),
            *((each.start, each.end) for each in found),
        )
        for start, end in sorted(whole):
            cut = end if start < cut < end else cut
        return cut

    def _release(self, cut: int, decision: Decision) -> Released:
        first, original = self._released, self._text[self._released - self._start : cut - self._start]
        changes = self._writer.renumbered(original, first)
        for value, spans in decision.spans.items():
            if value.span(0, len(value.text))[0] < cut:
                changes += self._writer.edits(value, spans, value.place(first), value.place(cut))
        edits = sorted((start - first, end - first, new) for start, end, new in changes)
        found = [each for each in decision.found() if (each.end > first and each.start < cut) or not decision.locates]
        findings = tuple(
            Finding(type=each.type, start=max(0, each.start - first), end=min(cut, each.end) - first, score=each.score)
            for each in found
        )
        text = edited(original, edits)
        if self.trace:
            self.trace.add(original, edits, text)
        self._forget(cut)
        return Released(text, original, findings, decision.locates, tuple(each.identity for each in found))

    def _forget(self, cut: int) -> None:
        """Keep some context, which starts at a sentence where it can."""
        self._released, self._values = cut, [each for each in self._values if _extent(each)[1] > cut - _is_prose(each)]
        reach = max(0, cut - self._start - _CONTEXT)
        dropped = last_boundary(self._text, reach, max(0, reach - _CONTEXT))
        self._text, self._start = self._text[dropped:], self._start + dropped
        if self._values and _is_prose(prose := self._values[0]) and prose.start < self._start:
            self._values[0] = Value(prose.text[self._start - prose.start :], self._start, prose.end)


def _is_prose(value: Value) -> bool:
    return value.kind == "prose" and not value.parent


def _extent(value: Value) -> tuple[int, int]:
    """Where the outermost value around this one is written."""
    return _extent(value.parent) if value.parent else (value.start, value.end)


async def masked_chunks(
    chunks: AsyncIterable[Chunk], new_masker: Callable[[], StreamMasker], ended: Callable[[StreamMasker], None]
) -> AsyncIterator[Chunk]:
    """Each part is a text of its own, whose tail is held to the stream's end. If the source fails, that is dropped."""
    waiting: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue(_CHUNKS_READ_AHEAD)

    async def read() -> None:
        try:
            async for chunk in chunks:
                await waiting.put(chunk)
            await waiting.put(None)
        except Exception as error:
            await waiting.put(error)

    reading = asyncio.create_task(read())
    maskers: dict[_Part, StreamMasker] = {}
    try:
        while True:
            # Chunks that arrived while the gate worked are taken together, so that it never falls behind.
            arrived = [await waiting.get(), *(waiting.get_nowait() for _ in range(waiting.qsize()))]
            pieces = [each for each in arrived if isinstance(each, Chunk) and each.text]
            for part, group in itertools.groupby(pieces, lambda each: each.part):
                maskers[part] = maskers.get(part) or new_masker()
                if released := (await maskers[part].feed("".join(each.text for each in group))).text:
                    yield Chunk(part, released)
            if isinstance(arrived[-1], Exception):
                raise arrived[-1]
            if arrived[-1] is None:
                for part, masker in maskers.items():
                    released = (await masker.feed("", last=True)).text
                    ended(masker)
                    if released:
                        yield Chunk(part, released)
                return
    finally:
        reading.cancel()
