"""Masks a text as it arrives, holding back only the tail that could still become a finding."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias

from gates.detectors.base import Detection
from gates.detectors.rules.columns import rows
from gates.masks import Masks
from gates.text.json import JsonReader
from protocols.errors import RunError
from protocols.records import Finding

__all__ = ["LOOK_AHEAD", "Chunk", "Released", "StreamMasker", "sifted"]

LOOK_AHEAD = 256
"""The most characters that are held back, and so the longest value or evidence that a stream is sure to see whole."""

_Part: TypeAlias = Literal["reasoning", "answer"]
_CONTEXT = 320
_CHUNKS_READ_AHEAD = 256
_WORD_START = re.compile(r"(?<=\s)\S")
# A piece must not end inside one of these, or inside a finding.
_JSON_TOKEN = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.|-?\d[\d.eE+-]{0,32}|true|false|null|NaN|-?Infinity")


class Chunk(NamedTuple):
    """A piece of a model's reasoning or of its answer."""

    part: _Part
    text: str


class Released(NamedTuple):
    """A piece as it may be shown, as it was, and its findings, whose offsets count from the piece's start."""

    text: str
    original: str
    findings: tuple[Finding, ...]


class StreamMasker:
    """One text on its way through a gate. `decide` gives the findings that count, in a text that may be growing."""

    def __init__(self, decide: Callable[[str, bool], Awaitable[Detection]], masks: Masks) -> None:
        self._decide, self._masks, self._reader = decide, masks, JsonReader()
        self._context = self._held = ""

    async def feed(self, chunk: str, last: bool = False) -> Released:
        """Take in a chunk, and release what is settled. Raises RunError, and releases nothing, if the gate blocks."""
        self._held += chunk
        if not self._held:
            return Released("", "", ())
        text, first = self._context + self._held, len(self._context)
        detection = await self._decide(text, not last)
        if detection.error or (detection.findings and not detection.locates):
            raise RunError(f"The gate blocked the rest of the text: {detection.error or 'it holds personal data'}.")
        cut = len(text) if last else _settled(text, first, detection)
        findings, identities = [], {}
        for each in detection.findings:
            if each.end > first and (start := max(each.start, first)) < cut:
                findings.append(each.model_copy(update={"start": start - first, "end": each.end - first}))
                identities[start - first] = detection.identities.get(each.start) or text[each.start : each.end]
        piece, self._held = text[first:cut], text[cut:]
        self._context = _context(text[:cut])
        return Released(self._masks.apply(piece, findings, identities, self._reader), piece, tuple(findings))


def _context(released: str) -> str:
    """It starts at a word where it can, since half of one would be read as another. A table keeps its header."""
    end = len(released)
    word = _WORD_START.search(released, end - _CONTEXT, end - LOOK_AHEAD) if end > _CONTEXT else None
    start = word.start() if word else max(0, end - _CONTEXT)
    row = next((each for each in rows(released, growing=True) if each.end >= start), None)
    if row and row.cells:
        return f"{row.header}\n{released[min(start, row.start) :]}"
    return released[min(start, row.start) if row else start :]


def _settled(text: str, first: int, detection: Detection) -> int:
    """How much of a growing text may go, of which all before `first` has."""
    least = max(first, len(text) - LOOK_AHEAD)
    cut = max(least, detection.open_from or 0)
    tokens = (each.span() for each in _JSON_TOKEN.finditer(text, first))
    spans = sorted(
        span for span in (*tokens, *((each.start, each.end) for each in detection.findings)) if span[1] > least
    )
    for start, end in reversed(spans):
        cut = start if start < cut < end else cut
    # Where that would hold back too much, what straddles the limit goes whole.
    cut = max(cut, least)
    for start, end in spans:
        cut = end if start < cut < end and cut > first else cut
    return cut


async def sifted(chunks: AsyncIterable[Chunk], new_sieve: Callable[[], StreamMasker]) -> AsyncIterator[Chunk]:
    """Each part is a text of its own. If the source fails, what was held back is dropped."""
    waiting: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue(_CHUNKS_READ_AHEAD)

    async def read() -> None:
        try:
            async for chunk in chunks:
                await waiting.put(chunk)
            await waiting.put(None)
        except Exception as error:
            await waiting.put(error)

    async def ended(parts: Iterable[_Part]) -> list[Chunk]:
        return [Chunk(part, text) for part in parts if (text := (await sieves[part].feed("", last=True)).text)]

    reading = asyncio.create_task(read())
    sieves: dict[_Part, StreamMasker] = {}
    try:
        while True:
            # Chunks that arrived while the gate worked are taken together, so that it never falls behind.
            arrived = [await waiting.get(), *(waiting.get_nowait() for _ in range(waiting.qsize()))]
            pieces = [each for each in arrived if isinstance(each, Chunk) and each.text]
            for part, group in itertools.groupby(pieces, lambda each: each.part):
                sieves[part] = sieves.pop(part) if part in sieves else new_sieve()
                if released := (await sieves[part].feed("".join(each.text for each in group))).text:
                    # The other part's tail goes first, to keep the order, and not sooner, since it may yet go on.
                    for chunk in (*await ended(sieves.keys() - {part}), Chunk(part, released)):
                        yield chunk
            if isinstance(arrived[-1], Exception):
                raise arrived[-1]
            if arrived[-1] is None:
                for chunk in await ended(sieves):
                    yield chunk
                return
    finally:
        reading.cancel()
