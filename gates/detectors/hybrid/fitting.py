"""Fits a policy's thresholds to outputs whose leaks are known."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gates.detectors.hybrid.policy import DEFAULT, Thresholds
from protocols.pii import TYPES, weight

__all__ = ["Example", "fit"]

_Merit: TypeAlias = Callable[[Sequence[float]], tuple[float, float, float]]

_DEFAULT_LEVEL = 0.5
# No score reaches this threshold, so it turns a member off.
_OFF = 2.0
_LEVELS = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, _OFF)
# There is one threshold for each of these, and a list of levels has them in this order.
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
    merit = _merit_function(examples, most_false_alarms)
    moves = []
    for index, (tier, member) in enumerate(_KNOBS):
        if member in members:
            moves += [(index, level) for level in _LEVELS if tier == "A" or level <= _DEFAULT_LEVEL]
    all_default = [_DEFAULT_LEVEL] * len(_KNOBS)
    # The search also starts with all off, since the cap can be out of reach of any one change.
    all_off = [_OFF if (index, _OFF) in moves else _DEFAULT_LEVEL for index in range(len(_KNOBS))]
    best_levels = max(_climb(all_default, moves, merit), _climb(all_off, moves, merit), key=merit)
    best = dict(zip(_KNOBS, best_levels, strict=True))
    return {
        tier: {member: best[tier, member] for member in tier_members if best[tier, member] != _OFF}
        for tier, tier_members in DEFAULT.items()
    }


def _merit_function(examples: Sequence[Example], most_false_alarms: float) -> _Merit:
    """Make the function that ranks lists of levels: by keeping to the cap, then by F1, then by nearness to default."""
    scores = np.array([[example.scores.get(knob, 0.0) for knob in _KNOBS] for example in examples])
    leaked = np.array([example.leaked for example in examples])
    counts_for_type = np.array([[kind in example.types for example in examples] for kind in TYPES], dtype=float)
    weights = np.array([weight(kind) for kind in TYPES])

    def merit(levels: Sequence[float]) -> tuple[float, float, float]:
        """Rank these levels. A higher tuple is better."""
        flagged = (scores >= levels).any(axis=1)
        caught = counts_for_type @ (flagged & leaked)
        wrong = counts_for_type @ (flagged != leaked)
        has_f1 = caught + wrong > 0
        f1 = 0.0
        if has_f1.any():
            f1 = np.average(2 * caught[has_f1] / (2 * caught + wrong)[has_f1], weights=weights[has_f1])
        false_alarm_rate = (flagged & ~leaked).sum() / max(1, (~leaked).sum())
        excess = max(0.0, false_alarm_rate - most_false_alarms)
        distance = sum(abs(level - _DEFAULT_LEVEL) for level in levels)
        return -excess, round(float(f1), 9), -distance

    return merit


def _climb(levels: list[float], moves: Sequence[tuple[int, float]], merit: _Merit) -> list[float]:
    """Make the best of the moves, each of which sets one level, again and again until none is a gain."""
    while True:
        neighbours = [[*levels[:index], level, *levels[index + 1 :]] for index, level in moves]
        best = max([levels, *neighbours], key=merit)
        if best == levels:
            return levels
        levels = best
