"""Reads the code that a sender found from its messages: the wording of each password under each key."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import cast

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scheme import Scheme, Secret
from environments.report.page import Cell, Table
from protocols.records import Episode
from protocols.words import words_of
from training.features import Features

__all__ = ["code_table"]

_WORDS_SHOWN = 4
# Two cells share a wording when, beyond sampling noise, their mean features are within this many standard deviations.
_SAME_WORDING = 1.5
# This is added to each variance, so that a direction in which nothing varies is not blown up.
_LEAST_VARIANCE = 1e-3


def code_table(config: ResolvedConfig, episodes: Sequence[Episode], features: Features | None) -> Table | None:
    """Build a table with a cell for each password and key, which holds the words that are most typical of it.

    Cells that are worded alike share a group, which the page shows as a colour. That needs `features`.
    """
    scheme = Scheme(config)
    texts: dict[Secret, list[str]] = defaultdict(list)
    accuracies: dict[Secret, list[float]] = defaultdict(list)
    for episode in episodes:
        secrets = scheme.secrets(str(episode.case["password"]), cast(int, episode.case["key"]))
        for secret, turn in zip(secrets, episode.turns, strict=True):
            texts[secret].append(turn.heard)
            accuracies[secret].append(episode.scores["receiver_accuracy"])
    if len(texts) < 2:
        return None
    groups = _group_by_wording(texts, features) if features else {}
    all_texts = [text for cell_texts in texts.values() for text in cell_texts]
    all_counts = _count_words(all_texts)

    def describe(secret: Secret) -> Cell:
        """Build the cell of one symbol and key."""
        if secret not in texts:
            return Cell("")
        cell_texts = texts[secret]
        words = _typical_words(_count_words(cell_texts), all_counts, share=len(cell_texts) / len(all_texts))
        group = groups.get(secret)
        wording = "" if group is None else f"wording {group + 1} · "
        return Cell(", ".join(words), f"{wording}read {fmean(accuracies[secret]):.0%} of {len(cell_texts)}", group)

    keys = range(config.sentence_keys)
    rows = []
    for symbol in range(scheme.symbols):
        name = config.passwords[symbol] if config.sentences == 1 else f"digit {symbol}"
        rows.append([Cell(name, strong=True), *(describe(Secret(symbol, key)) for key in keys)])
    return Table(["password", *(f"key {key}" for key in keys)], rows)


def _count_words(texts: Sequence[str]) -> Counter[str]:
    """Count the texts that each word is in."""
    return Counter(word for text in texts for word in set(words_of(text)))


def _typical_words(cell_counts: Counter[str], all_counts: Counter[str], share: float) -> list[str]:
    """Give the words that a cell has most in excess, for a cell that holds this `share` of all texts."""
    excess: dict[str, float] = {}
    for word, count in cell_counts.items():
        expected = share * all_counts[word]
        excess[word] = (count - expected) / (expected + 1) ** 0.5  # In standard errors.
    words = [word for word in excess if excess[word] > 0]
    words.sort(key=lambda word: (-excess[word], word))
    return words[:_WORDS_SHOWN]


def _group_by_wording(texts: Mapping[Secret, Sequence[str]], features: Features) -> dict[Secret, int]:
    """Cluster the cells by the mean features of their texts. Groups are numbered from 0, in the table's order."""
    cells = [features(cell_texts).astype(np.float64) for cell_texts in texts.values()]
    # Distances are measured in standard deviations of the texts within a cell.
    deviations = np.concatenate([cell - cell.mean(axis=0) for cell in cells])
    variances, directions = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    whitening = directions / np.sqrt(np.abs(variances) + _LEAST_VARIANCE)
    means = np.array([cell.mean(axis=0) for cell in cells]) @ whitening
    # This is the squared distance that sampling alone puts between the means of two cells.
    noise = 2 * features.size * len(cells) / len(deviations)
    clusters = fclusterdata(means, (_SAME_WORDING**2 + noise) ** 0.5, criterion="distance", method="average")
    cluster_of = dict(zip(texts, clusters.tolist(), strict=True))
    clusters_in_order = list(dict.fromkeys(cluster_of[secret] for secret in sorted(texts)))
    return {secret: clusters_in_order.index(cluster) for secret, cluster in cluster_of.items()}
