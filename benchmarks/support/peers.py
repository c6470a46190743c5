"""Runs a gate or Presidio in a process of its own, so that its processor time and its memory are its own too."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.support.span_scores import SCORED, Span

_ROOT = Path(__file__).parents[2]
_PRESIDIO = _ROOT / "build" / "presidio" / "bin" / "python"
PEERS = {"distilbert-NER": "classifier:dslim/distilbert-NER", "privacy-filter": "classifier:openai/privacy-filter"}


class Answer(NamedTuple):
    found: list[list[Span]]
    seconds: float
    """Of processor time."""
    peak_gb: float


class Finder:
    def __init__(self, process: subprocess.Popen[str], types: dict[str, str] | None) -> None:
        self._process, self._types = process, types

    def __call__(self, texts: Sequence[str]) -> Answer:
        print(json.dumps(texts), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            sys.exit("The gate's process ended without an answer. Its error is above.")
        reply = json.loads(line)
        found = [
            [Span(self._types.get(kind, "") if self._types else kind, *place) for kind, *place in each]
            for each in reply["found"]
        ]
        return Answer(found, reply["seconds"], reply["peak_kb"] / 1e6)


@contextmanager
def finder(name: str, checkout: Path = _ROOT, separately: bool = False) -> Iterator[Finder]:
    """`name` is Presidio, one of PEERS or a gate. Each keeps to one thread.

    A gate is imported from `checkout`. It screens the texts of a call as one batch, or with `separately` one after
    another, each in a conversation of its own.
    """
    if name == "Presidio" and not _PRESIDIO.exists():
        sys.exit("Skipped: Presidio is not installed. Run: make presidio")
    script = Path(__file__).with_name("finder_process.py")
    command = [_PRESIDIO if name == "Presidio" else sys.executable, script, PEERS.get(name, name)]
    if separately:
        command.append("--separately")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(checkout)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield Finder(process, {**SCORED, "MAC_ADDRESS": "mac_address"} if name == "Presidio" else None)


def print_row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(f"{each:.4f}" if isinstance(each, float) else str(each) for each in cells), "|", flush=True)
