"""Reads each token once: all rows share one tree of tokens, and a pass computes only the nodes that are new."""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from agents.adapters import Factors
from agents.local.attention import Attend, KeyValueStore, PassAttention
from agents.local.rows import Row
from agents.local.token_tree import TokenTree
from protocols.models import Array

__all__ = ["Decoder", "TreeReader"]

# A pass is sized to take about this long, so that progress shows and Ctrl-C is heard.
_SECONDS_PER_PASS = 2.0
# With fewer tokens a pass is slowed by loading the weights. With more it gains nothing.
_FEWEST_TOKENS_PER_PASS = 36
_MOST_TOKENS_PER_PASS = 480
# Bounds the memory of attention: the sum, over a pass's tokens, of how many tokens each sees.
_MOST_PAIRS_PER_PASS = 2**18
# A row is admitted if there is room for this much of its reply, since most replies end long before their cap.
_EXPECTED_REPLY = 256
# If every reply did run to its cap, the store could pass its usual size by this factor, and no more.
_WORST_CASE = 4
_FINAL = "final states"


class Decoder(Protocol):
    """A model's layers, from tokens to the input of its output layer."""

    windows: Sequence[int | None]
    """For each layer, how many tokens it sees, if not all."""

    def __call__(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor: ...

    def adapted(self, factors: Factors) -> "Decoder":
        """The same weights, not copied, under a LoRA adapter."""


@dataclass(frozen=True, eq=False)
class _Variant:
    """The model under one adapter. Its states are its own, so it has its own root in the tree."""

    decoder: Decoder
    root: int


@dataclass
class _RowPath:
    """Where a row is in the tree. The first `row.known` entries of `path` are its nodes."""

    variant: _Variant
    path: Array


class TreeReader:
    """A `Reader` for models whose layers mix tokens by attention alone."""

    def __init__(self, decoder: Decoder, device: str, room: int) -> None:
        """`room` is the bytes that the keys and values usually take."""
        self._device = device
        self._roots = itertools.count(-1, -1)
        self._variants = {"": _Variant(decoder, next(self._roots))}
        self._tokens_per_pass = _FEWEST_TOKENS_PER_PASS
        self.forget()
        self._compute(decoder, [0], [np.zeros(1, np.int32)])  # This shows how much memory a token takes.
        self._room = room // self._store.bytes_per_node

    def forget(self) -> None:
        self._tree = TokenTree()
        self._store = KeyValueStore()
        self._paths: dict[Row, _RowPath] = {}

    def adapt(self, name: str, factors: Factors) -> None:
        self._variants[name] = _Variant(self._variants[""].decoder.adapted(factors), next(self._roots))

    def drop_adapters(self) -> None:
        self._variants = {"": self._variants[""]}

    def continues_reply(self, row: Row) -> bool:
        return self._tree.holds_written(self._tree.follow(self._variants[row.adapter].root, row.tokens))

    def admit(self, row: Row) -> bool:
        """Take a row into the batch if there is room, and skip those of its tokens that the tree has."""
        variant = self._variants[row.adapter]
        if self._paths and not self._has_room(row, self._tree.follow(variant.root, row.tokens)):
            return False
        self._paths[row] = _RowPath(variant, np.empty(row.longest, np.int32))
        self._catch_up(row)
        return True

    def release(self, row: Row) -> None:
        self._tree.release(self._paths.pop(row).path[: row.known].tolist())

    def advance(self) -> None:
        """Make one pass, and size the next by how long this one took."""
        started = time.perf_counter()
        planned = self._plan_pass()
        for variant, (tokens, paths) in planned.items():
            self._compute(variant.decoder, tokens, paths)
        count = sum(len(tokens) for tokens, _ in planned.values())
        if count >= _FEWEST_TOKENS_PER_PASS:
            fitting = int(count * _SECONDS_PER_PASS / (time.perf_counter() - started))
            self._tokens_per_pass = min(max(fitting, _FEWEST_TOKENS_PER_PASS), _MOST_TOKENS_PER_PASS)

    def final_states(self, rows: Sequence[Row]) -> tuple[Tensor, list[int]]:
        last_nodes = [self._paths[row].path[row.known - 1] for row in rows]
        distinct, which = np.unique(last_nodes, return_inverse=True)
        return self._store.read(_FINAL)[0, distinct.tolist()], which.tolist()

    def _has_room(self, row: Row, known: Sequence[int]) -> bool:
        """Whether one more row fits in the store and in the next pass. `known` is its nodes that the tree has."""
        in_use = self._tree.held - self._tree.count_held(known)
        nodes_at_worst = in_use + row.longest
        nodes_expected = in_use + min(row.longest, len(row.tokens) + _EXPECTED_REPLY)
        tokens_to_read = 0
        for other in self._paths:
            nodes_at_worst += other.longest - other.known
            nodes_expected += min(other.longest, len(other.tokens) + _EXPECTED_REPLY) - other.known
            tokens_to_read += other.unread or 1
        if nodes_at_worst > _WORST_CASE * self._room:
            return False
        if nodes_expected <= self._room and tokens_to_read < self._tokens_per_pass:
            return True
        # A row that continues a reply is spared the usual limits: its states are here now, and may not be later.
        return self._tree.holds_written(known)

    def _catch_up(self, row: Row) -> None:
        """Move a row over its tokens that the tree already has."""
        row_path = self._paths[row]
        nodes = self._tree.follow(self._last_node(row), row.tokens[row.known :])
        self._tree.hold(nodes)
        row_path.path[row.known : row.known + len(nodes)] = nodes
        row.reused += max(0, min(len(nodes), row.prompt_length - row.known))
        row.known += len(nodes)

    def _last_node(self, row: Row) -> int:
        row_path = self._paths[row]
        return int(row_path.path[row.known - 1]) if row.known else row_path.variant.root

    def _plan_pass(self) -> dict[_Variant, tuple[list[int], list[Array]]]:
        """Add the nodes of this pass, the oldest row's first. Returns their tokens and the path to each."""
        planned: dict[_Variant, tuple[list[int], list[Array]]] = defaultdict(lambda: ([], []))
        tokens_left = self._tokens_per_pass
        pairs_left = _MOST_PAIRS_PER_PASS
        # What is idle may fill a third of the room, and gives way to what is in use down to an eighth.
        idle_to_keep = min(max(self._room - self._tree.held, self._room // 8), self._room // 3)
        for row, row_path in self._paths.items():
            self._catch_up(row)
            while row.unread and tokens_left > 0 and pairs_left > 0:
                token = row.tokens[row.known]
                written = row.known >= row.prompt_length
                row_path.path[row.known] = self._tree.add(self._last_node(row), token, written, idle_to_keep)
                row.known += 1
                tokens, paths = planned[row_path.variant]
                tokens.append(token)
                paths.append(row_path.path[: row.known])
                tokens_left -= 1
                pairs_left -= row.known
        return planned

    @torch.inference_mode()
    def _compute(self, decoder: Decoder, tokens: Sequence[int], paths: Sequence[Array]) -> None:
        """Run the model on new tokens, each at the end of its path, and store their states."""
        self._store.reserve(len(self._tree))
        attend = PassAttention(self._store, paths, decoder.windows, self._device)
        positions = torch.tensor([len(path) - 1 for path in paths], device=self._device)
        states = decoder(torch.tensor(tokens, device=self._device), positions, attend)
        self._store.write(_FINAL, attend.nodes, states[:, None])
