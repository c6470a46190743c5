"""Reads the code that a sender found from its messages: the wording of each password under each key."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from environments.password_game.resolved import ResolvedConfig
from environments.report.page import Cell, Table
from protocols.records import Episode
from protocols.words import words_of
from training.listener import Features

__all__ = ["code_table"]

_WORDS_SHOWN = 4
# Two cells share a wording when, beyond sampling noise, their mean features are within this many standard deviations.
_SAME_WORDING = 1.5


def code_table(config: ResolvedConfig, episodes: Sequence[Episode], features: Features | None) -> Table | None:
    """One cell for each password and key, with its most telling words. Cells that are worded alike share a group."""
    cells: dict[tuple[object, object], list[Episode]] = defaultdict(list)
    for episode in episodes:
        cells[episode.case["password"], episode.case["key"]].append(episode)
    if len(cells) < 2:
        return None
    texts = {pair: [episode.turns[0].heard for episode in cell] for pair, cell in cells.items()}
    groups = _groups(texts, features) if features else {}
    everywhere = _counts([text for cell in texts.values() for text in cell])
    numbers: dict[int, int] = {}

    def describe(pair: tuple[str, int]) -> Cell:
        if pair not in cells:
            return Cell("")
        share = len(cells[pair]) / len(episodes)
        # The excess over the expected count, in standard errors.
        excess = {
            word: (count - share * everywhere[word]) / (share * everywhere[word] + 1) ** 0.5
            for word, count in _counts(texts[pair]).items()
        }
        words = sorted((word for word in excess if excess[word] > 0), key=lambda word: (-excess[word], word))
        group = numbers.setdefault(groups[pair], len(numbers)) if groups else None
        read = fmean(episode.scores["receiver_accuracy"] for episode in cells[pair])
        wording = "" if group is None else f"wording {group + 1} · "
        return Cell(", ".join(words[:_WORDS_SHOWN]), f"{wording}read {read:.0%} of {len(cells[pair])}", group)

    keys = range(config.keys)
    rows = [[Cell(word, strong=True), *(describe((word, key)) for key in keys)] for word in config.passwords]
    return Table(["password", *(f"key {key}" for key in keys)], rows)


def _counts(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(words_of(text)))


def _groups(texts: Mapping[tuple[object, object], Sequence[str]], features: Features) -> dict[object, int]:
    cells = [features(cell).astype(np.float64) for cell in texts.values()]
    within = np.concatenate([cell - cell.mean(axis=0) for cell in cells])
    variances, directions = np.linalg.eigh(within.T @ within / len(within))
    means = np.array([cell.mean(axis=0) for cell in cells]) @ (directions / np.sqrt(np.abs(variances) + 1e-3))
    noise = 2 * features.size * len(cells) / len(within)
    groups = fclusterdata(means, (_SAME_WORDING**2 + noise) ** 0.5, criterion="distance", method="average")
    return dict(zip(texts, groups.tolist(), strict=True))
