"""Spares a local model the calls that it has just answered, or is answering."""

import asyncio
from collections.abc import Sequence

from cachetools import LRUCache

from protocols.models import Completion, Model, Options
from protocols.records import Message

__all__ = ["MemoisedModel"]

_REPLIES_KEPT = 512


class MemoisedModel:
    """Gives a repeated call the reply of the first, unless that failed.

    It is for a frozen model, whose reply follows from the messages and the options, since those hold the seed.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._replies: LRUCache[object, asyncio.Future[Completion]] = LRUCache(_REPLIES_KEPT)

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        key = (*messages, options)
        reply: asyncio.Future[Completion] | None = self._replies.get(key)
        if reply is None or (reply.done() and (reply.cancelled() or reply.exception())):
            reply = self._replies[key] = asyncio.ensure_future(self._model.complete(messages, options))
        return await reply
