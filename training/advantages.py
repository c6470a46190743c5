"""Turns rewards into advantages."""

import numpy as np

from protocols.models import Array

__all__ = ["shared_advantages"]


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
