"""Finds which passwords should trade wordings: a move that gradient steps cannot make without first getting worse."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, softmax

from protocols.models import Array

__all__ = ["best_permutations"]

# In nats for each message. A smaller gain is noise, and the receiver would have to learn the new code for nothing.
_LEAST_GAIN = 0.01


def best_permutations(log_likelihoods: Array, layout: Array) -> Array:
    """For each condition, the one whose wording it should take so that these messages say least about the password.

    `log_likelihoods` is by message and condition, and `layout` holds the conditions by password and key. Wordings are
    traded within a key, so they stay as easy to tell apart. An eavesdropper's uncertainty is a sum over passwords,
    which makes each key an assignment problem.
    """
    posterior, source = softmax(log_likelihoods, axis=1), layout.copy()
    for key in range(layout.shape[1]):
        offered = posterior[:, source[:, key]]
        other_keys = posterior[:, np.delete(source, key, axis=1)].sum(axis=2)
        uncertainty = np.array([entr(share[:, None] + offered).mean(axis=0) for share in other_keys.T])
        passwords, taken = linear_sum_assignment(uncertainty, maximize=True)
        if uncertainty[passwords, taken].sum() > uncertainty.trace() + _LEAST_GAIN:
            source[:, key] = source[taken, key]
    trades = np.empty(layout.size, dtype=np.int64)
    trades[layout] = source
    return trades
