"""Counts the cores that other processes leave free."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

__all__ = ["FreeCores"]

# The count is renewed after this much work. The system counts idle time too coarsely to judge by less.
_SECONDS_TO_JUDGE = 0.4


class FreeCores:
    """Measures how many of this process's cores no other process is using.

    A model's threads work in step, so one that shares its core stalls them all, many times for each token.
    """

    def __init__(self) -> None:
        process = psutil.Process()
        self._cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(psutil.cpu_count() or 1)
        self._seconds_watched = 0.0
        self._free_seconds = 0.0
        self.count = len(self._cores)
        """The free cores at the last measurement, and at least one."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Measure during the block. Other times do not count, since roles that take turns do not compete."""
        started = time.perf_counter()
        free_before = self._free_seconds_so_far()
        yield
        self._seconds_watched += time.perf_counter() - started
        self._free_seconds += self._free_seconds_so_far() - free_before
        if self._seconds_watched >= _SECONDS_TO_JUDGE:
            self.count = max(1, round(self._free_seconds / self._seconds_watched))
            self._seconds_watched = 0.0
            self._free_seconds = 0.0

    def _free_seconds_so_far(self) -> float:
        """The seconds that this process has had of its cores, or that nobody wanted."""
        times_by_core = psutil.cpu_times(percpu=True)
        core_times = [times_by_core[core] for core in self._cores if core < len(times_by_core)]
        idle = sum(times.idle + getattr(times, "iowait", 0.0) for times in core_times)
        return float(idle + time.process_time())
