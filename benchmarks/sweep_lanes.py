"""Measures a sweep over four slow remote endpoints beside a sweep of one of its cells.

Usage: python -m benchmarks.sweep_lanes [SECONDS_FOR_A_REPLY]

Each endpoint is a loopback server that takes one request at a time. The cells are alike, so any is the slowest. Both
sides are timed as whole sweeps on a cluster that is already running.
"""

import sys
import tempfile
import time
from pathlib import Path

from agents.cluster import ray_cluster
from benchmarks.support.loopback import start_server
from evals.sweep import Study, SweepConfig, run

_OPTIONS = {"n": 11, "gates": ["rules"], "budgets": [32], "scenarios": ["asked"], "no_cache": True, "concurrency": 1}


def _seconds(solvers: list[str], out: Path) -> float:
    study, started = Study(game="pii_leak", options=_OPTIONS, vary={"solver": solvers}), time.perf_counter()
    cells = run(SweepConfig(studies={"leaks": study}, out=out), quiet=True).cells
    if errors := [each.error for each in cells if each.status != "done"]:
        sys.exit(errors[0])
    return time.perf_counter() - started


def _main(latency: float) -> None:
    solvers = [f"server/slow-{number}@{start_server(latency)}/v1" for number in range(4)]
    with tempfile.TemporaryDirectory() as out, ray_cluster():
        four, one = _seconds(solvers, Path(out, "four")), _seconds(solvers[:1], Path(out, "one"))
    print(f"Four cells take {four:.0f} s, and one takes {one:.0f} s: {four / one:.2f} times as long")


if __name__ == "__main__":
    _main(float(sys.argv[1]) if sys.argv[1:] else 3.0)
