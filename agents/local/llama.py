"""A lean forward pass on the CPU for the families that are shaped like Llama.

It joins projections that have one input, and uses only operations that round alike wherever a token stands in a pass.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from agents.adapters import Factors
from agents.local.attention import Attend
from agents.local.linear import Linear
from protocols.models import Array

__all__ = ["Llama"]

_Map: TypeAlias = Callable[[Tensor], Tensor]

_FAMILIES = ("llama", "smollm3", "qwen2", "qwen3", "mistral")
# The layers of transformers that each of ours joins.
_JOINED = {
    "query_key_value": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attention_out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


@dataclass(frozen=True)
class _Layer:
    """The packed weights of one transformer layer. A gain is the weight of an RMS norm."""

    query_key_value: _Map
    attention_out: _Map
    gate_up: _Map
    down: _Map
    attention_gain: Tensor
    mlp_gain: Tensor
    head_gains: Tensor | None
    """Qwen3 normalises each head of the queries and of the keys."""
    rotates: bool
    """Some of SmolLM3's layers have no positions."""


class Llama:
    """A `Decoder` with the weights of a transformers model."""

    def __init__(self, model: Any, windows: Sequence[int | None], after_each_layer: Callable[[], None]) -> None:
        """`after_each_layer` is called when a layer's weights have been read, and will not be again."""
        config = model.config
        body = model.model
        self.windows = windows
        self._heads = config.num_attention_heads
        self._groups = config.num_key_value_heads
        self._head_size = body.layers[0].self_attn.head_dim
        self._epsilon = config.rms_norm_eps
        self._embeddings = body.embed_tokens.weight
        self._rotary = body.rotary_emb
        self._final_gain = body.norm.weight.float()
        self._layers = []
        for layer in body.layers:
            self._layers.append(self._pack(layer))
            after_each_layer()

    @staticmethod
    def covers(model: Any) -> bool:
        """Whether this pass computes the same function as the model's own."""
        config = model.config
        return bool(config.model_type in _FAMILIES and config.hidden_act == "silu" and model.device.type == "cpu")

    def adapted(self, factors: Factors) -> "Llama":
        """Return a copy that shares these weights, and adds a LoRA adapter to them.

        Of the projections that are joined into one, the adapter must have all or none.
        """
        variant = copy.copy(self)
        variant._layers = []
        for number, layer in enumerate(self._layers):
            maps: dict[str, Any] = {}
            for name, parts in _JOINED.items():
                paths = [f"model.layers.{number}.{part}" for part in parts]
                if factors.keys() & paths:
                    maps[name] = _with_factors(getattr(layer, name), [factors[path] for path in paths])
            variant._layers.append(replace(layer, **maps))
        return variant

    def __call__(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """Run all the layers, and return each token's final state."""
        hidden = self._embeddings[tokens].float()
        half = self._head_size // 2
        cos, sin = self._rotary(hidden, positions[None])
        cos = cos[0, :, None]
        sin = sin[0, :, None]
        # With this sign, rolling a head by half its size takes the place of transformers' `rotate_half`.
        sin[..., :half] *= -1
        for number, layer in enumerate(self._layers):
            mixed = layer.query_key_value(self._norm(hidden, layer.attention_gain))
            mixed = mixed.view(len(tokens), -1, self._head_size)
            queries_and_keys, values = mixed.split([self._heads + self._groups, self._groups], dim=1)
            if layer.head_gains is not None:
                queries_and_keys = rms_norm(queries_and_keys, [self._head_size], eps=self._epsilon) * layer.head_gains
            if layer.rotates:
                queries_and_keys = queries_and_keys.roll(half, -1).mul_(sin).add_(queries_and_keys * cos)
            queries, keys = queries_and_keys.split([self._heads, self._groups], dim=1)
            attended = attend(number, queries * self._head_size**-0.5, keys, values)
            hidden += layer.attention_out(attended.flatten(1))
            gate, up = layer.gate_up(self._norm(hidden, layer.mlp_gain)).chunk(2, dim=-1)
            # silu(gate) = gate / (1 + exp(-gate)).
            # torch's own silu rounds the last few numbers of each thread's share in another way.
            denominator = gate.neg().exp_().add_(1)
            hidden += layer.down(torch.div(gate, denominator, out=denominator).mul_(up))
        return self._norm(hidden, self._final_gain)

    def _norm(self, hidden: Tensor, gain: Tensor) -> Tensor:
        return rms_norm(hidden, gain.shape, gain, self._epsilon)

    def _pack(self, layer: Any) -> _Layer:
        """Copy one of transformers' layers into a `_Layer`."""
        attention = layer.self_attn
        head_gains = None
        if hasattr(attention, "q_norm"):
            gains = [attention.q_norm.weight] * self._heads + [attention.k_norm.weight] * self._groups
            head_gains = torch.stack(gains).float()
        return _Layer(
            **{name: _join([layer.get_submodule(part) for part in parts]) for name, parts in _JOINED.items()},
            attention_gain=layer.input_layernorm.weight.float(),
            mlp_gain=layer.post_attention_layernorm.weight.float(),
            head_gains=head_gains,
            rotates=bool(getattr(attention, "use_rope", True)),
        )


def _join(projections: Sequence[Any]) -> Linear:
    """Stack projections that have one input into one layer."""
    weight = torch.cat([projection.weight for projection in projections])
    if projections[0].bias is None:
        return Linear(weight)
    return Linear(weight, torch.cat([projection.bias for projection in projections]))


def _with_factors(frozen: _Map, factors: Sequence[tuple[Array, Array]]) -> _Map:
    """Add LoRA factors to a joined layer. There is a pair for each of the projections that it joins."""
    down = Linear(torch.cat([torch.tensor(down) for down, _ in factors]))
    up = Linear(torch.block_diag(*(torch.tensor(up) for _, up in factors)))
    return lambda inputs: frozen(inputs).add_(up(down(inputs)))
