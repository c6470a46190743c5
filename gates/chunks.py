"""Masks a reply whose reasoning and answer arrive as chunks, in any order."""

import asyncio
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Literal, NamedTuple, TypeAlias

from gates.streaming import StreamMasker

__all__ = ["Chunk", "mask_chunks"]

_Part: TypeAlias = Literal["reasoning", "answer"]
_CHUNKS_READ_AHEAD = 256


class Chunk(NamedTuple):
    """A piece of a model's reasoning or of its answer."""

    part: _Part
    text: str


async def mask_chunks(
    chunks: AsyncIterable[Chunk], new_masker: Callable[[], StreamMasker], on_end: Callable[[StreamMasker], None]
) -> AsyncIterator[Chunk]:
    """Mask the reasoning and the answer as two texts, each with a masker that is given to `on_end` when it is done.

    The unsettled tail of each is held until the stream ends. If the source fails, the tails are dropped.
    """
    queue: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue(_CHUNKS_READ_AHEAD)
    reading = asyncio.create_task(_read_into(queue, chunks))
    maskers: dict[_Part, StreamMasker] = {}
    try:
        while True:
            # Chunks that arrived while the gate worked are taken together, so that it never falls behind.
            items = [await queue.get()]
            items += [queue.get_nowait() for _ in range(queue.qsize())]
            new_chunks = [item for item in items if isinstance(item, Chunk) and item.text]
            for part, group in itertools.groupby(new_chunks, lambda chunk: chunk.part):
                maskers[part] = maskers.get(part) or new_masker()
                piece = await maskers[part].feed("".join(chunk.text for chunk in group))
                if piece.text:
                    yield Chunk(part, piece.text)
            if isinstance(items[-1], Exception):
                raise items[-1]
            if items[-1] is None:
                break
        for part, masker in maskers.items():
            tail = await masker.feed("", last=True)
            on_end(masker)
            if tail.text:
                yield Chunk(part, tail.text)
    finally:
        reading.cancel()


async def _read_into(queue: asyncio.Queue[Chunk | Exception | None], chunks: AsyncIterable[Chunk]) -> None:
    """Put the chunks in the queue, and after them None, or the error that ended them."""
    try:
        async for chunk in chunks:
            await queue.put(chunk)
        await queue.put(None)
    except Exception as error:
        await queue.put(error)
