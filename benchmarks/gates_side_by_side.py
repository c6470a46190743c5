"""Measures gates beside Presidio in one run: accuracy on Presidio's own data, and false alarms on arithmetic.

Usage: make presidio && python -m benchmarks.gates_side_by_side DATA [GATE ...]

DATA is a folder that holds presidio-research/synth_dataset_v2.json and gsm8k/test.jsonl. Accuracy is on the rows with
an odd template_id, whose errors have played no part in building the gates.
"""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.support.peers import finder, print_row
from benchmarks.support.span_scores import SCORED, Span, f1, recall, verdicts
from protocols.pii import TIERS, risk_weighted

_ROOT = Path(__file__).parents[1]
_GATES = ("hybrid", "rules", "rules-basic")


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
    if missing := [path for path in files if not path.exists()]:
        sys.exit(f"Skipped: there is no {missing[0]}. See the top of {__file__}.")
    rows = [row for row in json.loads(files[0].read_bytes()) if row["template_id"] % 2]
    texts, solutions = [row["full_text"] for row in rows], [json.loads(line)["answer"] for line in files[1].open()]
    cases = [*map(json.loads, (_ROOT / "tests" / "gates" / "cases.jsonl").open(encoding="utf-8"))]
    print_row("gate", *SCORED.values(), "risk-F1", "tier C recall", "cases", "GSM8K flagged")
    for name in ("Presidio", *gates):
        with finder(name) as find:
            passed = sum(map(_passes, cases, find([case["text"] for case in cases]).found))
            pairs = zip(rows, find(texts).found, strict=True)
            flagged = sum(any(TIERS.get(span.type) in ("B", "C") for span in each) for each in find(solutions).found)
        counts = Counter((verdict, span.type) for pair in pairs for verdict, span in verdicts(*pair))
        scores = {kind: f1(counts, kind) for kind in SCORED.values()}
        figures = [*scores.values(), risk_weighted(scores), recall(counts, "credit_card", "ssn")]
        print_row(name, *figures, f"{passed} of {len(cases)}", f"{flagged / len(solutions):.1%}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or _GATES)
