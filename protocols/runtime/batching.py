"""Gathers concurrent calls into batches."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

__all__ = ["Batcher"]

T = TypeVar("T")
R = TypeVar("R")

# A batch closes when the event loop has gone round this often without a new call. Counting turns, not time,
# makes a batch's content and order the same in every run, and with them its floating-point results.
_QUIET_TURNS = 8


class Batcher(Generic[T, R]):
    """Hands all concurrent calls to `serve` as one batch, in the order that they were made.

    One batch is served at a time. With `overlap`, batches hold at most that many calls and none waits for another.
    """

    def __init__(self, serve: Callable[[Sequence[T]], Awaitable[Sequence[R]]], overlap: int | None = None) -> None:
        self._serve = serve
        self._overlap = overlap
        # The event loop holds its tasks only weakly.
        self._serving: set[asyncio.Task[None]] = set()
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, request: T) -> R:
        """Wait for this request's part of its batch's answer."""
        reply: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await reply

    async def _drain(self) -> None:
        """Serve batches until no call is waiting."""
        while self._waiting:
            await self._wait_until_quiet()
            batch = self._waiting
            self._waiting = []
            if self._overlap is None:
                await self._answer(batch)
                continue
            for first in range(0, len(batch), self._overlap):
                task = asyncio.create_task(self._answer(batch[first : first + self._overlap]))
                self._serving.add(task)
                task.add_done_callback(self._serving.discard)

    async def _wait_until_quiet(self) -> None:
        """Let the event loop go round until no new call arrives."""
        count = 0
        while count < len(self._waiting):
            count = len(self._waiting)
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)

    async def _answer(self, batch: Sequence[tuple[T, asyncio.Future[R]]]) -> None:
        """Serve one batch, and give each caller its answer. If serving fails, every caller gets the error."""
        try:
            answers = await self._serve([request for request, _ in batch])
            for (_, reply), answer in zip(batch, answers, strict=True):
                if not reply.done():
                    reply.set_result(answer)
        except Exception as error:
            for _, reply in batch:
                if not reply.done():
                    reply.set_exception(error)
