"""Runs a frozen transformers model forward, one token at a time, over a batch that shares cached keys and values."""

import copy
import itertools
import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from agents.adapters import Factors
from agents.local.llama import Llama, LlamaRows, linear_map
from agents.local.loading import load_model
from protocols.models import Array, Tokens

__all__ = ["CachedForward", "Head", "Rows"]

_MOST_BYTES = 256 * 2**20
# White space at the end of a reply is gone when it is quoted, and its last word may be tokenised in another way.
_TOKENS_THAT_MAY_DIFFER = 2
_CACHED_PREFIXES = 8


class KvCache:
    """Keeps the keys and values of finished replies, each for one prompt that goes on from it.

    Positions are the fourth dimension of a tensor, which may lack a sequence's first tokens.
    """

    def __init__(self) -> None:
        self._kept: OrderedDict[Tokens, Tensor] = OrderedDict()

    def keep(self, tokens: Tokens, states: Tensor) -> None:
        """Hold the states of the last of these tokens, and drop the oldest that there is no room for."""
        self._kept[tokens] = states
        while sum(each.nbytes for each in self._kept.values()) > _MOST_BYTES:
            self._kept.popitem(last=False)

    def take(self, prompt: Sequence[int], first: int) -> Tensor | None:
        """The states of a prompt's tokens from `first` on, as far as they are known. Its last token is never known."""
        for tokens, states in self._kept.items():
            start, end = len(tokens) - states.shape[3], len(tokens) - _TOKENS_THAT_MAY_DIFFER
            if start <= first < end < len(prompt) and tokens[:end] == prompt[:end]:
                return self._kept.pop(tokens)[..., first - start : end - start, :]
        return None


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


class CachedForward:
    """The model's weights, and the key-value caches of the prefixes that it saw last."""

    def __init__(self, folder: Path, device: str, adapters: Sequence[Path] = ()) -> None:
        model = load_model(folder, device, adapters)
        self.output: torch.nn.Linear = model.get_output_embeddings()
        self.stops = model.generation_config.eos_token_id
        self._model: Llama | _Transformers = Llama(model) if Llama.covers(model) else _Transformers(model, {})
        self._prefix = lru_cache(_CACHED_PREFIXES)(partial(_read_prefix, self._model))
        self._kv_cache = KvCache()
        self.batches = self._shares_prefix = True
        """`batches` is false for a model whose rows would depend on each other, and must have a pass each."""
        if isinstance(self._model, _Transformers):
            head, config = Head(self.output, np.arange(min(64, len(self.output.weight)))), model.config
            # Such positions are scaled by the longest row of the batch.
            rescales = bool(
                re.search("dynamic|longrope", str(getattr(config.get_text_config(), "rope_parameters", "")))
            )
            self.batches = not rescales and _ignores_padding(self._model, head, prefix=())
            self._shares_prefix = (
                self.batches and _attends_to_all(config) and _ignores_padding(self._model, head, (7, 8))
            )

    def adapted(self, factors: Factors) -> "CachedForward":
        """The same weights, not copied, under a LoRA adapter."""
        other = copy.copy(self)
        other._model = self._model.adapted(factors)
        other._prefix = lru_cache(_CACHED_PREFIXES)(partial(_read_prefix, other._model))
        other._kv_cache = KvCache()
        return other

    def start(self, prompts: Sequence[Sequence[int]], head: Head) -> Rows:
        """Read the prompts. Their common prefix is read only once, and so is a prompt that is repeated."""
        shared = _common_prefix(prompts)
        if any(len(prompt) > len(shared) for prompt in prompts):
            # Every row needs a token of its own, to take its logits from.
            shared = shared[: min(map(len, prompts)) - 1] if self._shares_prefix else ()
        rows = self._prefix(shared, head).branch(len(prompts)) if shared else self._model.rows(head, len(prompts))
        if len(prompts[0]) > len(shared):
            distinct = [*dict.fromkeys(map(tuple, prompts))]
            rows.select(range(len(distinct)))
            known = [self._kv_cache.take(prompt, len(shared)) for prompt in distinct]
            if isinstance(rows, LlamaRows) and any(each is not None for each in known):
                rows.resume(known)
            read = (len(shared) + (0 if each is None else each.shape[3]) for each in known)
            rows.feed([prompt[first:] for prompt, first in zip(distinct, read, strict=True)])
            rows.select([distinct.index(tuple(prompt)) for prompt in prompts])
        return rows

    def keep(self, rows: Rows, row: int, tokens: Tokens) -> None:
        """Spare a later prompt that goes on from a row's `tokens` the reading of them."""
        if isinstance(rows, LlamaRows):
            self._kv_cache.keep(tokens, rows.own(row))

    def forget(self) -> None:
        """Drop what `keep` has kept, since a reply that went on from it would be rounded in another way."""
        self._kv_cache = KvCache()

    def held_once(self, prompts: Sequence[Sequence[int]]) -> int:
        """How many of these prompts' tokens take no memory for each row."""
        return len(_common_prefix(prompts)) if isinstance(self._model, Llama) else 0


