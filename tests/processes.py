"""Watching a command that runs as a process."""

import asyncio
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

from protocols.records import Verdict


class Slow:
    """Middleware that gives a test the time to catch a run half-way, at no cost in processor time."""

    async def inspect(self, message, context):
        await asyncio.sleep(0.25)
        return Verdict()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return value


@contextmanager
def held(process):
    """Keep a process still, so that a run cannot play to its end while a test looks at it."""
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def fetch(url, token=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
