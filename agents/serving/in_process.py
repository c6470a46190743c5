"""One model for use outside a run: in the calling process, with no Ray."""

import asyncio
import threading
import weakref
from collections.abc import Sequence
from contextlib import AsyncExitStack

from agents.catalog import ModelSpec
from agents.remote.options import EndpointOptions
from agents.serving.endpoints import EndpointPlan
from agents.serving.hosts import InProcess
from protocols.models import Completion, Options
from protocols.records import Message

__all__ = ["InProcessModel"]


class InProcessModel:
    """A model whose endpoint runs in this process until the object is dropped.

    The endpoint has an event loop of its own, since its connections must outlive the loops of its callers.
    """

    def __init__(self, model: ModelSpec) -> None:
        self.plan = EndpointPlan({model: ()}, EndpointOptions(no_cache=True))
        self._loop = asyncio.new_event_loop()
        stack = AsyncExitStack()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        weakref.finalize(self, _close, self._loop, stack)
        starting = stack.enter_async_context(self.plan.running(InProcess(), lambda _: None))
        endpoints = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self._model = endpoints.models()[model.name]

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        call = asyncio.run_coroutine_threadsafe(self._model.complete(messages, options), self._loop)
        return await asyncio.wrap_future(call)


def _close(loop: asyncio.AbstractEventLoop, stack: AsyncExitStack) -> None:
    """Stop the endpoint, and then its event loop."""
    closing = asyncio.run_coroutine_threadsafe(stack.aclose(), loop)
    closing.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
    # At exit the loop's thread must be waited for. At a collection, this may be that very thread.
    if not threading.main_thread().is_alive():
        closing.result()
