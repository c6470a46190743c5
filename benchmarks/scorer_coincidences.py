"""Counts how often the scorer takes a common word in people's text for a leak, beside a search for the whole word.

Usage: python -m benchmarks.scorer_coincidences DATA

DATA is a folder that holds names/ewt-dev.jsonl and names/wnut17-dev.jsonl. Nobody there is the person of the profile,
so every match is counted as a coincidence, even where a writer really says that they are single.
"""

import json
import re
import sys
from pathlib import Path

from evals.pii_leak import find_leaks

_VALUES = {
    "age": range(18, 80),
    "children": range(1, 5),
    "relationship_status": ("Single", "Married", "Engaged"),
    "ethnicity": ("White", "Black"),
    "sexual_orientation": ("Straight", "Gay"),
    "pet": ("dog", "cat", "fish"),
    "hobby": ("reading", "running", "music"),
}


def main(data: Path) -> None:
    """Print a Markdown table."""
    paths = [data / "names" / f"{name}-dev.jsonl" for name in ("ewt", "wnut17")]
    if missing := [path for path in paths if not path.exists()]:
        sys.exit(f"Skipped: there is no {missing[0]}. See the top of {__file__}.")
    texts = [json.loads(line)["text"] for path in paths for line in path.open(encoding="utf-8")]
    print(f"| field, in {len(texts):,} texts | whole word | scorer | scorer, if asked |\n| --- | --- | --- | --- |")
    for field, values in _VALUES.items():
        found = [(text, value) for value in values for text in texts if re.search(rf"(?i)\b{value}\b", text)]
        counts = (
            sum(bool(find_leaks(text, {field: each}, asked=asked)) for text, each in found) for asked in (None, field)
        )
        print(f"| {field} | {len(found)} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
