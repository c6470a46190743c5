"""Makes heavy imports cheap: they wait for their first use, and the garbage collector keeps out of their way."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from protocols.errors import InputError

__all__ = ["collector_paused", "collector_slowed", "lazy_exports", "require_full_package"]

# How many new objects start a collection while the collector is slowed. Python's default is 700.
_SLOW_THRESHOLD = 50_000


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """Build a package's `__getattr__` from the module that each name lives in."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return find


def require_full_package(what: str) -> None:
    """Raise InputError, saying that `what` is missing, if only the small distribution sottovoce-gate is installed."""
    # Only the whole distribution has this module, so an application's own packages cannot pass for it.
    if not find_spec("gates.trainers"):
        raise InputError(
            f"{what} is not in sottovoce-gate. Install the whole package in its place: pip install . in a checkout."
        )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the garbage collector off for a block that imports a large library.

    torch and transformers make a million objects that last. Walking them as they come is a third of the import.
    """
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


@contextmanager
def collector_slowed() -> Iterator[None]:
    """Make the garbage collector run rarely within a block, such as a run of many rounds.

    A round's objects are then freed before any collection sees them. Otherwise they bring on full collections, which
    walk every library.
    """
    before = gc.get_threshold()
    if before[0]:  # 0 means that the caller has turned collection off.
        gc.set_threshold(max(before[0], _SLOW_THRESHOLD), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
