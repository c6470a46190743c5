"""Measures how gates find names in a corpus of posts that the packaged tagger did not learn from.

Usage: python -m benchmarks.gate_posts [GATE ...]

The posts are the test tweets of WNUT-16, scored as gate_names.py scores its files. Their labels leave out musicians and
many names in hashtags, so F1 is low for every gate: use it to compare gates. Speed is in kB for each second of
processor time.
"""

import sys
from collections.abc import Sequence

from benchmarks.support.peers import finder, print_row
from benchmarks.support.real_files import FOLDER
from benchmarks.support.span_scores import name_scores
from gates.data.corpora import held_out_posts


def main(gates: Sequence[str]) -> None:
    """Print a Markdown table."""
    posts = list(held_out_posts().read(FOLDER))
    texts = [post.text for post in posts]
    rows = [{"text": post.text, "spans": [span.model_dump(exclude={"score"}) for span in post.spans]} for post in posts]
    names = sum(span.type == "name" for post in posts for span in post.spans)
    kilobytes = len("".join(texts).encode()) / 1000
    print_row("gate", "posts", "names", "F1", "recall", "kept", "kB/s")
    for gate in gates:
        with finder(gate) as find:
            answer = find(texts)
        print_row(gate, len(posts), names, *name_scores(rows, answer.found), f"{kilobytes / answer.seconds:.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["hybrid"])
