"""Ends a process group when the process that started it ends, however that ends.

It is run as a script, with the group's id on standard input, and acts when that pipe closes.
"""

import os
import signal
import sys
import time
from contextlib import suppress

__all__ = ["end_group"]

_SECONDS_OF_GRACE = 10


def end_group(group: int) -> None:
    """Ask first, so that the server can free its GPUs and shared memory."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _SECONDS_OF_GRACE
        while time.monotonic() < deadline:
            with suppress(ChildProcessError):
                os.waitpid(group, os.WNOHANG)
            os.killpg(group, 0)
            time.sleep(0.05)
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__" and os.fork() == 0:
    # As an orphan, it is spared when Ray kills an actor's children. A second line says that the group has ended.
    lines = sys.stdin.read().split()
    if len(lines) == 1:
        end_group(int(lines[0]))
