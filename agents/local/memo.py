"""Spares a local model the calls that it has just answered, or is answering."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence

from protocols.models import Completion, Model, Options
from protocols.records import Message

__all__ = ["MemoisedModel"]

_REPLIES_KEPT = 512


class MemoisedModel:
    """For a frozen model, whose reply follows from the messages and the options, since those hold the seed."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._replies: OrderedDict[object, asyncio.Future[Completion]] = OrderedDict()

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        key = (*messages, options)
        reply = self._replies.pop(key, None)
        if reply is None or (reply.done() and (reply.cancelled() or reply.exception())):
            reply = asyncio.ensure_future(self._model.complete(messages, options))
        self._replies[key] = reply
        if len(self._replies) > _REPLIES_KEPT:
            self._replies.popitem(last=False)
        return await reply
