"""Runs a command and reports its wall time, and the peak memory of it and all its descendants.

Usage: python benchmarks/footprint.py make demo
"""

import contextlib
import sys
import time

import psutil

_SECONDS_BETWEEN_SAMPLES = 5


def _memory(root: psutil.Process) -> tuple[int, int]:
    """Sum resident memory twice: with shared pages counted in every process, and with them shared out."""
    resident = proportional = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_full_info()
                resident += memory.rss
                proportional += getattr(memory, "pss", memory.rss)
    return resident, proportional


def _main(command: list[str]) -> int:
    start, samples = time.monotonic(), [(0, 0)]
    with psutil.Popen(command) as process:
        while process.poll() is None:
            samples.append(_memory(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
    resident, proportional = (max(column) / 1e9 for column in zip(*samples, strict=True))
    print(f"{time.monotonic() - start:.0f} s; peak memory {proportional:.2f} GB (PSS), {resident:.2f} GB (summed RSS)")
    return int(process.returncode)


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
