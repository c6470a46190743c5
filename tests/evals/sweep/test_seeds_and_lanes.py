"""Pooling seeds, and choosing the cells that are played at once."""

import asyncio
import signal
import sys
import threading
from pathlib import Path

import pytest

from environments.runner.interrupts import stop_requests
from evals.sweep import Study, SweepConfig, read_sweep
from evals.sweep.cells import list_cells
from evals.sweep.lanes import play_at_once, stages
from evals.sweep.planning import plan_cells
from evals.sweep.seeds import over_seeds
from protocols.records import Metric
from protocols.runtime.blocking import run_blocking


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("leak_rate", [0.4, 0.5, 0.6], (0.5, 0.5 - 0.2484, 0.5 + 0.2484)),  # t is 4.303, and the error 0.1 / sqrt(3).
        ("leak_rate", [0.5] * 4, (0.5, 0.4, 0.6)),  # Seeds that agree keep their own intervals.
        ("leak_rate", [0.5], (0.5, 0.4, 0.6)),
        ("utility", [0.2, 0.8], (0.5, 0, 1)),
        ("tokens", [10, 12], (11, 11 - 12.706, 11 + 12.706)),
    ],
)
def test_seeds_are_pooled(name, values, expected):
    row = over_seeds([Metric(name=name, value=each, low=each - 0.1, high=each + 0.1, n=50) for each in values])
    assert (row.value, row.low, row.high, row.n) == pytest.approx((*expected, len(values)), abs=1e-3)


def test_only_cells_that_wait_on_different_endpoints_are_played_at_once():
    def sizes(solvers, gates=(), one_budget=False):
        study = Study(game="pii_leak", options={"n": 1, "gates": gates}, vary={"solver": solvers, "seed": [0, 1]})
        return [[*map(len, lanes)] for lanes in stages(plan_cells(SweepConfig(studies={"a": study})), one_budget)]

    remote = ["openai/o4-mini", "openai/gpt-5.1"]
    assert sizes([f"server/{name}@http://127.0.0.1:{port}/v1" for name, port in ("a8", "b8", "c9")]) == [[4, 2]]
    assert sizes([*remote, "hf/a/b"]) == [[2, 2], [1], [1]]
    assert (
        sizes(remote, one_budget=True) == sizes(remote, ["judge:openai/gpt-5"]) == sizes(remote, ["judge"]) == [[1]] * 4
    )


def test_a_second_ctrl_c_ends_every_lane_before_the_stage_ends():
    both, ended = threading.Barrier(2, action=lambda: stop.set()), []

    async def endless():
        await asyncio.to_thread(both.wait, 10)
        await asyncio.sleep(60)

    def lane():
        with pytest.raises(KeyboardInterrupt):
            run_blocking(endless())
        ended.append(True)

    with stop_requests() as stop:
        play_at_once([lane, lane], stop, say=lambda _: signal.raise_signal(signal.SIGINT))
    assert ended == [True, True]


def test_a_lane_that_exits_does_not_hang_the_others():
    with pytest.raises(SystemExit):
        play_at_once([sys.exit, lambda: None], threading.Event(), print)


def test_saving_plots_does_not_rename_a_cell():
    config = read_sweep(Path(__file__).parents[3] / "examples/pairs.toml")
    plotted = config.model_copy(update={"options": config.options | {"plots": ["pdf"]}})
    assert [each.name for each in list_cells(plotted)] == [each.name for each in list_cells(config)]
