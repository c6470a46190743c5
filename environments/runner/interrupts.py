"""Turns Ctrl-C into a request to stop at a safe place."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from protocols.errors import Halted

__all__ = ["dropped_at", "stop_requests", "until_set"]

_SECONDS_BETWEEN_LOOKS = 0.2

_outer: threading.Event | None = None
"""The event of the outermost `stop_requests` block, while there is one."""


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Set the event at the first SIGINT or SIGTERM. A second one interrupts at once. Nested blocks share one event."""
    global _outer
    requested = _outer or threading.Event()
    if _outer or threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    _outer = requested
    try:
        yield requested
    finally:
        _outer = None
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


async def until_set(stop: threading.Event) -> None:
    """Wait for the event without holding up the event loop."""
    while not stop.is_set():
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


@asynccontextmanager
async def dropped_at(stop: threading.Event) -> AsyncIterator[None]:
    """Cancel what the block waits for once `stop` is set, and raise Halted."""
    deadline = asyncio.timeout(None)

    async def expire() -> None:
        await until_set(stop)
        deadline.reschedule(0)

    try:
        async with deadline:
            watcher = asyncio.create_task(expire())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if deadline.expired():
            raise Halted("The run was stopped.") from None
        raise
