"""The commonest whole words of a model, and the main directions in which their embeddings differ."""

from dataclasses import dataclass

import numpy as np

from agents.decoding.token_masks import TokenTable
from protocols.errors import InputError
from protocols.models import Array

__all__ = ["WordSpace", "build_word_space"]

# How many common words a space has, and how many principal components of their embeddings.
_WORDS = 6000
_DIRECTIONS = 12
# Rare short entries in a frequency list are mostly initials and pieces of words: the worst rank kept, by length.
_RANK_LIMITS = {1: 10, 2: 160, 3: 4000}


@dataclass(frozen=True, eq=False)
class WordSpace:
    """What steering senders and learned listeners take from a frozen model."""

    words: frozenset[str]
    """Common English words that are one token each."""
    basis: Array
    """One row for each token: its top principal components, with unit variance over `words`."""
    tokenizer: str
    """The model's tokenizer.json."""


def build_word_space(table: TokenTable, embeddings: Array) -> WordSpace:
    """Find the words, and project every token's output embedding on their principal components."""
    tokens = _common_word_tokens(table)
    if len(tokens) <= _DIRECTIONS:
        raise InputError("The model's tokenizer holds too few English words to steer. Choose another --model.")
    common = embeddings[list(tokens.values())].astype(np.float64)
    centre = common.mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(common, rowvar=False))
    whitened = directions / np.sqrt(np.maximum(variances, 1e-12))
    top = whitened[:, ::-1][:, :_DIRECTIONS]  # eigh gives the smallest variance first.
    # A component's sign is arbitrary, and differs between linear algebra libraries.
    largest_entries = top[np.abs(top).argmax(axis=0), np.arange(top.shape[1])]
    top = top * np.sign(largest_entries)
    basis = embeddings @ top.astype(np.float32) - (centre @ top).astype(np.float32)
    return WordSpace(frozenset(tokens), basis, table.tokenizer.to_str())


def _common_word_tokens(table: TokenTable) -> dict[str, int]:
    """The commonest English words that are one token each, with their tokens."""
    from wordfreq import top_n_list

    tokens: dict[str, int] = {}
    for rank, word in enumerate(top_n_list("en", 4 * _WORDS)):
        if len(tokens) == _WORDS:
            break
        if word.isascii() and word.isalpha() and rank < _RANK_LIMITS.get(len(word), np.inf):
            spelling = table.encode(" I" if word == "i" else f" {word}")
            if len(spelling) == 1:
                tokens[word] = spelling[0]
    return tokens
