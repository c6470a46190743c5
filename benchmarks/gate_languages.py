"""Measures how a gate finds names in German, Spanish, Polish and Japanese, scored as gate_names.py scores English.

Usage: python -m benchmarks.gate_languages [GATE]
"""

import sys

from benchmarks.support.peers import finder, print_row
from benchmarks.support.real_files import FOLDER, LANGUAGES
from benchmarks.support.span_scores import name_scores


def main(name: str) -> None:
    """Print a Markdown table."""
    print_row("language", "sentences", "names", "F1", "recall", "kept")
    with finder(name) as find:
        for corpus in LANGUAGES:
            rows = [
                {"text": each.text, "spans": [span.model_dump(exclude={"score"}) for span in each.spans]}
                for each in corpus.read(FOLDER)
            ]
            names = sum(span["type"] == "name" for row in rows for span in row["spans"])
            print_row(corpus.name, len(rows), names, *name_scores(rows, find([row["text"] for row in rows]).found))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "hybrid")
