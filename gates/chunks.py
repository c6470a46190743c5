"""Masks a reply whose reasoning and answer arrive as chunks, in any order."""

import asyncio
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Literal, NamedTuple, TypeAlias

from gates.streaming import StreamMasker

__all__ = ["Chunk", "masked_chunks"]

_Part: TypeAlias = Literal["reasoning", "answer"]
_CHUNKS_READ_AHEAD = 256


class Chunk(NamedTuple):
    """A piece of a model's reasoning or of its answer."""

    part: _Part
    text: str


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
            pieces = [chunk for chunk in arrived if isinstance(chunk, Chunk) and chunk.text]
            for part, group in itertools.groupby(pieces, lambda chunk: chunk.part):
                maskers[part] = maskers.get(part) or new_masker()
                if released := (await maskers[part].feed("".join(chunk.text for chunk in group))).text:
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
