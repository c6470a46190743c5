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
    """Decodes tokens into well-formed spans. Label `n` has the tag `tags[n]` (B, I, E, S or none) and `classes[n]`."""

    def __init__(self, tags: Sequence[str], classes: Sequence[str], biases: Mapping[str, float]) -> None:
        # The score of a move from one label to another, which is minus infinity if it is not allowed.
        self._moves = np.full((len(tags), len(tags)), -np.inf)
        same_class = np.equal.outer(np.array(classes), np.array(classes))
        for name, (sources, targets) in _MOVES.items():
            allowed = np.outer(np.isin(tags, sources), np.isin(tags, targets))
            is_within_span = "B" in sources
            if is_within_span:
                allowed &= same_class
            self._moves[allowed] = biases.get(f"transition_bias_{name}", 0.0)
        self._start_scores = np.where(np.isin(tags, ["", "S", "B"]), 0, -np.inf)
        self._end_scores = np.where(np.isin(tags, ["", "S", "E"]), 0, -np.inf)

    def path(self, logs: Array) -> list[int]:
        """The likeliest label for each token, given log-probabilities by token and label."""
        best_scores = self._start_scores + logs[0]
        back_pointers = []
        for token_logs in logs[1:]:
            totals = best_scores[:, None] + self._moves
            back_pointers.append(totals.argmax(axis=0))
            best_scores = totals.max(axis=0) + token_logs
        path = [int((best_scores + self._end_scores).argmax())]
        for previous_labels in reversed(back_pointers):
            path.append(int(previous_labels[path[-1]]))
        return path[::-1]
