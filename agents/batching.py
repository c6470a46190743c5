"""Gathers concurrent calls into batches."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from protocols.models import Completion, Options, Prompt
from protocols.records import Message

__all__ = ["BatchedModel"]

# A batch closes when the event loop has gone round this often without a new call. Counting turns, not time,
# makes a batch's content and order the same in every run, and with them its floating-point results.
_QUIET_TURNS = 8


class BatchedModel:
    """A model that hands all concurrent calls to `serve` as one batch, in the order that they were made."""

    def __init__(self, serve: Callable[[Sequence[Prompt]], Awaitable[Sequence[Completion]]]) -> None:
        self._serve = serve
        self._waiting: list[tuple[Prompt, asyncio.Future[Completion]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        reply: asyncio.Future[Completion] = asyncio.get_running_loop().create_future()
        self._waiting.append((Prompt(messages, options), reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await reply

    async def _drain(self) -> None:
        while self._waiting:
            seen = 0
            while seen < (seen := len(self._waiting)):
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
            batch, self._waiting = self._waiting, []
            try:
                completions = await self._serve([prompt for prompt, _ in batch])
                for (_, reply), completion in zip(batch, completions, strict=True):
                    if not reply.done():
                        reply.set_result(completion)
            except Exception as error:
                for _, reply in batch:
                    if not reply.done():
                        reply.set_exception(error)
