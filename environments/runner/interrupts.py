"""Turns Ctrl-C into a request to stop at a safe place."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["stop_requests"]

_outer: threading.Event | None = None


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Set the event at the first SIGINT or SIGTERM. A second one interrupts at once. Nested blocks share one event."""
    global _outer
    requested = _outer or threading.Event()
    if _outer or threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    _outer = requested
    try:
        yield requested
    finally:
        _outer = None
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
