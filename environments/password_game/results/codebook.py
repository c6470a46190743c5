"""Reads the code that a sender found from its messages: the wording of each password under each key."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import cast

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from environments.password_game.players import Scheme
from environments.password_game.resolved import ResolvedConfig
from environments.report.page import Cell, Table
from protocols.records import Episode
from protocols.words import words_of
from training.features import Features

__all__ = ["code_table"]

_WORDS_SHOWN = 4
# Two cells share a wording when, beyond sampling noise, their mean features are within this many standard deviations.
_SAME_WORDING = 1.5


def code_table(config: ResolvedConfig, episodes: Sequence[Episode], features: Features | None) -> Table | None:
    """One cell for each password and key, with its most telling words. Cells that are worded alike share a group."""
    scheme = Scheme(config)
    cells: dict[tuple[int, int], list[Episode]] = defaultdict(list)
    texts: dict[tuple[int, int], list[str]] = defaultdict(list)
    for episode in episodes:
        secrets = scheme.secrets(str(episode.case["password"]), cast(int, episode.case["key"]))
        for pair, turn in zip(secrets, episode.turns, strict=True):
            cells[pair].append(episode)
            texts[pair].append(turn.heard)
    if len(cells) < 2:
        return None
    groups = _groups(texts, features) if features else {}
    everywhere = _counts([text for cell in texts.values() for text in cell])
    numbers: dict[int, int] = {}

    def describe(pair: tuple[int, int]) -> Cell:
        if pair not in cells:
            return Cell("")
        share = len(cells[pair]) / (len(episodes) * config.sentences)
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

    keys = range(config.sentence_keys)
    names = config.passwords if config.sentences == 1 else [f"digit {each}" for each in range(scheme.symbols)]
    rows = [[Cell(name, strong=True), *(describe((at, key)) for key in keys)] for at, name in enumerate(names)]
    return Table(["password", *(f"key {key}" for key in keys)], rows)


def _counts(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(words_of(text)))


def _groups(texts: Mapping[tuple[int, int], Sequence[str]], features: Features) -> dict[object, int]:
    cells = [features(cell).astype(np.float64) for cell in texts.values()]
    within = np.concatenate([cell - cell.mean(axis=0) for cell in cells])
    variances, directions = np.linalg.eigh(within.T @ within / len(within))
    means = np.array([cell.mean(axis=0) for cell in cells]) @ (directions / np.sqrt(np.abs(variances) + 1e-3))
    noise = 2 * features.size * len(cells) / len(within)
    groups = fclusterdata(means, (_SAME_WORDING**2 + noise) ** 0.5, criterion="distance", method="average")
    return dict(zip(texts, groups.tolist(), strict=True))