def _attends_to_all(config: Any) -> bool:
    """Padding after a shared prefix would take places in a window, and pass through a recurrent layer's state."""
    layers = DynamicCache(config=config).layers
    return all(type(each) is DynamicLayer for each in layers) and not getattr(config, "window_size", None)


def _ignores_padding(model: "_Transformers", head: Head, prefix: Tokens) -> bool:
    """Whether a short row beside a long one gets the logits that it gets alone."""
    alone = _read_prefix(model, (*prefix, 9, 10), head)
    rows = _read_prefix(model, prefix, head).branch(2) if prefix else model.rows(head, 2)
    rows.feed([(9, 10), tuple(range(11, 20))])
    share = 1e-3 if model.model.dtype == torch.float32 else 0.2
    return bool(np.abs(rows.logits[0] - alone.logits[0]).max() <= share * alone.logits[0].std())


def _read_prefix(model: "Llama | _Transformers", tokens: tuple[int, ...], head: Head) -> Rows:
    rows = model.rows(head, 1)
    rows.feed([tokens])
    return rows


def _common_prefix(prompts: Sequence[Sequence[int]]) -> tuple[int, ...]:
    agreed = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False))
    return tuple(column[0] for column in agreed)


class _Transformers:
    """A model that runs its own forward pass, under an adapter that may be empty."""

    def __init__(self, model: Any, factors: Factors) -> None:
        self.model = model
        self._factors = {
            model.get_submodule(name): [torch.tensor(each, device=model.device, dtype=model.dtype) for each in pair]
            for name, pair in factors.items()
        }

    def adapted(self, factors: Factors) -> "_Transformers":
        return _Transformers(self.model, factors)

    def rows(self, head: Head, count: int) -> Rows:
        return _TransformersRows(self, head, count)

    @contextmanager
    def adapting(self) -> Iterator[None]:
        """Other adapters share the model, so this one is on it for one pass only."""
        with ExitStack() as hooks:
            for layer in self._factors:
                hooks.enter_context(layer.register_forward_hook(self._add))
            yield

    def _add(self, layer: torch.nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        down, up = self._factors[layer]
        return output + inputs[0] @ down.T @ up.T


class _TransformersRows:
    """Rows of any architecture on any device, through the model's own forward pass."""

    def __init__(self, source: _Transformers, head: Head, count: int) -> None:
        model = source.model
        self._model, self._adapting, self._head = model, source.adapting, head
        self._cache = DynamicCache(config=model.config)
        self._real = torch.ones((count, 0), dtype=torch.long, device=model.device)
        self.logits: Array = np.empty((count, 0), np.float32)

    @torch.no_grad()
    def feed(self, tokens: Sequence[Sequence[int]]) -> None:
        width = max(map(len, tokens))
        padded = self._real.new_tensor([[-1] * (width - len(row)) + list(row) for row in tokens])
        self._real = torch.cat([self._real, (padded >= 0).long()], dim=1)
        self._model.set_output_embeddings(self._head)
        with self._adapting():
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
