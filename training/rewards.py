"""Rewards that charge for the length of reasoning, and the advantages that rewards become."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import scipy

from protocols.models import Array

__all__ = ["LengthReward", "RewardKind", "shared_advantages"]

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
                cost = right * scipy.special.expit((lengths - peers.mean()) / (peers.std() or np.inf))
            case "target":  # L1
                cost = np.abs(lengths - self.target)
            case "range":  # Kimi k1.5
                cost = (lengths - lengths.min()) / spread - 0.5 if (spread := np.ptp(lengths)) else 0 * lengths
                cost = np.where(right, cost, np.maximum(0, cost))
            case "overlong":  # DAPO
                cost = np.clip((lengths - self.target) / (self.limit - self.target), 0, 1)
        return [float(each) for each in right - self.alpha * cost]


def shared_advantages(rewards: Array, log_likelihoods: Array) -> Array:
    """Let each reply (a row) teach every condition (a column) that could have produced it.

    A reply counts for a condition by that condition's posterior probability, among those whose reward is not NaN.
    With conditions drawn uniformly, this has the expectation of REINFORCE and less variance. A condition's baseline
    is its mean reward over the other replies, and the result is divided by the batch's standard deviation.
    """
    known = ~np.isnan(rewards)
    rewards = np.where(known, rewards, 0.0)
    scores = np.where(known, log_likelihoods, -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    others = weights.sum(axis=0) - weights
    compared = others > 1e-9
    baselines = ((weights * rewards).sum(axis=0) - weights * rewards) / np.where(compared, others, 1.0)
    advantages: Array = np.where(compared, weights * (rewards - baselines), 0.0)
    spread = advantages.std()
    # Equal rewards leave only rounding error, which must not be scaled up into a signal.
    return advantages / spread if spread > 1e-7 else np.zeros_like(advantages)
