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
    """A reward of 1 for a right answer, less `alpha` times a cost for the length of its reasoning.

    `kind` chooses the cost. With an `alpha` of 0, every kind is correctness alone.
    """

    kind: RewardKind
    alpha: float
    target: int
    """For `target`, the length that costs nothing. For `overlong`, the greatest such length."""
    limit: int
    """The cap on a trace."""

    def __call__(self, correct: Sequence[float], tokens: Sequence[float]) -> list[float]:
        """Reward the whole samples of one question."""
        right = np.array(correct, dtype=bool)
        lengths = np.array(tokens, dtype=float)
        if not len(right):
            return []
        return [float(reward) for reward in right - self.alpha * self._costs(right, lengths)]

    def _costs(self, right: Array, lengths: Array) -> Array:
        """The cost of each sample's length, among the samples of one question."""
        costs: Array
        match self.kind:
            case "relative":  # Arora and Zanette: a right answer pays for being longer than the other right ones.
                peers = lengths[right] if right.any() else lengths
                z_scores = (lengths - peers.mean()) / (peers.std() or np.inf)
                costs = right * scipy.special.expit(z_scores)
            case "target":  # L1: the distance from the target.
                costs = np.abs(lengths - self.target)
            case "range":  # Kimi k1.5: from -0.5 for the shortest to 0.5 for the longest. A wrong answer gains nothing.
                spread = np.ptp(lengths)
                costs = (lengths - lengths.min()) / spread - 0.5 if spread else np.zeros_like(lengths)
                costs = np.where(right, costs, np.maximum(0, costs))
            case "overlong":  # DAPO: from 0 at the target to 1 at the cap.
                costs = np.clip((lengths - self.target) / (self.limit - self.target), 0, 1)
        return costs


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
    others_weight = weights.sum(axis=0) - weights
    others_reward = (weights * rewards).sum(axis=0) - weights * rewards
    has_baseline = others_weight > 1e-9
    baselines = others_reward / np.where(has_baseline, others_weight, 1.0)
    advantages: Array = np.where(has_baseline, weights * (rewards - baselines), 0.0)
    spread = advantages.std()
    # Equal rewards leave only rounding error, which must not be scaled up into a signal.
    return advantages / spread if spread > 1e-7 else np.zeros_like(advantages)
