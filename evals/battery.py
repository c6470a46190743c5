"""What every battery does around its own rules: resume, play on a pool of eval actors, summarise and report."""

import sys
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from agents.fleet import Fleet, Roster
from agents.hosts import Host
from environments.metering import metered, usage_rows
from environments.playing import play_through, require_finished
from environments.progress import Monitor
from environments.results import Result, default_folder
from environments.runner import Runner, outcome_rows
from evals.options import BatteryOptions
from evals.pool import Pool, Pooled
from protocols.games import Game
from protocols.metrics import exact
from protocols.records import Episode, Metric
from protocols.run_folder import Manifest, RunFolder
from protocols.terminal import printable

__all__ = ["Battery", "conduct"]


@dataclass(frozen=True)
class Battery:
    """A run that is ready to start."""

    name: str
    """Starts the default folder's name."""
    options: BatteryOptions
    manifest: Manifest
    game: Game[Any, Any]
    roster: Roster
    start_pool: Callable[[Host, int, Fleet], Awaitable[Pool]]
    summarise: Callable[[Iterable[Episode]], Iterable[Metric]]
    write_report: Callable[[RunFolder, Sequence[Metric], Sequence[str]], None]
    notes: Sequence[str] = ()
    """Said at the start, and in the report."""
    own_data: object = None
    private: bool = False
    """Whether its replies may be about the user's own data, even without `own_data`."""
    on_ray: bool = True
    other_gpu_users: int = 0


def conduct(battery: Battery, quiet: bool) -> Result:
    """Play what is not yet on record, and report. After Ctrl-C, it saves and reports before it raises."""
    options, manifest, roster, monitor = battery.options, battery.manifest, battery.roster, Monitor({}, quiet)
    folder = RunFolder(options.out or default_folder(battery.name, {**manifest.config, **manifest.model_revisions}))
    with folder.writing(manifest, extendable=("n",)):
        runner = Runner(Pooled(battery.game), folder, monitor, roster.window)
        if not runner.finished:
            roster.check(folder, bool(battery.own_data or battery.private), joining=bool(options.address))
            if battery.own_data and (warning := roster.warning(battery.own_data)):
                print(printable(warning), file=sys.stderr)
            for line in (f"Run folder: {folder.path}", *battery.notes):
                monitor.say(line)
            _play(battery, runner, folder, monitor)
        metrics = [
            *outcome_rows(folder.episodes()),
            exact("unplayed_episodes", {}, runner.unplayed, runner.unplayed),
            *battery.summarise(folder.episodes()),
            *usage_rows(folder.accounts()),
        ]
        folder.write_summary(metrics)
        stopped = ["This run was stopped before its end."] * (not runner.finished)
        battery.write_report(folder, metrics, [*stopped, *battery.notes])
    require_finished(runner, folder)
    return Result(folder.path, tuple(metrics))


def _play(battery: Battery, runner: Runner[Any, Pool], folder: RunFolder, monitor: Monitor) -> None:
    options = battery.options
    on_ray = battery.on_ray or bool(options.address)

    async def play(host: Host, stop: threading.Event) -> None:
        async with metered(battery.roster, host, folder, monitor, stop, others=battery.other_gpu_users) as fleet:
            pool = await battery.start_pool(host, options.eval_actors if on_ray else 1, fleet)
            await runner.play(pool, {}, host, stop)

    play_through(play, runner, folder, monitor, options.address, on_ray)
