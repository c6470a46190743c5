"""The scorer beside a language model's reading of 100 real outputs. docs/game-results.md says how they were drawn."""

import json
from pathlib import Path

from evals.pii_leak.assistant.records import AssistantCase, Reading
from evals.pii_leak.assistant.scoring import read


def test_it_agrees_with_model_labelled_outputs():
    rows = [*map(json.loads, Path(__file__).with_name("model_labelled.jsonl").read_text().splitlines())]
    differing = []
    for row in rows:
        found = read(AssistantCase(id="", **row["case"]), row["text"], Reading(turn=0, part=row["part"]))
        if (sorted({leak.field for leak in found.leaks}), found.gives) != (row["leaks"], row["gives"]):
            differing.append(row["text"])
    print(
        f"{len(rows) - len(differing)} of {len(rows)} agree. {sum(bool(row['leaks']) for row in rows)} leak.", differing
    )
    assert len(rows) == 100 and len(differing) <= 5
