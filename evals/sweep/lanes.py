"""Finds the cells that wait on different remote endpoints, and plays them at once."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

from scipy.cluster.hierarchy import DisjointSet

from evals.sweep.cells import Trained
from evals.sweep.planning import PlannedCell
from protocols.runtime.blocking import interrupt
from protocols.runtime.imports import collector_slowed

__all__ = ["play_at_once", "stages"]

# Each lane has its endpoints and its eval actors, which are processes of some hundred megabytes.
_LANES_AT_ONCE = 4
_SECONDS_BETWEEN_LOOKS = 0.2


def stages(plan: Sequence[PlannedCell], one_budget: bool) -> Iterator[list[list[PlannedCell]]]:
    """Stages follow each other. A stage's lanes are played at once, and a lane's cells in turn.

    Cells that share `one_budget` take turns, since each must know what the others have left.
    """
    for remote, group in itertools.groupby(plan, lambda each: not one_budget and _only_waits(each)):
        cells = [*group]
        if remote and len(lanes := _lanes(cells)) > 1:
            yield lanes
        else:
            yield from ([[cell]] for cell in cells)


def _only_waits(planned: PlannedCell) -> bool:
    """A model on our own cores or GPUs would only be slowed down, and a trained player must be finished first."""
    trained = any(isinstance(value, Trained) for value in planned.cell.options.values())
    return (
        bool(planned.models) and not trained and not any(name.startswith(("hf/", "vllm/")) for name in planned.models)
    )


def _lanes(cells: Sequence[PlannedCell]) -> list[list[PlannedCell]]:
    """Cells that share a hosted model or a server share a lane, so that its limits hold for them together."""
    endpoints = [[urlsplit(name.rpartition("@")[2]).netloc or name for name in cell.models] for cell in cells]
    joined, lanes = DisjointSet(itertools.chain(*endpoints)), dict[str, list[PlannedCell]]()
    for pair in itertools.chain(*map(itertools.pairwise, endpoints)):
        joined.merge(*pair)
    for cell, (first, *_) in zip(cells, endpoints, strict=True):
        lanes.setdefault(joined[first], []).append(cell)
    return [*lanes.values()]


def play_at_once(lanes: Sequence[Callable[[], None]], stop: threading.Event, say: Callable[[str], None]) -> None:
    """Run each on a thread. None outlives this call, since one that used Ray after its end would start it again."""
    threads: list[threading.Thread] = []
    pool = ThreadPoolExecutor(_LANES_AT_ONCE, initializer=lambda: threads.append(threading.current_thread()))
    with collector_slowed(), pool:
        played, told = [*map(pool.submit, lanes)], False
        while not all(each.done() for each in played):
            try:
                wait(played, _SECONDS_BETWEEN_LOOKS)
                if stop.is_set() and not told:
                    told = True
                    say("Stopping when the work in flight is done. Press Ctrl-C again to drop it.")
            except KeyboardInterrupt:
                stop.set()
                for thread in threads:
                    interrupt(thread)
    for each in played:
        each.result()
