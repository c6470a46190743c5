"""Plays a run on actors, and takes it up again from its folder when one of them dies."""

import threading
from collections.abc import Callable, Coroutine
from typing import Any

from agents.cluster import ray_cluster
from agents.depot import shared_depot
from agents.hosts import Host, InProcess, RayHost
from environments.interrupts import stop_requests
from environments.metering import limit_reached
from environments.progress import Monitor
from environments.runner import Runner
from protocols.blocking import run_blocking
from protocols.errors import ActorLost, RunError
from protocols.run_folder import RunFolder

__all__ = ["play_through", "require_finished"]

_Play = Callable[[Host, threading.Event], Coroutine[Any, Any, None]]


def play_through(
    play: _Play, runner: Runner[Any, Any], folder: RunFolder, monitor: Monitor, address: str | None, on_ray: bool = True
) -> None:
    """`play` brings up a cast on the host and hands it to the runner. Raises if no episode was played."""
    if on_ray:
        with ray_cluster(address) as cluster, stop_requests() as stop:
            monitor.announce(cluster)
            _outlast_deaths(play, runner, folder, monitor, stop)
    else:
        with stop_requests() as stop:
            run_blocking(play(InProcess(), stop))
    if not runner.changed:
        stopped = KeyboardInterrupt("Stopped before any episode was played. Run the same command to resume.")
        raise limit_reached(folder) if runner.out_of_money else stopped


def require_finished(runner: Runner[Any, Any], folder: RunFolder) -> None:
    """Say why a run that has been saved and reported did not reach its end."""
    if runner.out_of_money:
        raise limit_reached(folder)
    if not runner.finished:
        place = f" after round {runner.round}" * bool(runner.rounds)
        raise KeyboardInterrupt(f"Stopped{place}, and saved. See {folder.report}, or run the same command to resume.")


def _outlast_deaths(
    play: _Play, runner: Runner[Any, Any], folder: RunFolder, monitor: Monitor, stop: threading.Event
) -> None:
    """Work is redone once. If the run gets no further the second time, it is the work that kills."""
    furthest = None
    while True:
        try:
            with RayHost(folder.path.resolve().name) as host:
                return run_blocking(play(host, stop))
        except ActorLost as lost:
            if depot := shared_depot():  # A node that is going down takes its actors one by one.
                run_blocking(depot.keep_only())
            reached = (runner.round, -runner.unplayed)
            if furthest and reached <= furthest:
                raise RunError(
                    f"{lost}, and the same work has failed before, perhaps for lack of memory. "
                    "Run the same command to resume."
                ) from lost
            furthest = reached
            monitor.say(f"{lost}. Starting the actors again.")
            runner.rewind()
