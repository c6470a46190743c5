"""Packs prompts and replies into one sequence, in which all that they begin with in common is read once."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from protocols.models import Tokens

__all__ = ["Exchange", "Tree", "in_passes"]

Exchange: TypeAlias = tuple[Tokens, Tokens]
"""A prompt and a reply."""

# Attention costs the square of this, and past it outweighs what sharing saves.
_TOKENS_PER_PASS = 640


class Tree:
    """Exchanges merged into a tree of tokens, in which a start that several have in common is one branch.

    Each node is a token, which attends to its ancestors. The first prompt's nodes come first.
    """

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        # The number of each node, by its parent's number and its token. The root has the number -1.
        nodes: dict[tuple[int, int], int] = {}
        self.before: list[list[int]] = []
        """For each reply: the node that each of its tokens follows."""
        for prompt, reply in exchanges:
            path = [-1]
            for token in (*prompt, *reply[:-1]):
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
            self.before.append(path[len(prompt) :][: len(reply)])
        self.tokens = [token for _, token in nodes]
        self._visible = np.eye(len(nodes), dtype=bool)
        for node, (parent, _) in enumerate(nodes):
            if parent >= 0:
                self._visible[node] |= self._visible[parent]

    def all_before(self) -> list[int]:
        """Return the node that each token follows, for all the replies one after another."""
        return [node for nodes in self.before for node in nodes]

    def arguments(self, model: Any, first: int = 0) -> dict[str, torch.Tensor]:
        """Return the attention mask and the positions with which a model reads the nodes from `first` on."""
        visible = torch.tensor(self._visible[first:], device=model.device)
        mask = torch.zeros_like(visible, dtype=model.dtype).masked_fill(~visible, torch.finfo(model.dtype).min)
        return {"attention_mask": mask[None, None], "position_ids": visible.sum(dim=1)[None] - 1}


def in_passes(exchanges: Sequence[Exchange]) -> Iterator[Sequence[Exchange]]:
    """Cut a batch, in its order, into parts whose trees are of a good size."""
    nodes: dict[tuple[int, int], int] = {}
    first = 0
    for place, (prompt, reply) in enumerate(exchanges):
        if len(nodes) >= _TOKENS_PER_PASS:
            yield exchanges[first:place]
            nodes = {}
            first = place
        node = -1
        for token in (*prompt, *reply):
            node = nodes.setdefault((node, token), len(nodes))
    if exchanges:
        yield exchanges[first:]
