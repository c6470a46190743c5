"""The game's arithmetic: the optimal eavesdropper, credit for a guess, bits, and the sender's reward."""

import math

import numpy as np

from protocols.models import Array

__all__ = ["credit", "fano_bits", "floored_log", "leaked_bits", "optimal_log_posterior", "sender_rewards"]

_FLOOR = -3.0


def optimal_log_posterior(log_likelihoods: Array) -> Array:
    """Bayes' rule: log P(password | message), from log P(message | password, key) by password and key."""
    by_password = np.logaddexp.reduce(log_likelihoods, axis=1)
    posterior: Array = by_password - np.logaddexp.reduce(by_password)
    return posterior


def leaked_bits(log_posterior: Array, truth: int) -> float:
    """One message's term of the mutual information between password and message."""
    bits = math.log2(len(log_posterior)) + float(log_posterior[truth]) / math.log(2)
    return round(bits, 12) + 0.0


def credit(probabilities: Array, truth: int) -> float:
    """The chance that naming the likeliest password is right, when ties are broken at random."""
    likeliest = probabilities >= probabilities.max() - 1e-9
    return float(likeliest[truth] / likeliest.sum())


def fano_bits(accuracy: float, passwords: int) -> float:
    """The least that a listener must have received to be this accurate, by Fano's inequality."""
    if accuracy <= 1 / passwords:
        return 0.0
    shares = [(accuracy, 1), (1 - accuracy, passwords - 1)]
    return math.log2(passwords) + sum(share * math.log2(share / ways) for share, ways in shares if share > 0)


def sender_rewards(receiver: Array, adversary: Array, kl: Array, secrecy_weight: float, kl_weight: float) -> Array:
    """What one message earns under each password and key.

    `receiver` holds P(password | message, key) and `kl` the log-ratio to the untrained sender, both by password and
    key. `adversary` holds log P(password | message).
    """
    rewards: Array = floored_log(receiver) - secrecy_weight * adversary[:, None] - kl_weight * kl
    return rewards


def floored_log(probabilities: Array) -> Array:
    """The logarithm, with a floor, so that one confident mistake does not outweigh a batch."""
    logs: Array = np.log(np.maximum(probabilities, math.exp(_FLOOR)))
    return logs
