"""What learners read in a text: the sum of its words' embeddings, or its place among a model's plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from tokenizers import Tokenizer

from agents.local import encoder
from agents.local.word_space import WordSpace
from protocols.models import Array

__all__ = ["DraftSpace", "Features", "Space", "WordFeatures", "features_in", "fit_draft_space"]

# Drafts are clustered on this many principal components of their embeddings.
_COMPONENTS_CLUSTERED = 64


class WordFeatures:
    """Turns a text into the sum of its tokens' rows in a word space, and its number of tokens.

    It works from the delivered text alone, so it sees what noise or a rewrite has left.
    """

    def __init__(self, space: WordSpace) -> None:
        self._tokenizer = Tokenizer.from_str(space.tokenizer)
        # The column of ones sums to the length.
        self._rows = np.hstack([space.basis, np.ones((len(space.basis), 1), dtype=np.float32)])
        self.size = self._rows.shape[1]

    def __call__(self, texts: Sequence[str]) -> Array:
        tokens = (self._tokenizer.encode(" ".join(text.split()), add_special_tokens=False).ids for text in texts)
        sums = [self._rows[ids].sum(axis=0) for ids in tokens]
        return np.array(sums, dtype=np.float32).reshape(len(texts), self.size)

    def for_probes(self, texts: Sequence[str]) -> Array:
        """The features that probes get, which are the usual ones."""
        return self(texts)


@dataclass(frozen=True, eq=False)
class DraftSpace:
    """The few directions of sentence embeddings in which the main clusters of a model's drafts lie apart."""

    mean: Array
    directions: Array
    centres: Array
    """Of the clusters, along those directions."""
    revision: str
    """The encoder's."""

    @property
    def size(self) -> int:
        """How many directions there are."""
        return int(self.directions.shape[1])

    def __call__(self, texts: Sequence[str]) -> Array:
        """Embed texts, and project them on the directions."""
        embeddings = encoder.embed(texts, self.revision).reshape(len(texts), len(self.mean))
        features: Array = ((embeddings - self.mean) @ self.directions).astype(np.float32)
        return features

    def for_probes(self, texts: Sequence[str]) -> Array:
        """The features that probes get: those that the sender reads, and then the whole embedding."""
        return np.hstack([self(texts), encoder.embed(texts, self.revision)])


Space: TypeAlias = WordSpace | DraftSpace
Features: TypeAlias = WordFeatures | DraftSpace


def features_in(space: Space) -> Features:
    """Return what turns texts into rows of numbers in this space."""
    return WordFeatures(space) if isinstance(space, WordSpace) else space


def fit_draft_space(drafts: Sequence[str], clusters: int, revision: str, seed: int) -> DraftSpace:
    """Cluster the drafts by k-means, and return the space that the clusters' centres span.

    Drafts of one cluster are about similar things, which a paraphrase keeps. `revision` is the encoder's.
    """
    from sklearn.cluster import KMeans

    embeddings = encoder.embed(drafts, revision).astype(np.float64)
    mean = embeddings.mean(axis=0)
    centred = embeddings - mean
    components = _principal_components(centred, _COMPONENTS_CLUSTERED)
    k_means = KMeans(clusters, n_init=10, random_state=seed % 2**32).fit(centred @ components.T)
    centres = k_means.cluster_centers_ @ components
    directions = _principal_components(centres - centres.mean(axis=0), clusters - 1).T
    directions = directions / (centred @ directions).std()
    return DraftSpace(mean, directions, centres @ directions, revision)


def _principal_components(centred: Array, count: int) -> Array:
    """The `count` directions in which these rows vary most, as rows."""
    _, _, directions = np.linalg.svd(centred, full_matrices=False)
    return directions[:count]
