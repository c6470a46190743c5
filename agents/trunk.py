"""Runs a frozen transformers model forward, one token at a time, over a batch that shares a cached prefix."""

import copy
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache
from transformers.cache_utils import DynamicLayer

from protocols.models import Array

__all__ = ["Head", "Rows", "Trunk", "pick_device"]

_CACHED_PREFIXES = 8
_SPARE_POSITIONS = 20


def pick_device() -> str:
    """CUDA if there is one, else MPS, else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class Head(torch.nn.Module):
    """An output layer that computes the logits of some tokens only."""

    def __init__(self, full: torch.nn.Linear, tokens: Array) -> None:
        super().__init__()
        everything = len(tokens) == tokens[-1] + 1
        chosen = slice(len(tokens)) if everything else torch.as_tensor(tokens, device=full.weight.device)
        self.weight = full.weight.data[chosen]
        self.bias = None if full.bias is None else full.bias.data[chosen]

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(hidden, self.weight, self.bias)


class Trunk:
    """The model's weights, and the key-value caches of the prefixes that it saw last."""

    def __init__(self, folder: Path, device: str) -> None:
        self.device = device
        self.model: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32 if device == "cpu" else "auto", use_safetensors=True
        )
        self.model.requires_grad_(False).eval().to(device)
        self.output: torch.nn.Linear = self.model.get_output_embeddings()
        if device == "cpu" and torch.backends.mkldnn.is_available():
            _pack_linear_layers(self.model.base_model)
        self._prefix = lru_cache(_CACHED_PREFIXES)(self._read_prefix)

    def start(self, prompts: Sequence[Sequence[int]], head: Head) -> "Rows":
        """Read the prompts, and their common prefix only once."""
        shared = list(os.path.commonprefix([list(prompt) for prompt in prompts]))  # type: ignore[type-var]
        if any(len(prompt) > len(shared) for prompt in prompts):
            # Every row needs a token of its own, to take its logits from.
            shared = shared[: min(map(len, prompts)) - 1]
        if not shared:
            rows = Rows(self, head, len(prompts))
        else:
            rows = self._prefix(tuple(shared), head).copy()
            rows.select([0] * len(prompts))
        if len(prompts[0]) > len(shared):
            rows.feed([prompt[len(shared) :] for prompt in prompts])
        return rows

    def _read_prefix(self, tokens: tuple[int, ...], head: Head) -> "Rows":
        rows = Rows(self, head, 1)
        rows.feed([tokens])
        return rows


class Rows:
    """A batch of sequences under way. `logits` holds each one's logits for the next token."""

    logits: Array

    def __init__(self, trunk: Trunk, head: Head, count: int) -> None:
        self._trunk, self._head = trunk, head
        self._cache = DynamicCache(config=trunk.model.config)
        self._cache.layers = [_RoomyLayer() if type(layer) is DynamicLayer else layer for layer in self._cache.layers]
        self._real = torch.ones((count, 0), dtype=torch.long, device=trunk.device)

    def copy(self) -> "Rows":
        """Return rows that can go on without changing these."""
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        return other

    @torch.no_grad()
    def feed(self, tokens: Sequence[Sequence[int]]) -> None:
        """Append at least one token to every row, padding the shorter additions on their left."""
        width, device = max(map(len, tokens)), self._trunk.device
        padded = torch.tensor([[-1] * (width - len(row)) + list(row) for row in tokens], device=device)
        self._real = torch.cat([self._real, (padded >= 0).long()], dim=1)
        self._trunk.model.set_output_embeddings(self._head)
        output = self._trunk.model(
            input_ids=padded.clamp(min=0),
            attention_mask=self._real,
            position_ids=(self._real.cumsum(1) - 1).clamp(min=0)[:, -width:],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self.logits = output.logits[:, -1].float().cpu().numpy()

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. Rows that stay in their place cost nothing."""
        index = torch.tensor(rows, device=self._trunk.device)
        self._cache.reorder_cache(index)  # type: ignore[arg-type]
        self._real, self.logits = self._real[index], self.logits[list(rows)]


class _RoomyLayer(DynamicLayer):
    """One layer's cache, with room to grow. Copying the cache at every step would cost a quarter of the time."""

    _store: torch.Tensor | None = None

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if key_states.shape != value_states.shape:
            return super().update(key_states, value_states, *args, **kwargs)
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        start = self.get_seq_length()
        end = start + key_states.shape[2]
        if self._store is None or end > self._store.shape[3]:
            rows, heads, _, size = key_states.shape
            grown = key_states.new_empty((2, rows, heads, end + max(_SPARE_POSITIONS, end // 4), size))
            if self._store is not None:
                grown[..., :start, :] = self._store[..., :start, :]
            self._store = grown
        self._store[0, :, :, start:end] = key_states
        self._store[1, :, :, start:end] = value_states
        self.keys, self.values = self._store[..., :end, :]
        return self.keys, self.values

    def reorder_cache(self, beam_idx: torch.LongTensor) -> None:
        if self._store is None:
            return super().reorder_cache(beam_idx)
        length, count = self.get_seq_length(), len(beam_idx)
        if count > self._store.shape[1]:
            self._store = self._store.index_select(1, beam_idx)
        else:
            moved = torch.nonzero(beam_idx != torch.arange(count, device=beam_idx.device))[:, 0]
            self._store[:, moved] = self._store[:, beam_idx[moved]]
            self._store = self._store[:, :count]
        self.keys, self.values = self._store[..., :length, :]
        return None


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, instead of at every call. Still float32."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, 32)
        self._bias = None if layer.bias is None else layer.bias.data

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
        return outputs


def _pack_linear_layers(module: torch.nn.Module) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = module.get_submodule(name)
        if type(child) is torch.nn.Linear:
            setattr(module, name, _PackedLinear(child))
        else:
            _pack_linear_layers(child)
