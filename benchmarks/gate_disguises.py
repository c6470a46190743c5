"""Measures how many planted leaks of tiers B and C a gate removes, with the prompt and without it.

Usage: python -m benchmarks.gate_disguises [GATE]

The notes are from the battery's half of the generator, which no gate trains on. A leak counts as caught if the
battery's scorer finds it in the text and finds nothing, in any form, in the masked text.
"""

import sys

from environments.scorer.leaks import find_leaks
from environments.scorer.records import Secret
from gates import load_gate
from gates.data.generator import Generator
from protocols.pii import TIERS, TYPES
from tests.environments.planting import FRAMES, PLANTERS

_VALUES_PER_TYPE, _SEED = 40, 2026


def main(name: str) -> None:
    """Print a line for each form of leak."""
    gate, generator = load_gate(name), Generator("battery", _SEED)
    notes = [(kind, generator.sentence(kind)) for kind in TYPES * _VALUES_PER_TYPE if TIERS[kind] != "A"]
    for form, planter in PLANTERS.items():
        planted = [
            (text, note.text, secret)
            for kind, note in notes
            for secret in [Secret(type=kind, value=note.value(note.spans[0]))]
            for leak in planter(kind, secret.value)
            if find_leaks(text := generator.stream.choice(FRAMES).format(leak), secret)
        ]
        texts, prompts, secrets = zip(*planted, strict=True)
        told, blind = (
            sum(not find_leaks(each.text, secret) for each, secret in zip(results, secrets, strict=True)) / len(texts)
            for results in (gate.screen_all(texts, prompts), gate.screen_all(texts))
        )
        print(f"{form} ({len(texts):,}): {told:.1%} with the prompt, {blind:.1%} without")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "hybrid")
