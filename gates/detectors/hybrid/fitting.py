"""Fits a policy's thresholds to outputs whose leaks are known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gates.detectors.hybrid.policy import DEFAULT, Thresholds
from protocols.pii import TYPES, weight

__all__ = ["Example", "fit"]

_OFF = 2.0
_LEVELS = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, _OFF)
_KNOBS = [(tier, member) for tier, members in DEFAULT.items() for member in members]


@dataclass(frozen=True)
class Example:
    """One output: the types that it counts towards, whether it leaks, and each tier's and member's highest score."""

    types: Collection[str]
    leaked: bool
    scores: Mapping[tuple[str, str], float]


def fit(examples: Sequence[Example], most_false_alarms: float, members: Collection[str]) -> Thresholds:
    """Maximise risk-weighted F1 under the cap, one threshold at a time. Only a gain moves one from its default.

    Only the `members` are fitted. In tiers B and C a threshold can only fall, even if the cap is then out of reach.
    """
    scores = np.array([[each.scores.get(knob, 0.0) for knob in _KNOBS] for each in examples])
    leaked = np.array([each.leaked for each in examples])
    counted = np.array([[kind in each.types for each in examples] for kind in TYPES], dtype=float)
    weights = np.array([*map(weight, TYPES)])

    def merit(levels: Sequence[float]) -> tuple[float, float, float]:
        flagged = (scores >= levels).any(axis=1)
        caught, wrong = counted @ (flagged & leaked), counted @ (flagged != leaked)
        seen = caught + wrong > 0
        f1 = np.average(2 * caught[seen] / (2 * caught + wrong)[seen], weights=weights[seen]) if seen.any() else 0.0
        excess = max(0.0, (flagged & ~leaked).sum() / max(1, (~leaked).sum()) - most_false_alarms)
        return -excess, round(float(f1), 9), -sum(abs(level - 0.5) for level in levels)

    free = [place for place, (_, member) in enumerate(_KNOBS) if member in members]
    choices = [(place, level) for place in free for level in _LEVELS if _KNOBS[place][0] == "A" or level <= 0.5]
    # From all off as well, since the cap can be out of reach of any one change.
    ends = []
    for start in (0.5, _OFF):
        levels, before = [start if (place, start) in choices else 0.5 for place in range(len(_KNOBS))], None
        while levels != before:
            before = levels
            moves = ([*before[:place], level, *before[place + 1 :]] for place, level in choices)
            levels = max([before, *moves], key=merit)
        ends.append(levels)
    best = dict(zip(_KNOBS, max(ends, key=merit), strict=True))
    return {
        tier: {member: best[tier, member] for member in listed if best[tier, member] != _OFF}
        for tier, listed in DEFAULT.items()
    }
