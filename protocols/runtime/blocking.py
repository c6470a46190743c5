"""Runs a coroutine from ordinary code."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

__all__ = ["interrupt", "run_blocking", "run_without_event_loop"]

T = TypeVar("T")

_loops: dict[threading.Thread, asyncio.AbstractEventLoop] = {}
"""The event loop of each thread that is inside `run_blocking`."""


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, as `asyncio.run` does, but also in a notebook, whose thread already runs a loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(max_workers=1) as thread:
            return thread.submit(copy_context().run, asyncio.run, work).result()
    return asyncio.run(_interruptible(work))


def run_without_event_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only other such coroutines, and so needs no event loop."""
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    work.close()
    raise RuntimeError("The coroutine waited, so it needs an event loop.")


def interrupt(thread: threading.Thread) -> None:
    """Raise KeyboardInterrupt out of a thread's `run_blocking`, if it is in one. Signals reach only the main thread."""

    def fail() -> None:
        raise KeyboardInterrupt

    if loop := _loops.get(thread):
        with suppress(RuntimeError):  # It has just closed.
            loop.call_soon_threadsafe(fail)


async def _interruptible(work: Coroutine[Any, Any, T]) -> T:
    """Await the work, with this thread's loop on record so that `interrupt` can find it."""
    thread = threading.current_thread()
    _loops[thread] = asyncio.get_running_loop()
    try:
        return await work
    finally:
        del _loops[thread]
