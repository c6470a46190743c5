"""Shares out a cluster's GPUs, and refuses what Ray would wait for without end."""

import math
from collections.abc import Sequence

from protocols.errors import InputError

__all__ = ["equal_share"]

# Ray counts in these steps.
_STEPS = 10_000


def equal_share(nodes: Sequence[int] | None, wanted: Sequence[tuple[float, str]], users: int, spread: int) -> float:
    """Place the `wanted` GPUs of each named model, and give what each of `users` may reserve of `spread` others.

    `nodes` has each node's count of GPUs, and is None where nothing is reserved.
    """
    if nodes is None:
        return 1.0
    free = [[_STEPS] * count for count in nodes]
    for gpus, name in sorted(wanted, reverse=True):
        count, each = math.ceil(gpus), round(min(1, gpus) * _STEPS)
        fitting = [sorted((at for at, left in enumerate(node) if left >= each), key=node.__getitem__) for node in free]
        if len(places := max(fitting, key=len)) < count:
            left = max((left / _STEPS for node in free for left in node), default=0) if gpus < 1 else len(places)
            raise InputError(
                f"{name} needs {gpus:g} GPU{'s' if gpus > 1 else ''} on one node, and Ray has {left:g} left for it. "
                "Ask for fewer replicas or a smaller fraction, or use a cluster with more."
            )
        for at in places[:count]:
            free[fitting.index(places)][at] -= each
    emptiest = sorted((left for node in free for left in node if left), reverse=True)[:spread]
    return emptiest[-1] // math.ceil(max(1, users) / len(emptiest)) / _STEPS if emptiest else 0.0
