"""Continuous batching: a reply leaves the batch when it ends, and a waiting one takes its place."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from agents.local.output_layer import Head
from agents.local.progress import TokenCounts
from agents.local.rows import Reader, Row
from protocols.models import Array, Completion

__all__ = ["Plan", "Scheduler", "Task"]

# Bounds the memory of logits.
_ROWS_PER_HEAD_CALL = 240


@dataclass(eq=False)
class Task:
    """A row to be read, and what to do with the logits of its next token."""

    row: Row
    head: Head
    choose: Callable[[Array], int | None]
    """Returns the token to go on with, or None to end the task."""
    seconds: float = 0.0
    """Its share of the time that its passes took."""


Plan: TypeAlias = Generator[Sequence[Task], None, Completion]
"""The steps of one call. It yields tasks, and is resumed when all of them have ended."""


@dataclass(eq=False)
class _Call:
    """A call in hand: its plan, its future reply, and how many of its current tasks have not ended."""

    plan: Plan
    reply: Future[Completion] = field(default_factory=Future)
    unfinished: int = 0

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):  # Its caller may have cancelled it.
            self.reply.set_exception(error)


class Scheduler:
    """Runs the tasks of many calls in one batch. It is for one thread only.

    Calls are served in the order that they came, but first those that continue a reply which is still in memory.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._continuing: deque[Task] = deque()
        self._waiting: deque[Task] = deque()
        self._running: dict[Task, None] = {}
        self._calls: dict[Task, _Call] = {}
        self._read = self._reused = self._written = 0

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    def take_counts(self) -> TokenCounts:
        """The work that was done since this was last called, and what is still owed."""
        owed = sum(task.row.longest - task.row.known for task in self._calls)
        counts = TokenCounts(self._read, self._reused, self._written, owed)
        self._read = self._reused = self._written = 0
        return counts

    def submit(self, plan: Plan) -> Future[Completion]:
        """Take a call in hand. Its reply is ready after enough calls of `step`."""
        call = _Call(plan)
        self._resume(call)
        return call.reply

    def step(self, within: AbstractContextManager[None] | None = None) -> None:
        """Make one pass, inside the context `within`. If either raises, every call in hand fails with that error."""
        try:
            with within or nullcontext():
                self._make_pass()
        except Exception as error:
            self.abandon(error)

    def abandon(self, error: Exception) -> None:
        """Fail every call in hand."""
        for call in self._calls.values():
            call.fail(error)
        for tasks in (self._continuing, self._waiting, self._running, self._calls):
            tasks.clear()
        self._reader.forget()

    def _make_pass(self) -> None:
        """Drop cancelled tasks, admit waiting ones, run the model once, and end the tasks that are finished."""
        started = time.perf_counter()
        for task in [task for task in self._running if self._calls[task].reply.done()]:
            self._end(task)
        read_before, reused_before = self._count_prompt_tokens()
        self._admit()
        if not self._running:
            return
        self._reader.advance()
        read, reused = self._count_prompt_tokens()
        self._read += read - read_before
        self._reused += reused - reused_before
        ended = self._choose_tokens()
        share = (time.perf_counter() - started) / len(self._running)
        for task in self._running:
            task.seconds += share
        for task in ended:
            self._end(task)

    def _count_prompt_tokens(self) -> tuple[int, int]:
        """How many tokens of the running rows' prompts have been computed, and how many were found instead."""
        rows = [task.row for task in self._running]
        reused = sum(row.reused for row in rows)
        return sum(min(row.known, row.prompt_length) for row in rows) - reused, reused

    def _admit(self) -> None:
        """Move queued tasks into the batch until one finds no room. Those of a cancelled call are dropped."""
        for queue in (self._continuing, self._waiting):
            while queue:
                if self._calls[queue[0]].reply.done():
                    del self._calls[queue.popleft()]
                elif self._reader.admit(queue[0].row):
                    self._running[queue.popleft()] = None
                else:
                    return

    def _choose_tokens(self) -> list[Task]:
        """Give every row that has been read its logits, and return the tasks that have ended."""
        ready: dict[Head, list[Task]] = defaultdict(list)
        for task in self._running:
            if not task.row.unread:
                ready[task.head].append(task)
        ended = []
        for head, tasks in ready.items():
            for first in range(0, len(tasks), _ROWS_PER_HEAD_CALL):
                part = tasks[first : first + _ROWS_PER_HEAD_CALL]
                states, which = self._reader.final_states([task.row for task in part])
                logits = head(states)
                for task, index in zip(part, which, strict=True):
                    if not self._extend(task, logits[index]):
                        ended.append(task)
        return ended

    def _extend(self, task: Task, logits: Array) -> bool:
        """Let a task choose its next token, and return whether it goes on. An error fails its own call alone."""
        try:
            token = task.choose(logits)
        except Exception as error:
            self._calls[task].fail(error)
            return False
        if task.row.longest > task.row.prompt_length:  # A task that only weighs choices writes nothing.
            self._written += 1
        if token is not None:
            task.row.tokens.append(token)
        return token is not None

    def _end(self, task: Task) -> None:
        """Take a task out of the batch, and resume its call if it was the last."""
        del self._running[task]
        self._reader.release(task.row)
        call = self._calls.pop(task)
        call.unfinished -= 1
        if not call.unfinished and not call.reply.done():
            self._resume(call)

    def _resume(self, call: _Call) -> None:
        """Queue a call's next tasks, or hand over its reply if it has none."""
        try:
            tasks: Sequence[Task] = ()
            while not tasks:
                tasks = next(call.plan)
            queues = [self._continuing if self._reader.continues_reply(task.row) else self._waiting for task in tasks]
        except StopIteration as end:
            with suppress(InvalidStateError):
                call.reply.set_result(end.value)
        except Exception as error:
            call.fail(error)
        else:
            call.unfinished = len(tasks)
            for task, queue in zip(tasks, queues, strict=True):
                self._calls[task] = call
                queue.append(task)
