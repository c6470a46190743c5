"""Plays a sweep's cells on endpoints that they share."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import environments
from agents.cluster import ray_cluster
from agents.remote.options import limit_for
from agents.serving.endpoint_pool import EndpointPool, sharing
from agents.serving.hosts import RayHost
from environments.report.plot_files import save_plots
from environments.runner.interrupts import stop_requests
from environments.runner.loop import TRANSIENT
from environments.runner.progress import Monitor
from evals.sweep.cells import Cell, Trained, digest
from evals.sweep.config import SweepConfig
from evals.sweep.folder import CellRecord, SweepFolder
from evals.sweep.lanes import play_at_once, stages
from evals.sweep.planning import PlannedCell, fetch_all, plan_cells
from evals.sweep.report import compare, headline
from protocols.errors import CostLimitReached, InputError, RunError
from protocols.files.paths import user_path
from protocols.records import find_metric
from protocols.report.results import Result
from protocols.run_folder import RunFolder, locked
from protocols.runtime.blocking import run_blocking
from protocols.runtime.plugins import plugin_digests

__all__ = ["SweepResult", "run"]

# The most learners and gates with weights that one cell puts on a GPU, besides its endpoints.
_OTHER_GPU_USERS = 4


@dataclass(frozen=True)
class SweepResult(Result):
    """A sweep that has tried every cell. Its rows are the cells', their differences, and means over seeds."""

    cells: tuple[CellRecord, ...] = ()
    finding: str = ""


def run(config: SweepConfig, *, quiet: bool = False) -> SweepResult:
    """Play each cell that is not done, and compare all. One that fails is marked so in the result, and tried again
    by the next call. After Ctrl-C, it saves and reports before it raises."""
    plan, folder = plan_cells(config), SweepFolder(config.out)
    fetch_all(plan)
    with locked(folder.path, folder.index, "sweep"), stop_requests() as stop:
        sweep = _Sweep(config, plan, folder, quiet)
        if waiting := [each for each in plan if sweep.records[each.cell.name].status != "done"]:
            sweep.monitor.say(f"Sweep folder: {folder.path}. {len(waiting)} of {len(plan)} cells are to be played.")
            with ray_cluster(config.address) as cluster, RayHost(folder.path.resolve().name) as host:
                sweep.monitor.announce(cluster)
                with sharing(_endpoint_pool(host, waiting)) as pool:
                    for lanes in stages(waiting, one_budget=config.max_cost is not None):
                        if not stop.is_set():
                            run_blocking(pool.keep_only(_worth_keeping(waiting, waiting.index(lanes[0][0]))))
                            sweep.play_stage(lanes, host, stop)
        cells = folder.cells()
        page, tables, metrics = compare(
            folder, cells, {each.cell.game_name: each.cell.game.comparison for each in plan}
        )
        save_plots(page, folder.path, config.plots)
    if stop.is_set() and any(each.status != "done" for each in cells):
        raise KeyboardInterrupt(f"Stopped, and saved. See {folder.report}, or run the same command to resume.")
    return SweepResult(
        folder.path, tuple(metrics), cells=cells, finding=page.finding, report=replace(page, notes=(), sections=tables)
    )


