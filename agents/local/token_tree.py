"""Remembers which tokens a model has read, as a tree in which sequences share all that they begin with."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

__all__ = ["TokenTree"]


class TokenTree:
    """A trie of tokens, whose nodes are counted as rows use them, and recycled once they are idle.

    A node is a token at one place in a sequence, and its number is where the model's states for it are stored.
    A root is any negative number. A path is the nodes from a root's child on. A node that no path holds is idle: it
    can still be found, until its number is needed for a new one.
    """

    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self._edges: list[tuple[int, int]] = []
        self._holders: list[int] = []
        self._written: list[bool] = []
        # The longest idle come first, and a node always comes before its parent.
        self._idle: OrderedDict[int, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._edges)

    @property
    def held(self) -> int:
        """How many nodes are on a path that is in use."""
        return len(self._edges) - len(self._idle)

    def follow(self, node: int, tokens: Iterable[int]) -> list[int]:
        """The nodes of these tokens after `node`, as far as they are known."""
        path = []
        for token in tokens:
            child = self._children.get((node, token))
            if child is None:
                break
            path.append(child)
            node = child
        return path

    def count_held(self, path: Sequence[int]) -> int:
        """How many of these nodes are in use already."""
        return sum(self._holders[node] > 0 for node in path)

    def holds_written(self, path: Sequence[int]) -> bool:
        """Whether the model wrote any of these tokens itself."""
        return any(self._written[node] for node in path)

    def hold(self, nodes: Sequence[int]) -> None:
        """Keep these nodes until they are released."""
        for node in nodes:
            self._holders[node] += 1
            self._idle.pop(node, None)

    def release(self, path: Sequence[int]) -> None:
        """Let go of a whole path."""
        for node in reversed(path):
            self._holders[node] -= 1
            if not self._holders[node]:
                self._idle[node] = None

    def add(self, parent: int, token: int, written: bool, idle_to_keep: int) -> int:
        """Add a node and hold it. It takes the longest idle one's number if more than `idle_to_keep` are idle."""
        edge = (parent, token)
        if len(self._idle) > idle_to_keep:
            node, _ = self._idle.popitem(last=False)
            del self._children[self._edges[node]]
            self._edges[node] = edge
            self._holders[node] = 1
            self._written[node] = written
        else:
            node = len(self._edges)
            self._edges.append(edge)
            self._holders.append(1)
            self._written.append(written)
        self._children[edge] = node
        return node
