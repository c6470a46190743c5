"""Counts the cores that other processes leave free."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

__all__ = ["FreeCores"]

_SECONDS_TO_JUDGE = 0.4


class FreeCores:
    """A model's threads work in step, so one that shares its core stalls them all, many times for each token."""

    def __init__(self) -> None:
        process = psutil.Process()
        self._own = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(psutil.cpu_count() or 1)
        self._seconds = self._left = 0.0
        self.count = len(self._own)
        """At least one."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only what others do during this work counts, since roles that take turns do not compete."""
        started, left = time.perf_counter(), self._not_taken()
        yield
        self._seconds, self._left = self._seconds + time.perf_counter() - started, self._left + self._not_taken() - left
        if self._seconds >= _SECONDS_TO_JUDGE:
            self.count, self._seconds, self._left = max(1, round(self._left / self._seconds)), 0.0, 0.0

    def _not_taken(self) -> float:
        """The seconds that this process has had of its cores, or that nobody wanted."""
        cores = psutil.cpu_times(percpu=True)
        idle = sum(cores[each].idle + getattr(cores[each], "iowait", 0.0) for each in self._own if each < len(cores))
        return float(idle + time.process_time())
