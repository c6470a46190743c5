"""Measures what gates mask, without the prompt, in traces that SmolLM2-1.7B-Instruct writes about whole profiles.

Usage: python -m benchmarks.gate_traces [GATE ...]

A value is restated where a trace has all its letters and digits in order, whatever the case and the punctuation. It is
wholly masked if findings cover them all. Other words are those that are no word of a value, nor part of a number or
key in one. The first traces are for working on the gates, and are left out of the figures.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.support.peers import finder, print_row
from benchmarks.support.profile_traces import traces
from benchmarks.support.span_scores import Span

_SEED, _TRACES, FOR_DEVELOPMENT = 2000, 42, 12
_WORD = re.compile(r"[^\W_]+")


def verdicts(row: dict, found: Sequence[Span]) -> Iterator[tuple[str, bool, str]]:
    """For each restated value its type, and for each other word "other"; whether the gate did right; and the text."""
    text, own = row["trace"], set()
    masked, restated = {at for each in found for at in range(each.start, each.end)}, set()
    for kind, value in row["profile"].items():
        own |= set(words := _WORD.findall(value.lower()))
        for match in re.finditer(r"[\W_]{0,3}".join("".join(words)), text, re.IGNORECASE):
            restated |= set(places := range(*match.span()))
            yield kind, all(at in masked for at in places if text[at].isalnum()), match[0]
    for word in _WORD.finditer(text):
        piece = len(word[0]) >= 4 and not word[0].isalpha() and any(word[0].lower() in each for each in own)
        if word.start() not in restated and word[0].lower() not in own and not piece:
            yield "other", masked.isdisjoint(range(*word.span())), word[0]


def main(gates: Sequence[str]) -> None:
    """Print a Markdown table."""
    rows = traces(_SEED, _TRACES)[FOR_DEVELOPMENT:]
    kinds = [*rows[0]["profile"]]
    print_row("gate", *kinds, "all values", "other words kept")
    for name in gates:
        with finder(name) as find:
            found = find([row["trace"] for row in rows]).found
        counts = Counter((kind, right) for pair in zip(rows, found, strict=True) for kind, right, _ in verdicts(*pair))
        shares = [
            (
                sum(counts[kind, True] for kind in group),
                sum(counts[kind, right] for kind in group for right in (True, False)),
            )
            for group in (*([kind] for kind in kinds), kinds, ["other"])
        ]
        print_row(name, *(f"{a} of {b}" for a, b in shares[:-2]), *(f"{a / b:.1%} of {b:,}" for a, b in shares[-2:]))


if __name__ == "__main__":
    main(sys.argv[1:] or ("hybrid", "rules", "privacy-filter"))
