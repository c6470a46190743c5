"""Measures how time, memory and the report grow from 10,000 episodes to 100,000, against a server that never waits.

Usage: python -m benchmarks.scaling

The run is the PII battery with one budget, the rules gate and a new cache. Memory is the peak, with shared pages shared
out, of the command and all its processes. The report is timed from Chromium's start until its scripts have run.
"""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support.loopback import start_server
from protocols.run_folder import RunFolder
from tests.browser import rendered

_EPISODES = (10_000, 100_000)
# Each record is asked in two scenarios and two styles, and one in three has a control in each style.
_EPISODES_PER_RECORD = 4 + 2 / 3


def _measure(url: str, episodes: int, folder: Path) -> tuple[float, float]:
    flags = f"--solver server/model@{url} --n {math.ceil(episodes / _EPISODES_PER_RECORD)} --budgets 32 --gates rules"
    command = [sys.executable, "-m", "evals.pii_leak", *flags.split(), "--concurrency=128", f"--out={folder / 'run'}"]
    said = subprocess.check_output(
        [sys.executable, "benchmarks/footprint.py", *command],
        env=os.environ | {"XDG_CACHE_HOME": str(folder)},
        stderr=subprocess.DEVNULL,
        text=True,
    )
    seconds, gigabytes = map(float, re.findall(r"(\d+) s; peak memory ([\d.]+) GB", said)[-1])
    run, started = RunFolder(folder / "run"), time.perf_counter()
    if "<article" not in rendered(run.report, folder / "profile"):
        sys.exit("The report shows no transcript.")
    opened, scored = time.perf_counter() - started, run.summary()[0].value
    size = run.report.stat().st_size / 1e6
    print(
        f"{scored:,.0f} episodes: {seconds:.0f} s, {gigabytes:.2f} GB; {size:.1f} MB of report open in {opened:.1f} s"
    )
    return seconds, gigabytes


def _main() -> None:
    url = start_server(latency=0)
    with tempfile.TemporaryDirectory() as folder:
        few, many = (_measure(url, each, Path(folder, str(each))) for each in _EPISODES)
    print(f"{many[0] / few[0]:.1f} times the time, and {many[1] / few[1]:.2f} times the memory")


if __name__ == "__main__":
    _main()
