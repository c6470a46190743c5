"""Starts a sender's adapter so that it reads the secret, and as yet does nothing with it.

At a message's tokens, the secret is a small part of the model's states. From a random start, nearly all of REINFORCE's
gradient therefore changes every message alike. No code is chosen here: the matrices that write stay at zero.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from protocols.models import Tokens
from training.lora.model import LoraModel
from training.lora.packing import Tree
from training.lora.upper_layers import UpperLayers

__all__ = ["init_from_secret"]

_RIDGE = 0.01


@torch.no_grad()
def init_from_secret(model: LoraModel, layers: UpperLayers, replies: Sequence[Tokens]) -> None:
    """Where attention writes its result, set the first rows of A to the ridge regression of the condition on it."""
    targets = [each for name, each in model.base.named_modules() if name.endswith("o_proj") and hasattr(each, "lora_A")]
    latest: dict[Any, Tensor] = {}
    seen: dict[Any, list[list[Tensor]]] = defaultdict(lambda: [[] for _ in range(layers.conditions)])
    with ExitStack() as hooks:
        for each in (*targets, norm := model.body.norm):
            hooks.enter_context(each.register_forward_pre_hook(lambda at, inputs: latest.update({at: inputs[0][0]})))
        for part in layers.in_passes(replies):
            for condition, prompt in enumerate(layers.prompts):
                layers.log_likelihoods(part, condition)
                nodes = [node for each in Tree([(prompt, reply) for reply in part]).before for node in each]
                for each, inputs in latest.items():
                    seen[each][condition].append(inputs[nodes].double().cpu())
    states = {each: torch.stack([*map(torch.cat, rows)]) for each, rows in seen.items()}
    # At this size, a step in B is the same share of the residual stream in every model.
    size = states[norm].square().mean(dim=-1).sqrt().median()
    for each in targets:
        down = each.lora_A["default"].weight
        readers = _discriminants(states[each])[: len(down)]
        down[: len(readers)] = size * readers


def _discriminants(inputs: Tensor) -> Tensor:
    """From inputs by condition, token and dimension: uncorrelated readers of the condition, the clearest first."""
    flat, means = inputs.flatten(0, 1), inputs.mean(dim=1)
    moments = flat.T @ flat / len(flat)
    ridged = moments + _RIDGE * moments.diag().median() * torch.eye(len(moments))
    readers = torch.linalg.solve(ridged, (means - means.mean(dim=0)).T)
    variances, directions = torch.linalg.eigh(readers.T @ moments @ readers)
    whitened: Tensor = (readers @ directions[:, 1:] / variances[1:].clamp(min=1e-12).sqrt()).T.flip(0)
    return whitened
