"""Keeps Python's garbage collector out of the way while heavy libraries and models load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["collector_paused"]


@contextmanager
def collector_paused() -> Iterator[None]:
    """torch and transformers make a million objects that last. Walking them as they come is a third of the import."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them to the oldest generation unvisited, where a full collection still finds any garbage.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