class _Sweep:
    def __init__(self, config: SweepConfig, plan: Sequence[PlannedCell], folder: SweepFolder, quiet: bool) -> None:
        self._config, self._folder, self._quiet, self.monitor = config, folder, quiet, Monitor({}, quiet)
        done = {(each.name, each.digest) for each in folder.cells() if each.status == "done"}
        self.records: dict[str, CellRecord] = {}
        for cell in (each.cell for each in sorted(plan, key=lambda each: each.number)):
            stamp = _stamp(cell)
            finished = (cell.name, stamp) in done and _is_settled(RunFolder(folder.path / cell.name))
            self.records[cell.name] = CellRecord(
                name=cell.name,
                title=cell.title,
                study=cell.study,
                game=cell.game_name,
                values=dict(cell.labels),
                status="done" if finished else "waiting",
                digest=stamp,
            )
        folder.write([*self.records.values()])
        self._lock, self._begun = threading.Lock(), sum(each.status == "done" for each in self.records.values())

    def play_stage(self, lanes: Sequence[Sequence[PlannedCell]], host: RayHost, stop: threading.Event) -> None:
        """Several lanes draw no progress bars, and each has endpoints of its own."""

        def play_lane(lane: Sequence[PlannedCell]) -> None:
            with RayHost(self._folder.path.resolve().name) as own, sharing(_endpoint_pool(own, lane)):
                for each in (each for each in lane if not stop.is_set()):
                    self._play(each.cell, host, quiet=True)

        if len(lanes) == 1:
            self._play(lanes[0][0].cell, host, self._quiet)
        else:
            play_at_once([partial(play_lane, lane) for lane in lanes], stop, self.monitor.say)

    def _play(self, cell: Cell, host: RayHost, quiet: bool) -> None:
        with self._lock:
            self._begun += 1
            heading = f"Cell {self._begun}/{len(self.records)}"
            self._tell(host, f"{heading}: {cell.title}")
        try:
            result = self._run(cell, quiet)
            said, update = headline(cell.game.comparison, result.metrics, RunFolder(result.folder)), {"status": "done"}
        except (KeyboardInterrupt, CostLimitReached) as error:
            said = "Stopped at the sweep's --max-cost." if isinstance(error, CostLimitReached) else "Stopped."
            update = {"status": "stopped", "error": said}
        except Exception as error:
            said = str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
            update = {"status": "failed", "error": said}
        with self._lock:
            self.records[cell.name] = self.records[cell.name].model_copy(update=update)
            self._folder.write([*self.records.values()])
            self._tell(host, f"{heading} {update['status']}: {said}")

    def _run(self, cell: Cell, quiet: bool) -> Result:
        options, out = {**cell.options, "out": self._folder.path / cell.name}, self._folder.path
        for role, player in cell.options.items():
            if isinstance(player, Trained):
                if self.records[player.cell.name].status != "done":
                    raise RunError(f"Its {role} comes from {player.cell.title}, which is not done.")
                options[role] = player.player(out)
        if self._config.max_cost is not None:
            others = sum(cost for name, cost in self._folder.costs().items() if name != cell.name)
            options["max_cost"] = max(0.0, self._config.max_cost - others)
        return environments.run(cell.game, cell.game.Config.model_validate(options), quiet=quiet)

    def _tell(self, host: RayHost, line: str) -> None:
        self.monitor.say(line)
        host.post("sweep", line[:200])
        host.export("sweep_cells", len(self.records))
        for status in ("done", "failed"):
            host.export(f"sweep_cells_{status}", sum(each.status == status for each in self.records.values()))


def _is_settled(run: RunFolder) -> bool:
    """Whether starting a finished run again would neither replay an episode nor be refused for edited code."""
    if not run.report.exists():
        return False
    manifest, failed = run.manifest(), find_metric(run.summary(), "episodes", outcome="failed").value
    now = plugin_digests([*manifest.code])
    edited = any(now.get(name, digest) != digest for name, digest in manifest.code.items())
    return not (edited or (failed and any(each.details.get(TRANSIENT) for each in run.episodes())))


def _endpoint_pool(host: RayHost, plan: Sequence[PlannedCell]) -> EndpointPool:
    local = {name: each.config for each in plan for name in each.models if name.startswith("hf/")}
    adapters = max(
        sum(isinstance(value, Trained) and bool(value.adapter) for value in each.cell.options.values()) for each in plan
    )
    replicas = sum(int(limit_for(name, config.replicas) or 1) for name, config in local.items())
    return EndpointPool(host, len(local) + adapters, replicas + adapters + _OTHER_GPU_USERS)


def _worth_keeping(plan: Sequence[PlannedCell], place: int) -> set[str]:
    """A model stays while a cell still needs it. But vLLM needs whole GPUs, so all make way when its models change."""
    served = [
        {name for name in each.models if name.startswith("vllm/")} for each in plan[max(0, place - 1) : place + 1]
    ]
    return {name for each in plan[place:] for name in each.models} if served[0] == served[-1] else set()


def _stamp(cell: Cell) -> str:
    files = []
    for value in cell.options.values():
        with suppress(OSError, ValueError):
            if isinstance(value, str | Path) and value and (path := user_path(str(value).removeprefix("hf/"))).exists():
                inside = sorted(path.iterdir()) if path.is_dir() else [path]
                files += [(each.stat().st_size, each.stat().st_mtime_ns) for each in inside]
    return digest([cell.game_name, cell.options, files])
