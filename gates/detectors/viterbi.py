"""Finds the likeliest labels in which every span begins, goes on and ends, as openai/privacy-filter is decoded."""

from collections.abc import Mapping, Sequence

import numpy as np

from protocols.models import Array

__all__ = ["Viterbi"]

# Each move that is allowed, from a tag to a tag, by the name of its bias. The empty tag is outside every span.
_MOVES = {
    "background_stay": ([""], [""]),
    "background_to_start": ([""], ["B", "S"]),
    "inside_to_continue": (["B", "I"], ["I"]),
    "inside_to_end": (["B", "I"], ["E"]),
    "end_to_background": (["E", "S"], [""]),
    "end_to_start": (["E", "S"], ["B", "S"]),
}


class Viterbi:
    """Label `n` has the tag `tags[n]` (B, I, E, S or none) and the class `classes[n]`."""

    def __init__(self, tags: Sequence[str], classes: Sequence[str], biases: Mapping[str, float]) -> None:
        self._moves = np.full((len(tags), len(tags)), -np.inf)
        same = np.equal.outer(np.array(classes), np.array(classes))
        for name, (sources, targets) in _MOVES.items():
            allowed = np.outer(np.isin(tags, sources), np.isin(tags, targets)) & (same | ("B" not in sources))
            self._moves[allowed] = biases.get(f"transition_bias_{name}", 0.0)
        self._first, self._last = (np.where(np.isin(tags, ["", "S", tag]), 0, -np.inf) for tag in "BE")

    def path(self, logs: Array) -> list[int]:
        """A label for each token, given log-probabilities by token and label."""
        best, sources = self._first + logs[0], []
        for row in logs[1:]:
            totals = best[:, None] + self._moves
            sources.append(totals.argmax(axis=0))
            best = totals.max(axis=0) + row
        path = [int((best + self._last).argmax())]
        for source in reversed(sources):
            path.append(int(source[path[-1]]))
        return path[::-1]
