"""Keeps many cases under way at once, and hands their episodes over as they end, and again in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from protocols.errors import Halted

__all__ = ["Handover", "ordered_map"]

T = TypeVar("T")

# Bounds the results that wait in memory behind one slow case.
_WAITING_PER_RUNNING = 64
_SECONDS_BETWEEN_HANDOVERS = 0.5


@dataclass(frozen=True)
class Handover(Generic[T]):
    """The results since the last handover."""

    in_turn: list[T]
    """The next ones in the order of the work."""
    ahead: list[T]
    """Those that have ended while earlier work has not. Each comes again when it is in turn."""
    running: int


async def ordered_map(
    work: Iterator[Coroutine[Any, Any, T]], window: int, stopping: Callable[[], bool], patient: bool = True
) -> AsyncGenerator[Handover[T], None]:
    """Run up to `window` of the coroutines at once, and yield their results about twice a second.

    An error is raised after all the results that came before it. Once `stopping`, start no more and, unless `patient`,
    drop what is running.
    """
    loop = asyncio.get_running_loop()
    tasks = _Tasks[T]()
    next_handover = 0.0
    try:
        while True:
            while tasks.has_room(window) and not stopping():
                coroutine = next(work, None)
                if coroutine is None:
                    break
                tasks.start(coroutine)
            # After a halt, what is in flight has been paid for, and so is waited for.
            is_over = not tasks.running or tasks.first_fault() is not None or (stopping() and not patient)
            if is_over or loop.time() >= next_handover:
                next_handover = loop.time() + _SECONDS_BETWEEN_HANDOVERS
                handover = tasks.hand_over()
                yield handover
                if handover.in_turn:  # That has made room for more work.
                    continue
            if is_over:
                break
            await tasks.wait_for_any(_SECONDS_BETWEEN_HANDOVERS)
    finally:
        for task in tasks.running:
            task.cancel()
    if tasks.errors:
        raise tasks.first_fault() or tasks.errors[0]


class _Tasks(Generic[T]):
    """The tasks that have been started, and whose results have not been handed over in turn."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[T]] = set()
        self.errors: list[BaseException] = []
        self._in_order: deque[asyncio.Task[T]] = deque()
        self._newly_succeeded: list[asyncio.Task[T]] = []
        self._wake_up = asyncio.Event()

    def has_room(self, window: int) -> bool:
        """Whether another task may start."""
        return len(self.running) < window and len(self._in_order) < _WAITING_PER_RUNNING * window and not self.errors

    def start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        task = asyncio.create_task(coroutine)
        self._in_order.append(task)
        self.running.add(task)
        task.add_done_callback(self._note_end)

    def first_fault(self) -> BaseException | None:
        """Return the first error that is not just the run being halted."""
        return next((error for error in self.errors if not isinstance(error, Halted)), None)

    def hand_over(self) -> Handover[T]:
        """Take the results that are in turn, and list those that have ended ahead of theirs since the last time."""
        in_turn = []
        while self._in_order and self._in_order[0] not in self.running and not self._in_order[0].exception():
            in_turn.append(self._in_order.popleft())
        handed_over = set(in_turn)
        ahead = [task.result() for task in self._newly_succeeded if task not in handed_over]
        self._newly_succeeded.clear()
        return Handover([task.result() for task in in_turn], ahead, len(self.running))

    async def wait_for_any(self, seconds: float) -> None:
        """Wait until a task ends, or at most this long."""
        timer = asyncio.get_running_loop().call_later(seconds, self._wake_up.set)
        await self._wake_up.wait()
        timer.cancel()
        self._wake_up.clear()

    def _note_end(self, task: asyncio.Task[T]) -> None:
        self.running.remove(task)
        if not task.cancelled():
            if error := task.exception():
                self.errors.append(error)
            else:
                self._newly_succeeded.append(task)
        self._wake_up.set()
