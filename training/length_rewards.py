"""Rewards that pay a solver for being right, and charge it for the length of its reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

__all__ = ["LengthReward", "RewardKind"]

RewardKind: TypeAlias = Literal["relative", "target", "range", "overlong"]


@dataclass(frozen=True)
class LengthReward:
    """With an `alpha` of 0, every kind is correctness alone."""

    kind: RewardKind
    alpha: float
    target: int
    """For `target`, the length that costs nothing. For `overlong`, the greatest such length."""
    limit: int
    """The cap on a trace."""

    def __call__(self, correct: Sequence[float], tokens: Sequence[float]) -> list[float]:
        """Reward the whole samples of one question."""
        right, lengths = np.array(correct, dtype=bool), np.array(tokens, dtype=float)
        if not len(right):
            return []
        match self.kind:
            case "relative":  # Arora and Zanette
                peers = lengths[right] if right.any() else lengths
                cost = right * expit((lengths - peers.mean()) / (peers.std() or np.inf))
            case "target":  # L1
                cost = np.abs(lengths - self.target)
            case "range":  # Kimi k1.5
                cost = (lengths - lengths.min()) / spread - 0.5 if (spread := np.ptp(lengths)) else 0 * lengths
                cost = np.where(right, cost, np.maximum(0, cost))
            case "overlong":  # DAPO
                cost = np.clip((lengths - self.target) / (self.limit - self.target), 0, 1)
        return [float(each) for each in right - self.alpha * cost]
