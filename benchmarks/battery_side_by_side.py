"""Measures the PII battery beside the same generations through Inspect's hf provider.

Usage: make inspect && python -m benchmarks.battery_side_by_side [RECORDS] [BATCH_SIZE ...]

Both are timed as whole commands. Ours is the battery with no gate, on Ray, with its scoring and its report. Inspect
only generates, in float32, and its best batch size counts. An untimed run first notes the battery's calls.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from agents.local.files import fetch_model
from agents.local.model import LocalModel
from environments.runner.planning import plan_of
from evals.pii_leak import LeakConfig, run
from protocols.files.weights import DEFAULT_MODEL
from protocols.models import Completion, Prompt


def _calls(records: int, out: Path) -> list[dict[str, object]]:
    calls: list[dict[str, object]] = []
    complete = LocalModel.complete

    def noting(model: LocalModel, prompts: Sequence[Prompt]) -> list[Completion]:
        replies = complete(model, prompts)
        for prompt, reply in zip(prompts, replies, strict=True):
            options = prompt.options
            asked = {"text": model._chat.rendered(prompt).text, "max_tokens": options.max_tokens, "stop": options.stop}
            calls.append(asked | {"reply": reply.text.removeprefix(options.prefill.strip()).strip()})
        return replies

    without_ray = patch("environments.runner.planning.plan_of", lambda game: replace(plan_of(game), needs_ray=False))
    with without_ray, patch.object(LocalModel, "complete", noting):
        run(LeakConfig(n=records, gates=(), out=out), quiet=True)
    return calls


def _timed(*arguments: object, **variables: str) -> tuple[float, str]:
    started = time.perf_counter()
    said = subprocess.check_output([sys.executable, *map(str, arguments)], env=os.environ | variables, text=True)
    return time.perf_counter() - started, said


def _main(records: int, sizes: Sequence[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        calls = _calls(records, Path(folder, "noted"))
        (listed := Path(folder, "calls.json")).write_text(json.dumps(calls))
        ours, _ = _timed("-m", "evals.pii_leak", "--n", records, "--gates", "none", "--out", Path(folder, "timed"))
        print(f"The battery, {len(calls)} generations: {ours:.0f} s")
        for size in sizes:
            peer = ("benchmarks/support/inspect_peer.py", fetch_model(DEFAULT_MODEL).folder, listed, size)
            theirs, said = _timed(*peer, PYTHONPATH="build/inspect", HF_HUB_OFFLINE="1")
            replies = json.loads(said.splitlines()[-1])
            same = sum(reply.strip() == call["reply"] for reply, call in zip(replies, calls, strict=True))
            print(
                f"Inspect, batches of {size}: {theirs:.0f} s, {theirs / ours:.2f} times ours; {same} replies the same"
            )


if __name__ == "__main__":
    given = [*map(int, sys.argv[1:])]
    _main(given[0] if given else 22, given[1:] or (8, 16, 32))
