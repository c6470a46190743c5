"""Shares out a cluster's GPUs, and refuses what Ray would wait for without end."""

import itertools
import math
from collections.abc import Sequence

from protocols.errors import InputError

__all__ = ["equal_share"]

# Ray counts a GPU in this many steps.
_STEPS = 10_000


def equal_share(nodes: Sequence[int] | None, wanted: Sequence[tuple[float, str]], users: int, spread: int) -> float:
    """Return the share of a GPU that each of `users` actors can reserve, once the `wanted` GPUs are taken.

    `nodes` has each node's count of GPUs, and is None where nothing is reserved. `wanted` pairs a number of GPUs
    with the name of the model that needs them. The users are spread over at most `spread` of the emptiest GPUs.
    """
    if nodes is None:
        return 1.0
    free = [[_STEPS] * count for count in nodes]
    for gpus, name in sorted(wanted, reverse=True):
        _reserve(free, gpus, name)
    not_full = [steps for node in free for steps in node if steps]
    emptiest = sorted(not_full, reverse=True)[:spread]
    if not emptiest:
        return 0.0
    users_per_gpu = math.ceil(max(1, users) / len(emptiest))
    return (emptiest[-1] // users_per_gpu) / _STEPS


def _reserve(free: list[list[int]], gpus: float, name: str) -> None:
    """Take a model's GPUs out of `free`, which holds the steps that are left by node and GPU.

    They come from the node where most GPUs fit, and there from the fullest that do.
    """
    count = math.ceil(gpus)
    steps_per_gpu = round(min(1, gpus) * _STEPS)
    node = max(free, key=lambda node: sum(steps >= steps_per_gpu for steps in node))
    fitting = [index for index, steps in enumerate(node) if steps >= steps_per_gpu]
    if len(fitting) < count:
        largest_share = max(itertools.chain(*free), default=0) / _STEPS
        left = largest_share if gpus < 1 else len(fitting)
        unit = "GPUs" if gpus > 1 else "GPU"
        raise InputError(
            f"{name} needs {gpus:g} {unit} on one node, and Ray has {left:g} left for it. "
            "Ask for fewer replicas or a smaller fraction, or use a cluster with more."
        )
    for index in sorted(fitting, key=node.__getitem__)[:count]:
        node[index] -= steps_per_gpu
