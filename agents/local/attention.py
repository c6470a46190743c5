"""Attention over one store of keys and values, in which each token of a pass sees its own path through the store."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from protocols.models import Array

__all__ = ["Attend", "KeyValueStore", "PassAttention"]

Attend: TypeAlias = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""Takes a layer's number, and its scaled queries, keys and values, each by token, head and dimension."""

# The scores of one query are padded to whole blocks, so that they are summed in the same order in every pass.
_BLOCK = 16
# exp is many times as slow where its result is too small for a normal float. Such weights change no sum.
_LEAST_EXPONENT = -60.0
# A store that is full grows by this factor, so that it is seldom copied.
_GROWTH = 1.25
_FIRST_CAPACITY = 256


class KeyValueStore:
    """Holds the keys and values of every node of a `TokenTree`, in named tensors by head, node and dimension."""

    def __init__(self) -> None:
        self._tensors: dict[object, Tensor] = {}
        self.capacity = _FIRST_CAPACITY

    @property
    def bytes_per_node(self) -> int:
        return sum(tensor[:, 0].nbytes for tensor in self._tensors.values())

    def reserve(self, nodes: int) -> None:
        """Make room for this many nodes. One tensor is copied at a time, so that growing takes little memory."""
        if nodes <= self.capacity:
            return
        self.capacity = int(nodes * _GROWTH)
        for name, old in self._tensors.items():
            grown = old.new_empty(old.shape[0], self.capacity, old.shape[2])
            grown[:, : old.shape[1]] = old
            self._tensors[name] = grown

    def write(self, name: object, nodes: Tensor, states: Tensor) -> Tensor:
        """Store states that are by token, head and dimension, and return all that is stored under this name."""
        if name not in self._tensors:
            self._tensors[name] = states.new_empty(states.shape[1], self.capacity, states.shape[2])
        return self._tensors[name].index_copy_(1, nodes, states.transpose(0, 1))

    def read(self, name: object) -> Tensor:
        return self._tensors[name]


class PassAttention:
    """The `Attend` of one forward pass: it stores the new tokens' keys and values, and attends over the store.

    There is a path for each token of the pass. It lists the nodes that the token sees, and ends in the token's own.
    """

    def __init__(
        self, store: KeyValueStore, paths: Sequence[Array], windows: Sequence[int | None], device: str
    ) -> None:
        """`windows` says for each layer how many tokens it sees, if not all."""
        self._store = store
        self._paths = paths
        self._windows = windows
        self._kind = _SparseAttention if device == "cpu" else _MaskedAttention
        self._layouts: dict[object, _SparseAttention | _MaskedAttention] = {}
        self.nodes = torch.tensor([int(path[-1]) for path in paths], device=device)

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        tokens, heads, size = queries.shape
        groups = keys.shape[1]
        all_keys = self._store.write((layer, "keys"), self.nodes, keys)
        all_values = self._store.write((layer, "values"), self.nodes, values)
        window = self._windows[layer]
        layout = (window, heads, groups)
        if layout not in self._layouts:
            seen = [path[-window:] for path in self._paths] if window else self._paths
            self._layouts[layout] = self._kind(seen, heads // groups, all_keys)
        # The heads of a group have the same keys, so they are neighbours.
        by_group = queries.reshape(tokens, groups, -1, size).transpose(0, 1).reshape(groups, -1, size)
        attended = self._layouts[layout](by_group, all_keys, all_values)
        return attended.view(groups, tokens, heads // groups, -1).transpose(0, 1).reshape(tokens, heads, -1)


class _SparseAttention:
    """Attention for a CPU, as a sparse product that has one entry for each query and each node that it sees.

    It copies no key or value, and a query's result depends on its own path alone, to the last bit.
    """

    def __init__(self, paths: Sequence[Array], heads_per_group: int, keys: Tensor) -> None:
        """Lay out the sparse matrix of scores: a row for each query, padded to whole blocks."""
        groups, capacity, _ = keys.shape
        lengths = np.repeat([len(path) for path in paths], heads_per_group)
        blocks = (lengths + _BLOCK - 1) // _BLOCK
        starts = _BLOCK * (np.cumsum(blocks) - blocks)
        nodes = np.empty(_BLOCK * blocks.sum(), np.int32)
        is_real = np.zeros(len(nodes), np.float32)
        for path, start, width in zip(
            paths, starts[::heads_per_group], _BLOCK * blocks[::heads_per_group], strict=True
        ):
            span = slice(start, start + heads_per_group * width)
            of_token = nodes[span].reshape(-1, width)
            of_token[:, : len(path)] = path
            of_token[:, len(path) :] = path[-1]  # Padding repeats a real score, and so never raises the greatest.
            is_real[span].reshape(-1, width)[:, : len(path)] = 1
        all_blocks = torch.from_numpy(np.tile(blocks, groups))
        first_of_group = capacity * np.arange(groups, dtype=np.int32)[:, None]
        self._columns = torch.from_numpy(first_of_group + nodes).flatten()
        self._offsets = _BLOCK * torch.cat([torch.zeros(1), all_blocks.double()]).cumsum(0).int()
        self._query_of_block = torch.repeat_interleave(all_blocks)
        self._is_real = torch.from_numpy(is_real)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls this layout a beta.
            shape = (len(all_blocks), groups * capacity)
            zeros = torch.zeros(len(self._columns))
            self._pairs = torch.sparse_csr_tensor(self._offsets, self._columns, zeros, shape, check_invariants=False)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Score each query against its keys, take the softmax block by block, and sum the values by its weights."""
        queries = queries.flatten(0, 1)
        scores = torch.sparse.sampled_addmm(self._pairs, queries, keys.flatten(0, 1).T, beta=0).values()
        blocks = scores.view(-1, _BLOCK)
        greatest = torch.full((len(queries),), -torch.inf)
        greatest.scatter_reduce_(0, self._query_of_block, blocks.amax(dim=1), "amax")
        blocks -= greatest.index_select(0, self._query_of_block)[:, None]
        weights = scores.clamp_(min=_LEAST_EXPONENT).exp_()
        weights.view(len(keys), -1).mul_(self._is_real)
        totals = torch.zeros(len(queries)).index_add_(0, self._query_of_block, blocks.sum(dim=1))
        sums = embedding_bag(
            self._columns,
            values.flatten(0, 1),
            self._offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        return sums.div_(totals[:, None])


class _MaskedAttention:
    """Attention for a GPU. Every query is scored against all that any query sees, under a mask."""

    def __init__(self, paths: Sequence[Array], heads_per_group: int, keys: Tensor) -> None:
        visible = np.zeros((len(paths), keys.shape[1]), dtype=bool)
        for row, path in zip(visible, paths, strict=True):
            row[path] = True
        nodes = np.flatnonzero(visible.any(axis=0))
        self._nodes = torch.tensor(nodes, device=keys.device)
        self._mask = torch.tensor(visible[:, nodes], device=keys.device).repeat_interleave(heads_per_group, dim=0)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        seen_keys = keys[None, :, self._nodes]
        seen_values = values[None, :, self._nodes]
        attended = scaled_dot_product_attention(queries[None], seen_keys, seen_values, self._mask, scale=1.0)
        return attended[0].contiguous()
