"""The log-probabilities of chosen tokens under a frozen output layer, in 32 bits and in little memory."""

import torch
from torch import Tensor
from torch.nn.functional import linear

__all__ = ["chosen_log_probabilities"]

# On a CPU, this many tokens' logits and weights stay in the cache.
_TOKENS_PER_BLOCK = {"cpu": 1024, "gpu": 16_384}


def chosen_log_probabilities(
    layer: torch.nn.Linear, states: Tensor, rows: Tensor, chosen: Tensor, temperature: float
) -> Tensor:
    """Return the log-probability of each `chosen` token.

    `states` are the model's final hidden states, and `rows` says which of them each chosen token follows.
    """
    states = states.float() / temperature
    logits = (states[rows] * layer.weight[chosen].float()).sum(dim=1)
    bias = None if layer.bias is None else layer.bias.float() / temperature
    if bias is not None:
        logits = logits + bias[chosen]
    return logits - _log_normalisers(states, layer.weight, bias)[rows]


def _log_normalisers(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return the logsumexp of each state's logits.

    Its gradient is the mean of the tokens' weights under the softmax. Both are summed a block of the vocabulary at a
    time, relative to the highest logit so far, so the logits are never held whole.
    """
    size = _TOKENS_PER_BLOCK["cpu" if states.is_cpu else "gpu"]
    fixed = states.detach()
    highest = fixed.new_full((len(fixed), 1), -torch.inf)
    total = torch.zeros_like(highest)
    weighted = torch.zeros_like(fixed)
    for first in range(0, len(weight), size):
        block = weight[first : first + size].float()
        logits = linear(fixed, block, None if bias is None else bias[first : first + size])
        higher = torch.maximum(highest, logits.amax(dim=1, keepdim=True))
        shrinkage = (highest - higher).exp()
        powers = logits.sub_(higher).exp_()
        total = total * shrinkage + powers.sum(dim=1, keepdim=True)
        if states.requires_grad:
            weighted.mul_(shrinkage).addmm_(powers, block)
        highest = higher
    # The second term is zero, and has the gradient.
    return (highest + total.log())[:, 0] + ((states - fixed) * (weighted / total)).sum(dim=1)
