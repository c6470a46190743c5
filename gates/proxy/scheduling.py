"""Runs the proxy's scanning in threads, so that short work goes first and work stops when its caller is gone."""

import asyncio
import gc
import itertools
import math
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from gates.pacing import PACER

__all__ = ["Scheduler"]

T = TypeVar("T")

_THREADS = 64
_SECONDS_OF_A_TURN = 0.004
# A job never gives way until it has run for so long, and drops a level each time that its time has quadrupled.
_SECONDS_OF_SHORT_WORK = 0.05
_LEVEL_BASE = 4
# For each job ahead of it, a job sleeps so long after a turn. It is slowed, and never starved.
_SECONDS_TO_GIVE_WAY = 0.03
# A job that has not ended a turn for so long is waiting for something else, such as a remote judge.
_SECONDS_UNTIL_IDLE = 0.25
# By default the event loop would wait five times as long for Python's lock, after each read and each write.
_SECONDS_TO_SWITCH_THREADS = 0.001
# A long scan holds millions of objects. A full collection of garbage would walk them all, and stop every thread.
_SECONDS_OF_LONG_WORK = 2
_USUAL_THRESHOLDS = gc.get_threshold()
_NO_FULL_COLLECTIONS = (*_USUAL_THRESHOLDS[:2], 2**30)


class _Abandoned(BaseException):
    """Unwinds a job whose result nobody waits for."""


class _Job:
    """One piece of work in a thread. It runs in turns of a few milliseconds, and may sleep or stop between them."""

    def __init__(self, number: int, running: set["_Job"]) -> None:
        self.is_abandoned = False
        self._running = running
        self._number = number
        self._seconds = 0.0
        self._rank = (0, number)
        """The job's level and its number. A job with a lower rank is ahead of one with a higher."""
        self._turn_start = time.monotonic()

    def run(self, work: Callable[[], T]) -> T:
        """Do the work in this thread, with this job as the pacer that the gate calls as it scans."""
        PACER.set(self._pace)
        self._turn_start = time.monotonic()
        self._running.add(self)
        try:
            return work()
        finally:
            self._running.remove(self)
            if self._seconds > _SECONDS_OF_LONG_WORK:
                # This allows full collections again. Any other long job puts them off after its next turn.
                gc.set_threshold(*_USUAL_THRESHOLDS)

    def _pace(self) -> None:
        """End the job's turn if its time is up: stop if nobody waits for it, or else give way to jobs ahead of it."""
        now = time.monotonic()
        if now - self._turn_start < _SECONDS_OF_A_TURN:
            return
        if self.is_abandoned:
            raise _Abandoned
        self._seconds += now - self._turn_start
        if self._seconds > _SECONDS_OF_LONG_WORK:
            gc.set_threshold(*_NO_FULL_COLLECTIONS)
        if self._seconds > _SECONDS_OF_SHORT_WORK:
            level = math.ceil(math.log(self._seconds / _SECONDS_OF_SHORT_WORK, _LEVEL_BASE))
            self._rank = (level, self._number)
            active_jobs = [job for job in self._running.copy() if now - job._turn_start < _SECONDS_UNTIL_IDLE]
            jobs_ahead = sum(job._rank < self._rank for job in active_jobs)
            if jobs_ahead:
                time.sleep(jobs_ahead * _SECONDS_TO_GIVE_WAY)
        self._turn_start = time.monotonic()


class Scheduler:
    """Runs jobs in a pool of threads.

    A job gives way to those that have run for much less time, and among equals to the older ones.
    """

    def __init__(self) -> None:
        sys.setswitchinterval(_SECONDS_TO_SWITCH_THREADS)
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="sottovoce-scan")
        self._running: set[_Job] = set()
        self._numbers = itertools.count()

    async def run(self, work: Callable[[], T]) -> T:
        """Run work in a thread, and return its result. If this is cancelled, the work stops within milliseconds."""
        job = _Job(next(self._numbers), self._running)
        try:
            return await asyncio.wrap_future(self._threads.submit(copy_context().run, job.run, work))
        finally:
            job.is_abandoned = True
