"""Lets whoever runs a long scan pause it or stop it, at points that the gate passes every few milliseconds."""

from collections.abc import Callable
from contextvars import ContextVar

__all__ = ["PACER", "allow_pause"]

PACER: ContextVar[Callable[[], None] | None] = ContextVar("pacer", default=None)
"""The function that `allow_pause` calls. It may sleep to pause the scan, or raise a BaseException to stop it.

A gate would take an ordinary exception for a detector's failure.
"""


def allow_pause() -> None:
    """Give the current pacer, if there is one, the chance to pause or stop this work."""
    pacer = PACER.get()
    if pacer:
        pacer()
