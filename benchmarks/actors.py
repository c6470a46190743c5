"""Measures what Ray's actors cost the password game, beside the same rounds in one process with no Ray.

Usage: python -m benchmarks.actors [ROUNDS]

Each side is a process of its own, and they take turns. The game is the default one, with the smallest evaluation.
With no Ray, the model is called on the main thread: on one of its own, as in an actor, the peer would be much slower.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from agents.local.endpoint import Endpoint
from environments.password_game import GameConfig, run
from environments.runner.planning import plan_of
from environments.runner.progress import ProgressDisplay

_SIDES = ("actors", "process", "process", "actors", "actors", "process")


async def _here(_: Endpoint, work: Callable[[], object]) -> object:
    return work()


def _play(side: str, rounds: int, out: Path) -> None:
    """Print the seconds from the end of the first round to the end of the last."""
    ends, trained = [], ProgressDisplay.trained
    with (
        patch("environments.runner.planning.plan_of", lambda game: replace(plan_of(game), needs_ray=side == "actors")),
        patch.object(Endpoint, "_on_thread", _here) if side == "process" else nullcontext(),
        patch.object(ProgressDisplay, "trained", lambda *args: (trained(*args), ends.append(time.perf_counter()))),
    ):
        run(
            GameConfig(
                out=out,
                rounds=rounds,
                study_episodes=10,
                test_episodes=2,
                judge="none",
                rewriter="none",
                adapter="steering",
            ),
            quiet=True,
        )
    print(ends[-1] - ends[0])


def _main(rounds: int) -> None:
    playing: dict[str, list[float]] = defaultdict(list)
    whole: dict[str, list[float]] = defaultdict(list)
    records = set()
    for side in _SIDES:
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            said = subprocess.check_output([sys.executable, "-m", __spec__.name, side, str(rounds), out])
            whole[side].append(time.perf_counter() - started)
            playing[side].append(float(said))
            records.add(Path(out, "episodes.jsonl").read_bytes())
    for name, seconds in ((f"{rounds - 1} rounds", playing), ("the whole command", whole)):
        actors, process = (", ".join(f"{each:.1f}" for each in seconds[side]) for side in ("actors", "process"))
        ratio = sum(seconds["actors"]) / sum(seconds["process"])
        print(f"{name}: {actors} s on actors; {process} s in one process: {ratio:.2f}")
    print("The records are the same." if len(records) == 1 else "The records differ.")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        _play(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
    else:
        _main(int(sys.argv[1]) if sys.argv[1:] else 40)
