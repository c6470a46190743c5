"""Ends what a killed process leaves behind: Ray's processes after their driver, and a server after its endpoint.

It is run as a script, with the standard library and psutil alone, so that it outlives what it watches.
"""

import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

__all__ = ["end_group", "watching_ray"]

# Ray's agents start with it, and workers end with their node. So looks, which read every process, soon become rare.
_EAGER_SECONDS = 30
_SECONDS_BETWEEN_LOOKS = 15
# The time between SIGTERM and SIGKILL.
_SECONDS_OF_GRACE = 10


@contextmanager
def watching_ray(ray_folder: str) -> Iterator[None]:
    """Keep a watcher beside this process. It has its own session, so that signals for the job pass it by."""
    command = [sys.executable, "-P", __file__, str(os.getpid()), ray_folder]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _watch_ray(driver: int, ray_folder: str) -> None:
    """Keep track of Ray's processes while the driver lives, and kill them once it has ended."""
    watched: set[psutil.Process] = set()
    for second in itertools.count():
        if os.getppid() != driver:
            break
        if second < _EAGER_SECONDS or second % _SECONDS_BETWEEN_LOOKS == 0:
            with suppress(psutil.Error):
                _add_ray_processes(watched, driver, ray_folder)
            watched = {process for process in watched if process.is_running()}
        time.sleep(1)
    for process in watched:
        with suppress(psutil.Error):
            process.kill()


def _add_ray_processes(watched: set[psutil.Process], driver: int, ray_folder: str) -> None:
    """Add the driver's children that run from Ray's folder, and their descendants. Nothing else is ever ended."""
    parents = {child: child.ppid() for child in psutil.Process(driver).children(recursive=True)}
    for child, parent in parents.items():
        if child in watched or child.pid == os.getpid():
            continue
        started_by_ray = parent == driver and any(ray_folder + os.sep in word for word in child.cmdline())
        if started_by_ray or any(parent == process.pid for process in watched):
            watched.add(child)


def end_group(group: int) -> None:
    """End a process group. It is asked first, so that the server can free its GPUs and shared memory."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _SECONDS_OF_GRACE
        while time.monotonic() < deadline:
            with suppress(ChildProcessError):
                os.waitpid(group, os.WNOHANG)
            os.killpg(group, 0)  # This raises once the group is gone.
            time.sleep(0.05)
        os.killpg(group, signal.SIGKILL)


def _watch_group() -> None:
    """End the process group whose id is on standard input, when that closes. A second line calls this off."""
    lines = sys.stdin.read().split()
    if len(lines) == 1:
        end_group(int(lines[0]))


if __name__ == "__main__":
    if sys.argv[1:]:
        _watch_ray(int(sys.argv[1]), sys.argv[2])
    elif os.fork() == 0:  # As an orphan, it is spared when Ray kills an actor's children.
        _watch_group()
