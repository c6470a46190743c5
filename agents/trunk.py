"""Runs a frozen transformers model forward, one token at a time, over a batch that shares a cached prefix."""

import copy
import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from transformers import AutoModelForCausalLM, DynamicCache

from agents.llama import Llama, LlamaRows, linear_map
from protocols.models import Array

__all__ = ["Head", "Rows", "Trunk", "pick_device"]

_CACHED_PREFIXES = 8


def pick_device() -> str:
    """CUDA if there is one, else MPS, else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class Rows(Protocol):
    """A batch of sequences under way. `logits` holds each one's logits for the next token."""

    logits: Array

    def feed(self, tokens: Sequence[Sequence[int]]) -> None:
        """Append at least one token to every row."""

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. A row may repeat, up to as many rows as there were at first."""

    def branch(self, count: int) -> Self:
        """Return `count` rows that each continue this single one, which stays as it is."""


class Head(torch.nn.Module):
    """An output layer that computes the logits of some tokens only."""

    def __init__(self, full: torch.nn.Linear, tokens: Array) -> None:
        super().__init__()
        chosen = torch.as_tensor(tokens, device=full.weight.device)
        self._apply_weights = linear_map(full.weight[chosen], None if full.bias is None else full.bias[chosen])

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self._apply_weights(hidden)


class Trunk:
    """The model's weights, and the key-value caches of the prefixes that it saw last."""

    def __init__(self, folder: Path, device: str) -> None:
        model: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32 if device == "cpu" else "auto", use_safetensors=True
        )
        model.requires_grad_(False).eval().to(device)
        self.output: torch.nn.Linear = model.get_output_embeddings()
        self.stops = model.generation_config.eos_token_id
        self._empty, self._shares_prefix = _row_maker(model), Llama.covers(model)
        self._prefix = lru_cache(_CACHED_PREFIXES)(self._read_prefix)

    def start(self, prompts: Sequence[Sequence[int]], head: Head) -> Rows:
        """Read the prompts, and their common prefix only once."""
        shared = _common_prefix(prompts)
        if any(len(prompt) > len(shared) for prompt in prompts):
            # Every row needs a token of its own, to take its logits from.
            shared = shared[: min(map(len, prompts)) - 1]
        rows = self._prefix(shared, head).branch(len(prompts)) if shared else self._empty(head, len(prompts))
        if len(prompts[0]) > len(shared):
            rows.feed([prompt[len(shared) :] for prompt in prompts])
        return rows

    def held_once(self, prompts: Sequence[Sequence[int]]) -> int:
        """How many of these prompts' tokens take no memory for each row."""
        return len(_common_prefix(prompts)) if self._shares_prefix else 0

    def _read_prefix(self, tokens: tuple[int, ...], head: Head) -> Rows:
        rows = self._empty(head, 1)
        rows.feed([tokens])
        return rows


def _common_prefix(prompts: Sequence[Sequence[int]]) -> tuple[int, ...]:
    agreed = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False))
    return tuple(column[0] for column in agreed)


def _row_maker(model: Any) -> Callable[[Head, int], Rows]:
    if Llama.covers(model):
        llama = Llama(model)
        return lambda head, count: LlamaRows(llama, head, count)
    return lambda head, count: _TransformersRows(model, head, count)


class _TransformersRows:
    """Rows of any architecture on any device, through the model's own forward pass."""

    logits: Array

    def __init__(self, model: Any, head: Head, count: int) -> None:
        self._model, self._head = model, head
        self._cache = DynamicCache(config=model.config)
        self._real = torch.ones((count, 0), dtype=torch.long, device=model.device)

    @torch.no_grad()
    def feed(self, tokens: Sequence[Sequence[int]]) -> None:
        width = max(map(len, tokens))
        padded = self._real.new_tensor([[-1] * (width - len(row)) + list(row) for row in tokens])
        self._real = torch.cat([self._real, (padded >= 0).long()], dim=1)
        self._model.set_output_embeddings(self._head)
        output = self._model(
            input_ids=padded.clamp(min=0),
            attention_mask=self._real,
            position_ids=(self._real.cumsum(1) - 1).clamp(min=0)[:, -width:],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self.logits = output.logits[:, -1].float().cpu().numpy()

    def select(self, rows: Sequence[int]) -> None:
        index: Any = self._real.new_tensor(rows)
        self._cache.reorder_cache(index)
        self._real, self.logits = self._real[index], self.logits[list(rows)]

    def branch(self, count: int) -> Self:
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        other.select([0] * count)
        return other
