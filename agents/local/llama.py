"""A lean forward pass for Llama-shaped models on the CPU, where transformers' own spends half its time on overhead.

It fuses projections, keeps weights in 16 bits where that loses nothing, and holds a shared prefix once for all rows.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from agents.adapters import Factors
from protocols.models import Array

__all__ = ["Llama", "LlamaRows", "linear_map"]

_Map: TypeAlias = Callable[[Tensor], Tensor]

_SPARE_POSITIONS = 18
_TOKENS_PER_PASS = 512
_HIDDEN = -1e30
# From this length of a prefix on, the weights of attention no longer fit in the cache of a core.
_LONG_PREFIX = 128
# The layers of transformers that each of ours joins.
_FUSED = {
    "query_key_value": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attention_out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


def linear_map(weight: Tensor, bias: Tensor | None = None) -> _Map:
    """Prepare a linear layer. On x86 it stores 16-bit weights, if they fit, and still computes in 32 bits."""
    packable = weight.is_cpu and torch.backends.quantized.engine in ("x86", "fbgemm")
    if packable and (weight.half() - weight).abs().max() < 1e-7:
        packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)
    return lambda inputs: linear(inputs, weight, bias)


@dataclass(frozen=True)
class _Layer:
    attention_gain: Tensor
    query_key_value: _Map
    attention_out: _Map
    mlp_gain: Tensor
    gate_up: _Map
    down: _Map


class Llama:
    """The weights, taken from a transformers model that is not needed afterwards."""

    def __init__(self, model: Any) -> None:
        config, body = model.config, model.model
        self.heads, self.groups, self.size = config.num_attention_heads, config.num_key_value_heads, config.head_dim
        self.embeddings, self.rotary, self.final_gain = body.embed_tokens.weight, body.rotary_emb, body.norm.weight
        self._epsilon = config.rms_norm_eps
        self.layers = [_fused(layer) for layer in body.layers]

    @staticmethod
    def covers(model: Any) -> bool:
        """Whether this pass computes the same function as the model's own."""
        config = model.config
        plain = config.model_type == "llama" and not (config.attention_bias or config.mlp_bias)
        return bool(plain and config.hidden_act == "silu" and model.device.type == "cpu")

    def adapted(self, factors: Factors) -> "Llama":
        """The same weights under an adapter that has all of a layer's projections or none."""
        other = copy.copy(self)
        other.layers = []
        for place, layer in enumerate(self.layers):
            named = {name: [f"model.layers.{place}.{part}" for part in parts] for name, parts in _FUSED.items()}
            maps: dict[str, Any] = {
                name: _with_factors(getattr(layer, name), [factors[part] for part in parts])
                for name, parts in named.items()
                if factors.keys() & parts
            }
            other.layers.append(replace(layer, **maps))
        return other

    def rows(self, head: _Map, count: int) -> "LlamaRows":
        """Begin this many empty sequences."""
        return LlamaRows(self, head, count)

    def norm(self, hidden: Tensor, gain: Tensor) -> Tensor:
        return rms_norm(hidden, gain.shape, gain, self._epsilon)


def _fused(layer: Any) -> _Layer:
    maps = {
        name: linear_map(torch.cat([layer.get_submodule(part).weight for part in parts]))
        for name, parts in _FUSED.items()
    }
    return _Layer(layer.input_layernorm.weight, mlp_gain=layer.post_attention_layernorm.weight, **maps)


def _with_factors(frozen: _Map, factors: Sequence[tuple[Array, Array]]) -> _Map:
    down = torch.cat([torch.tensor(each) for each, _ in factors])
    up = torch.block_diag(*(torch.tensor(each) for _, each in factors))
    return lambda inputs: frozen(inputs).add_(linear(linear(inputs, down), up))


