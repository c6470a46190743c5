"""Measures gates beside Presidio, distilbert-NER and privacy-filter in one run: names in real text, speed and memory.

Usage: make presidio && python -m benchmarks.gate_names DATA [GATE ...]

DATA is a folder that holds names/ewt-dev.jsonl and names/wnut17-dev.jsonl. Speed is in kB for each second of processor
time: on those two files, on chat logs as lines of JSON, and on more such logs less the system prompt that they share.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.support.peers import PEERS, finder, print_row
from benchmarks.support.real_files import chat_log
from benchmarks.support.span_scores import name_scores

_SETS = ("ewt-dev", "wnut17-dev")
_CONVERSATIONS = 10


def main(data: Path, gates: Sequence[str]) -> None:
    """Print a Markdown table."""
    paths = [data / "names" / f"{name}.jsonl" for name in _SETS]
    if missing := [path for path in paths if not path.exists()]:
        sys.exit(f"Skipped: there is no {missing[0]}. See the top of {__file__}.")
    sets, log = [[*map(json.loads, path.open(encoding="utf-8"))] for path in paths], chat_log()
    unshared = [
        json.dumps({"messages": json.loads(line)["messages"][1:]}) for line in log[_CONVERSATIONS : 2 * _CONVERSATIONS]
    ]
    loads = {name: [row["text"] for row in rows] for name, rows in zip(_SETS, sets, strict=True)}
    loads |= {"JSON": log[:_CONVERSATIONS], "JSON, unshared": unshared}
    scores = (f"{name} {score}" for name in _SETS for score in ("F1", "recall", "kept"))
    print_row("gate", *scores, *(f"{name} kB/s (ratio)" for name in loads), "GB")
    baseline: list[float] = []
    for name in ("Presidio", *gates):
        with finder(name) as find:
            # The slow peers are timed on prose alone.
            answers = [find(texts) for texts in [*loads.values()][: len(_SETS) if name in PEERS else None]]
        rates = [
            len("".join(texts).encode()) / each.seconds / 1000
            for texts, each in zip(loads.values(), answers, strict=False)
        ]
        baseline = baseline or rates
        speeds = [f"{rate:.1f} ({rate / peer:.2f})" for rate, peer in zip(rates, baseline, strict=False)]
        figures = [score for rows, each in zip(sets, answers, strict=False) for score in name_scores(rows, each.found)]
        print_row(name, *figures, *speeds, *[""] * (len(loads) - len(speeds)), f"{answers[-1].peak_gb:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or ("hybrid", *PEERS))
