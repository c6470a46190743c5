"""Turns a model's final states into logits, always in 32 bits."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from agents.local.linear import Linear
from protocols.errors import InputError
from protocols.models import Array

__all__ = ["Head", "OutputLayer"]

Head = Callable[[Tensor], Array]
"""Gives the logits of some tokens, for each of a batch of final states."""

_CACHED_HEADS = 16
# A small logit shows a model's scale, a huge one its cap, and an ordinary one that it does nothing else.
_SMALL = 2.0**-10
_ORDINARY = 20.0
_HUGE = 2.0**30


class OutputLayer:
    """The output embeddings, and what the model does to their products."""

    def __init__(self, layer: torch.nn.Linear, after_packing: Callable[[], None]) -> None:
        self.weight: Tensor = layer.weight.data
        self._bias = layer.bias
        self._after_packing = after_packing
        self._scale = 1.0
        self._cap: float | None = None
        self._heads = lru_cache(_CACHED_HEADS)(self._pack)
        self._first_tokens = lru_cache(None)(self._pack_first)

    def imitate(self, rescale: Callable[[Sequence[float]], Sequence[float]]) -> None:
        """Learn how the model scales and caps its logits, by trying `rescale`, the end of its own forward pass."""
        small, ordinary, huge = rescale([_SMALL, _ORDINARY, _HUGE])
        self._scale = small / _SMALL
        self._cap = None if math.isclose(huge, _HUGE * self._scale, rel_tol=1e-3) else huge
        if not math.isclose(float(self._rescale(torch.tensor(_ORDINARY))), ordinary, rel_tol=1e-3):
            raise InputError("it changes its logits in a way that is not known here. Serve it, and use server/.")

    def head(self, tokens: Array) -> Head:
        """The head for these tokens, which are in rising order. It computes no other token's logit."""
        if tokens[-1] == len(tokens) - 1:
            return self._first_tokens(len(tokens))
        return self._heads(tokens.astype(np.int64).tobytes())

    def _pack_first(self, count: int) -> Head:
        """Build the head of the first `count` tokens. That is the whole vocabulary, so a slice spares a large copy."""
        return self._pack_rows(slice(count))

    def _pack(self, tokens: bytes) -> Head:
        """Build the head of these tokens. They come as bytes, since a cache cannot hash an array."""
        return self._pack_rows(torch.tensor(np.frombuffer(tokens, np.int64), device=self.weight.device))

    def _pack_rows(self, rows: Tensor | slice) -> Head:
        """Build a head from these rows of the output embeddings."""
        product = Linear(self.weight[rows], None if self._bias is None else self._bias[rows], exact=True)
        self._after_packing()

        @torch.inference_mode()
        def head(states: Tensor) -> Array:
            return self._rescale(product(states)).cpu().numpy()

        return head

    def _rescale(self, logits: Tensor) -> Tensor:
        """Apply the model's scale and soft cap to logits, in place."""
        if self._scale != 1:
            logits *= self._scale
        if self._cap is not None:
            logits.div_(self._cap).tanh_().mul_(self._cap)
        return logits
