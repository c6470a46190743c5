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

# The penalty of the ridge regression, as a share of a typical dimension's second moment.
_RIDGE = 0.01


@torch.no_grad()
def init_from_secret(model: LoraModel, layers: UpperLayers, replies: Sequence[Tokens]) -> None:
    """Turn the adapter's inputs towards the secret, in each layer where attention writes its result.

    The first rows of each such matrix A become the ridge regression of the condition on that layer's input.
    """
    attention_outputs = [
        module for name, module in model.base.named_modules() if name.endswith("o_proj") and hasattr(module, "lora_A")
    ]
    final_norm = model.body.norm
    inputs = _record_inputs([*attention_outputs, final_norm], layers, replies)
    # At this size, a step in B is the same share of the residual stream in every model.
    size = inputs[final_norm].square().mean(dim=-1).sqrt().median()
    for module in attention_outputs:
        down = module.lora_A["default"].weight
        readers = _discriminants(inputs[module])[: len(down)]
        down[: len(readers)] = size * readers


def _record_inputs(modules: Sequence[Any], layers: UpperLayers, replies: Sequence[Tokens]) -> dict[Any, Tensor]:
    """Read the replies under every condition, and return each module's inputs by condition, token and dimension."""
    latest: dict[Any, Tensor] = {}

    def keep_input(module: Any, arguments: tuple[Tensor, ...]) -> None:
        latest[module] = arguments[0][0]

    by_condition: dict[Any, list[list[Tensor]]] = defaultdict(lambda: [[] for _ in range(layers.conditions)])
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(keep_input))
        for part in layers.in_passes(replies):
            for condition, prompt in enumerate(layers.prompts):
                layers.log_likelihoods(part, condition)
                nodes = Tree([(prompt, reply) for reply in part]).all_before()
                for module, inputs in latest.items():
                    by_condition[module][condition].append(inputs[nodes].double().cpu())
    return {module: torch.stack([*map(torch.cat, parts)]) for module, parts in by_condition.items()}


def _discriminants(inputs: Tensor) -> Tensor:
    """Return uncorrelated directions that tell the conditions apart, the clearest first.

    The inputs are indexed by condition, token and dimension.
    """
    flat = inputs.flatten(0, 1)
    means = inputs.mean(dim=1)
    moments = flat.T @ flat / len(flat)
    ridged = moments + _RIDGE * moments.diag().median() * torch.eye(len(moments))
    readers = torch.linalg.solve(ridged, (means - means.mean(dim=0)).T)
    variances, directions = torch.linalg.eigh(readers.T @ moments @ readers)
    whitened: Tensor = (readers @ directions[:, 1:] / variances[1:].clamp(min=1e-12).sqrt()).T.flip(0)
    return whitened
