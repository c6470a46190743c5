"""Finds the cells that wait on different remote endpoints, and plays them at once."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

from scipy.cluster.hierarchy import DisjointSet

from evals.sweep.planning import PlannedCell
from protocols.runtime.blocking import interrupt
from protocols.runtime.imports import collector_slowed

__all__ = ["play_at_once", "stages"]

# Each lane has its endpoints and its eval actors, which are processes of some hundred megabytes.
_LANES_AT_ONCE = 4
_SECONDS_BETWEEN_POLLS = 0.2


def stages(plan: Sequence[PlannedCell], one_budget: bool) -> Iterator[list[list[PlannedCell]]]:
    """Split a plan into stages, which follow each other. A stage's lanes are played at once, a lane's cells in turn.

    Cells that share `one_budget` take turns, since each must know what the others have left.
    """
    for may_overlap, group in itertools.groupby(plan, lambda planned: not one_budget and _is_all_remote(planned)):
        cells = list(group)
        lanes = _sort_into_lanes(cells) if may_overlap else []
        if len(lanes) > 1:
            yield lanes
        else:
            for cell in cells:
                yield [[cell]]


def _is_all_remote(planned: PlannedCell) -> bool:
    """Whether a cell does nothing but wait for remote models, and so can be played beside others.

    A model on this cluster's cores or GPUs would only be slowed down, and a trained player must be finished first.
    """
    has_local_model = any(name.startswith(("hf/", "vllm/")) for name in planned.models)
    return bool(planned.models) and not has_local_model and not planned.cell.trained_players


def _sort_into_lanes(cells: Sequence[PlannedCell]) -> list[list[PlannedCell]]:
    """Put cells that share a hosted model or a server into one lane, so that its limits hold for them together."""
    endpoints_by_cell = [[_endpoint_of(name) for name in cell.models] for cell in cells]
    linked_endpoints = DisjointSet(itertools.chain(*endpoints_by_cell))
    for endpoints in endpoints_by_cell:
        for pair in itertools.pairwise(endpoints):
            linked_endpoints.merge(*pair)
    lanes: dict[str, list[PlannedCell]] = {}
    for cell, endpoints in zip(cells, endpoints_by_cell, strict=True):
        lanes.setdefault(linked_endpoints[endpoints[0]], []).append(cell)
    return list(lanes.values())


def _endpoint_of(model: str) -> str:
    """The host and port of a model's server, or the model's own name if it has no URL."""
    return urlsplit(model.rpartition("@")[2]).netloc or model


def play_at_once(lanes: Sequence[Callable[[], None]], stop: threading.Event, say: Callable[[str], None]) -> None:
    """Call each lane on a thread, and wait for all. A first Ctrl-C has set `stop`, and a second interrupts the threads.

    No thread outlives this call, since one that used Ray after its end would start it again.
    """
    threads: list[threading.Thread] = []
    pool = ThreadPoolExecutor(_LANES_AT_ONCE, initializer=lambda: threads.append(threading.current_thread()))
    with collector_slowed(), pool:
        futures = [pool.submit(lane) for lane in lanes]
        has_announced_stop = False
        while not all(future.done() for future in futures):
            try:
                wait(futures, _SECONDS_BETWEEN_POLLS)
                if stop.is_set() and not has_announced_stop:
                    has_announced_stop = True
                    say("Stopping when the work in flight is done. Press Ctrl-C again to drop it.")
            except KeyboardInterrupt:
                stop.set()
                for thread in threads:
                    interrupt(thread)
    for future in futures:
        future.result()
