"""Reads rows in padded batches with a model's own cache, for models whose states are not keys and values alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from agents.adapters import Factors
from agents.local.own_layers import OwnLayers
from agents.local.rows import Row

__all__ = ["PaddedReader"]

# Bounds a batch's memory: its rows times the tokens in its longest prompt.
_PROMPT_TOKENS_PER_BATCH = 6144
_PADDING = -1


class PaddedReader:
    """A `Reader` whose rows start together. Each leaves when it ends, and others wait until all have."""

    def __init__(self, layers: OwnLayers, batches: bool) -> None:
        """Without `batches`, each row is read alone."""
        self._variants = {"": layers}
        self._batches = batches
        self.forget()

    def forget(self) -> None:
        self._rows: list[Row] = []
        # The rows of the last pass, in the order that the cache has them.
        self._cached: list[Row] = []
        self._cache: Any = None
        self._is_real = self._states = torch.empty(0)

    def adapt(self, name: str, factors: Factors) -> None:
        self._variants[name] = OwnLayers(self._variants[""].model, factors)

    def drop_adapters(self) -> None:
        self._variants = {"": self._variants[""]}

    def continues_reply(self, row: Row) -> bool:
        return False

    def admit(self, row: Row) -> bool:
        """Take a row into a batch that has not started yet, if it fits and has the same adapter."""
        if self._rows:
            longest = max(other.prompt_length for other in (row, *self._rows))
            fits = longest * (len(self._rows) + 1) <= _PROMPT_TOKENS_PER_BATCH
            if self._cached or not self._batches or not fits or row.adapter != self._rows[0].adapter:
                return False
        self._layers = self._variants[row.adapter]
        self._rows.append(row)
        return True

    def release(self, row: Row) -> None:
        self._rows.remove(row)
        if not self._rows:
            self.forget()

    @torch.inference_mode()
    def advance(self) -> None:
        """Read all unread tokens, padded on the left, after dropping from the cache the rows that have left."""
        model = self._layers.model
        if not self._cached:
            self._cache = DynamicCache(config=model.config)
            self._is_real = torch.ones((len(self._rows), 0), dtype=torch.long, device=model.device)
        elif len(self._cached) > len(self._rows):
            staying = self._is_real.new_tensor([self._cached.index(row) for row in self._rows])
            self._cache.reorder_cache(staying)
            self._is_real = self._is_real[staying]
        self._cached = [*self._rows]
        width = max(row.unread for row in self._rows)
        unread = [[_PADDING] * (width - row.unread) + row.tokens[row.known :] for row in self._rows]
        padded = self._is_real.new_tensor(unread)
        self._is_real = torch.cat([self._is_real, (padded != _PADDING).long()], dim=1)
        states = self._layers.states(
            input_ids=padded.clamp(min=0),
            attention_mask=self._is_real,
            position_ids=(self._is_real.cumsum(1) - 1).clamp(min=0)[:, -width:],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._states = states[:, -1]
        for row in self._rows:
            row.known = len(row.tokens)

    def final_states(self, rows: Sequence[Row]) -> tuple[Tensor, list[int]]:
        return self._states, [self._cached.index(row) for row in rows]
