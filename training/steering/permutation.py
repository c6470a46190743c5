"""Finds which passwords should trade wordings: a move that gradient steps cannot make without first getting worse."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, softmax

from protocols.models import Array

__all__ = ["best_permutations", "best_permutations_with_detours"]

# In nats for each message. A smaller gain is noise, and the receiver would have to learn the new code for nothing.
_LEAST_GAIN = 0.01
# Each detour costs a whole search.
_MOST_DETOURS = 4


def best_permutations(log_likelihoods: Array, layout: Array) -> Array:
    """For each condition, the one whose wording it should take so that these messages say least about the password.

    `log_likelihoods` is by message and condition, and `layout` holds the conditions by password and key. Wordings are
    traded within a key, so they stay as easy to tell apart. An eavesdropper's uncertainty is a sum over passwords,
    which makes each key an assignment problem.
    """
    posterior = softmax(log_likelihoods, axis=1)
    source = layout.copy()
    for key in range(layout.shape[1]):
        offered = posterior[:, source[:, key]]
        other_keys = posterior[:, np.delete(source, key, axis=1)].sum(axis=2)
        # By password and wording: what that password adds to the eavesdropper's entropy if it takes that wording.
        uncertainty = np.array([entr(share[:, None] + offered).mean(axis=0) for share in other_keys.T])
        passwords, taken = linear_sum_assignment(uncertainty, maximize=True)
        if uncertainty[passwords, taken].sum() > uncertainty.trace() + _LEAST_GAIN:
            source[:, key] = source[taken, key]
    trades = np.empty(layout.size, dtype=np.int64)
    trades[layout] = source
    return trades


def best_permutations_with_detours(log_likelihoods: Array, layout: Array) -> Array:
    """As `best_permutations`, but it also leaves a code that only trades under two keys at once would improve.

    If no key gains alone, the two passwords that are easiest to tell apart trade under one key, and the search is
    made again from there.
    """
    unchanged = np.arange(layout.size)
    trades = best_permutations(log_likelihoods, layout)
    if (trades != unchanged).any():
        return trades
    posterior = softmax(log_likelihoods, axis=1)
    by_password = posterior[:, layout].sum(axis=2)
    gaps = np.array([np.abs(by_password - column[:, None]).mean(axis=0) for column in by_password.T])
    first, second = np.unravel_index(gaps.argmax(), gaps.shape)
    to_beat = _password_entropy(posterior, layout) + _LEAST_GAIN
    for key in range(min(layout.shape[1], _MOST_DETOURS)):
        detour = unchanged.copy()
        detour[layout[[first, second], key]] = layout[[second, first], key]
        candidate: Array = detour[best_permutations(log_likelihoods[:, detour], layout)]
        if _password_entropy(posterior, candidate[layout]) > to_beat:
            return candidate
    return trades


def _password_entropy(posterior: Array, layout: Array) -> float:
    """An eavesdropper's mean uncertainty about the password, in nats. `posterior` is by message and condition."""
    by_password = posterior[:, layout].sum(axis=2)
    return float(entr(by_password).sum(axis=1).mean())