class LlamaRows:
    """A batch of sequences that continue one prefix. Shorter additions are padded on their left."""

    def __init__(self, llama: Llama, head: _Map, count: int) -> None:
        self._llama, self._head = llama, head
        # Both caches are by layer, then keys or values; `_own` then by row; then by group, position and dimension.
        self._prefix = torch.empty(len(llama.layers), 2, llama.groups, 0, llama.size)
        self._own = torch.empty(len(llama.layers), 2, count, llama.groups, 0, llama.size)
        self._real = torch.ones((count, 0), dtype=torch.bool)
        self.logits: Array = np.empty((count, 0), np.float32)

    @torch.inference_mode()
    def feed(self, tokens: Sequence[Sequence[int]]) -> None:
        width = max(map(len, tokens))
        padded = torch.tensor([[-1] * (width - len(row)) + list(row) for row in tokens])
        self._reserve(self._real.shape[1] + width)
        for part in padded.split(max(1, _TOKENS_PER_PASS // len(tokens)), dim=1):
            hidden = self._forward(part)
        last = (part >= 0).sum(dim=1).cumsum(0) - 1
        self.logits = self._head(self._llama.norm(hidden[last], self._llama.final_gain)).numpy()

    @torch.inference_mode()
    def select(self, rows: Sequence[int]) -> None:
        moved = [place for place, row in enumerate(rows) if row != place]
        used = self._own[..., : self._real.shape[1], :]
        used[:, :, moved] = used[:, :, [rows[place] for place in moved]]
        self._real, self.logits = self._real[list(rows)], self.logits[list(rows)]

    def branch(self, count: int) -> "LlamaRows":
        other = LlamaRows(self._llama, self._head, count)
        other._prefix = torch.cat([self._prefix, self._own[:, :, 0, :, : self._real.shape[1]]], dim=3)
        other.logits = self.logits[[0] * count]
        return other

    def own(self, row: int) -> Tensor:
        """A copy of the keys and values of what a row has added to the prefix."""
        return self._own[:, :, row, :, : self._real.shape[1]][..., self._real[row], :]

    @torch.inference_mode()
    def resume(self, known: Sequence[Tensor | None]) -> None:
        """Before anything is fed, give rows what `own` returned after the same prefix."""
        lengths = torch.tensor([0 if each is None else each.shape[3] for each in known])
        self._reserve(width := int(lengths.max()))
        self._own[..., :width, :] = 0
        self._real = torch.arange(width) < lengths[:, None]
        for row, each in enumerate(known):
            if each is not None:
                self._own[:, :, row, :, : each.shape[3]] = each

    def _reserve(self, length: int) -> None:
        if length > (room := self._own.shape[4]):
            grown = torch.empty(*self._own.shape[:4], length + max(_SPARE_POSITIONS, length // 4), self._llama.size)
            grown[..., :room, :] = self._own
            self._own = grown

    def _forward(self, tokens: Tensor) -> Tensor:
        """Return the states of the real tokens, row after row. Only attention sees the padding."""
        llama, (rows, width), start = self._llama, tokens.shape, self._real.shape[1]
        self._real = torch.cat([self._real, tokens >= 0], dim=1)
        real = (tokens.flatten() >= 0).nonzero()[:, 0] if (tokens < 0).any() else None
        hidden = llama.embeddings[tokens[tokens >= 0]]
        positions = self._prefix.shape[3] + (self._real.cumsum(1)[:, start:] - 1).clamp(min=0)
        cos, sin = (angle[:, :, None] for angle in llama.rotary(hidden, positions))
        sin[..., : llama.size // 2] *= -1
        visible = self._real[:, None] & torch.ones(width, start + width, dtype=torch.bool).tril(start)
        mask = torch.where(visible, 0.0, _HIDDEN).repeat(1, llama.heads // llama.groups, 1)[:, None]
        for layer, prefix, own in zip(
            llama.layers, self._prefix, self._own[:, :, :rows, :, : start + width], strict=True
        ):
            mixed = layer.query_key_value(llama.norm(hidden, layer.attention_gain))
            if real is not None:
                mixed = mixed.new_zeros(rows * width, mixed.shape[1]).index_copy_(0, real, mixed)
            mixed = mixed.view(rows, width, -1, llama.size)
            turning = mixed[:, :, : llama.heads + llama.groups]
            turned = torch.addcmul(turning * cos, turning.roll(llama.size // 2, -1), sin).transpose(1, 2)
            own[0, :, :, start:] = turned[:, llama.heads :]
            own[1, :, :, start:] = mixed[:, :, -llama.groups :].transpose(1, 2)
            queries = (turned[:, : llama.heads] * llama.size**-0.5).reshape(rows, llama.groups, -1, llama.size)
            attended = _attend(queries, prefix, own, mask).reshape(rows, llama.heads, width, -1)
            attended = attended.transpose(1, 2).reshape(rows * width, -1)
            hidden += layer.attention_out(attended if real is None else attended[real])
            gate, up = layer.gate_up(llama.norm(hidden, layer.mlp_gain)).chunk(2, dim=-1)
            hidden += layer.down(silu(gate).mul_(up))
        return hidden  # type: ignore[no-any-return]


def _attend(queries: Tensor, prefix: Tensor, own: Tensor, mask: Tensor) -> Tensor:
    """One softmax over the shared prefix and each row's own tokens. Queries are by row, group, query and dimension."""
    rows, groups, count, _ = queries.shape
    if (shared := prefix.shape[2]) >= _LONG_PREFIX:
        # Two softmaxes, weighed by their totals, are one.
        flash = partial(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu, scale=1.0)
        far, far_total = flash(queries.transpose(0, 1).flatten(1, 2)[None], *prefix[:, None])
        near, near_total = flash(queries, *own, attn_mask=mask)
        far, far_total = (each[0].unflatten(1, (rows, count)).transpose(0, 1) for each in (far, far_total))
        return torch.lerp(near, far, (far_total - near_total).sigmoid()[..., None])

    def with_prefix(left: Tensor, right: Tensor) -> Tensor:
        product = left.transpose(0, 1).flatten(1, 2) @ right
        return product.view(groups, rows, count, right.shape[-1]).transpose(0, 1)

    weights = torch.cat([with_prefix(queries, prefix[0].mT), queries @ own[0].mT + mask], dim=-1).softmax(dim=-1)
    return weights[..., shared:] @ own[1] + with_prefix(weights[..., :shared], prefix[1])
