"""Describes a text by the sum of its tokens' rows in a word space."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from agents.word_space import WordSpace
from protocols.models import Array

__all__ = ["Features"]


class Features:
    """Works from the delivered text alone, so it sees what noise or a rewrite has left."""

    def __init__(self, space: WordSpace) -> None:
        self._tokenizer = Tokenizer.from_str(space.tokenizer)
        # The column of ones sums to the length.
        self._rows = np.hstack([space.basis, np.ones((len(space.basis), 1), dtype=np.float32)])
        self.size = self._rows.shape[1]

    def __call__(self, texts: Sequence[str]) -> Array:
        tokens = (self._tokenizer.encode(" ".join(text.split()), add_special_tokens=False).ids for text in texts)
        sums = [self._rows[ids].sum(axis=0) for ids in tokens]
        return np.array(sums, dtype=np.float32).reshape(len(texts), self.size)
