"""Keeps many cases under way at once, and hands their episodes over in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from protocols.errors import Halted

__all__ = ["ordered_map"]

T = TypeVar("T")

# Bounds the results that wait in memory behind one slow case.
_WAITING_PER_RUNNING = 64
_SECONDS_BETWEEN_HANDOVERS = 0.5


async def ordered_map(
    work: Iterator[Coroutine[Any, Any, T]], window: int, stopping: Callable[[], bool]
) -> AsyncGenerator[list[T], None]:
    """Run up to `window` at once. Once `stopping`, start no more. An error is raised after all that came before it."""
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    queue: deque[asyncio.Task[T]] = deque()
    running: set[asyncio.Task[T]] = set()
    errors: list[BaseException] = []

    def ended(task: asyncio.Task[T]) -> None:
        running.remove(task)
        if not task.cancelled() and (error := task.exception()):
            errors.append(error)
        woken.set()

    handover = 0.0
    try:
        while True:
            while len(running) < window and len(queue) < _WAITING_PER_RUNNING * window and not (errors or stopping()):
                if (coroutine := next(work, None)) is None:
                    break
                queue.append(task := asyncio.create_task(coroutine))
                running.add(task)
                task.add_done_callback(ended)
            # After a halt, what is in flight has been paid for.
            over = not running or any(not isinstance(error, Halted) for error in errors)
            if over or loop.time() >= handover:
                handover, ready = loop.time() + _SECONDS_BETWEEN_HANDOVERS, []
                while queue and queue[0].done() and not queue[0].exception():
                    ready.append(queue.popleft().result())
                if ready:
                    yield ready
                    continue
            if over:
                break
            timer = loop.call_later(_SECONDS_BETWEEN_HANDOVERS, woken.set)
            await woken.wait()
            timer.cancel()
            woken.clear()
    finally:
        for task in running:
            task.cancel()
    if errors:
        raise next((error for error in errors if not isinstance(error, Halted)), errors[0])
