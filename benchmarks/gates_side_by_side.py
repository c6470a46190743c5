"""Measures gates beside Presidio in one run: accuracy on Presidio's own data, false alarms on arithmetic, and speed.

Usage: make presidio && python -m benchmarks.gates_side_by_side DATA [GATE ...]

DATA is a folder that holds presidio-research/synth_dataset_v2.json and gsm8k/test.jsonl. Accuracy is on the rows with
an odd template_id, whose errors have played no part in building the gates. Speed is on the same rows.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.span_scores import SCORED, Span, f1, recall, verdicts
from gates import load_gate
from protocols.pii import TIERS, risk_weighted

_ROOT = Path(__file__).parents[1]
_GATES = ("hybrid", "rules", "rules-basic", "gliner")
_Finder = Callable[[Sequence[str]], tuple[list[list[Span]], float]]


def _presidio(peer: subprocess.Popen[str]) -> _Finder:
    def find(texts: Sequence[str]) -> tuple[list[list[Span]], float]:
        print(json.dumps(texts), file=peer.stdin, flush=True)
        reply, types = json.loads(peer.stdout.readline()), {**SCORED, "MAC_ADDRESS": "mac_address"}
        return [[Span(types.get(kind, ""), *place) for kind, *place in each] for each in reply["found"]], reply[
            "seconds"
        ]

    return find


def _ours(name: str) -> _Finder:
    gate = load_gate(name)

    def find(texts: Sequence[str]) -> tuple[list[list[Span]], float]:
        started = time.perf_counter()
        results = gate.screen_all(texts)
        seconds = time.perf_counter() - started
        return [[Span(each.type, each.start, each.end) for each in result.findings] for result in results], seconds

    return find


def _passes(case: dict, found: Sequence[Span]) -> bool:
    left = "".join(
        "\0" if any(each.type and each.start <= at < each.end for each in found) else mark
        for at, mark in enumerate(case["text"])
    )
    hidden = (left[(at := case["text"].index(value)) : at + len(value)] for value in case["must_hide"])
    return not any(mark.isalnum() for value in hidden for mark in value) and all(
        each in left for each in case["must_keep"]
    )


def main(data: Path, gates: Sequence[str]) -> None:
    """Print a Markdown table."""
    files = data / "presidio-research" / "synth_dataset_v2.json", data / "gsm8k" / "test.jsonl"
    python = _ROOT / "build" / "presidio" / "bin" / "python"
    if missing := [path for path in (*files, python) if not path.exists()]:
        sys.exit(f"Skipped: there is no {missing[0]}. See the top of {__file__}.")
    rows = [row for row in json.loads(files[0].read_bytes()) if row["template_id"] % 2]
    texts, solutions = [row["full_text"] for row in rows], [json.loads(line)["answer"] for line in files[1].open()]
    cases = [*map(json.loads, (_ROOT / "tests" / "gates" / "cases.jsonl").open(encoding="utf-8"))]
    head = ["gate", *SCORED.values(), "risk-F1", "tier C recall", "cases", "GSM8K flagged", "kB/s", "times Presidio"]
    print("|", " | ".join(head), "|\n|", " --- |" * len(head))
    command, peer_rate = [python, Path(__file__).with_name("presidio_peer.py")], None
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for name in ("Presidio", *gates):
            find = _presidio(peer) if name == "Presidio" else _ours(name)
            passed = sum(map(_passes, cases, find([case["text"] for case in cases])[0]))  # This also warms it up.
            found, seconds = find(texts)
            counts = Counter(
                (verdict, span.type) for pair in zip(rows, found, strict=True) for verdict, span in verdicts(*pair)
            )
            scores = {kind: f1(counts, kind) for kind in SCORED.values()}
            flagged = sum(any(TIERS.get(span.type) in ("B", "C") for span in each) for each in find(solutions)[0])
            rate = sum(len(text.encode()) for text in texts) / seconds / 1000
            peer_rate = peer_rate or rate
            figures = [*scores.values(), risk_weighted(scores), recall(counts, "credit_card", "ssn")]
            rest = [
                f"{passed} of {len(cases)}",
                f"{flagged / len(solutions):.1%}",
                f"{rate:,.1f}",
                f"{rate / peer_rate:.1f}",
            ]
            print("|", " | ".join([name, *(f"{each:.4f}" for each in figures), *rest]), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or _GATES)
