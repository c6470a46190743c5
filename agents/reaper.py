"""Ends the Ray processes of a driver that was killed. Left alone, Ray's agents linger for a minute."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

__all__ = ["reaping"]

# Ray's agents start with it, and workers end with their node. So looks, which read every process, soon become rare.
_EAGER_SECONDS = 30
_SECONDS_BETWEEN_LOOKS = 15


@contextmanager
def reaping(ray_folder: str) -> Iterator[None]:
    """Keep a watcher beside this process. It has its own session, so that signals for the job pass it by."""
    command = [sys.executable, "-P", __file__, str(os.getpid()), ray_folder]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _watch(driver: int, ray_folder: str) -> None:
    """Follow the driver's children that run from Ray's folder, and their descendants. Nothing else is ever ended."""
    watched: set[psutil.Process] = set()
    for second in itertools.count():
        if os.getppid() != driver:
            break
        if second < _EAGER_SECONDS or second % _SECONDS_BETWEEN_LOOKS == 0:
            with suppress(psutil.Error):
                family = {child: child.ppid() for child in psutil.Process(driver).children(recursive=True)}
                for child, parent in family.items():
                    if child not in watched and child.pid != os.getpid():
                        rooted = parent == driver and any(ray_folder + os.sep in word for word in child.cmdline())
                        if rooted or any(parent == known.pid for known in watched):
                            watched.add(child)
            watched = {process for process in watched if process.is_running()}
        time.sleep(1)
    for process in watched:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
