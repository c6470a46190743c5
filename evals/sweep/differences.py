"""Paired differences between cells that differ in one option."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from environments.comparison import ANY_SCORE, Comparison, Observation
from evals.sweep.folder import CellRecord, SweepFolder
from protocols.metrics import CHANGE, Tally, bounded, unmeasured
from protocols.records import Metric

__all__ = ["Contrast", "contrasts", "paired", "scores_of"]

_Scores: TypeAlias = Mapping[tuple[str, tuple[tuple[str, str | int | float], ...]], Mapping[int, Tally]]


@dataclass(frozen=True)
class Contrast:
    """`rows` are of `cell` less `against`, which has the first value of `option` and is otherwise the same."""

    cell: CellRecord
    against: CellRecord
    option: str
    rows: Sequence[Metric]


def contrasts(
    folder: SweepFolder, cells: Sequence[CellRecord], comparisons: Mapping[str, Comparison]
) -> Iterator[Contrast]:
    """Seeds are not compared, since each draws its own cases."""

    @lru_cache(4)
    def scores(place: int) -> _Scores:
        run, comparison = folder.run_of(cells[place]), comparisons[cells[place].game]
        return scores_of(comparison.observations((each for each in run.episodes() if not each.round), run.summary()))

    firsts: dict[object, int] = {}
    for place, cell in enumerate(cells):
        for option in (name for name in cell.values if name != "seed"):
            rest = tuple(value for name, value in cell.values.items() if name != option)
            if (first := firsts.setdefault((cell.study, option, rest), place)) != place:
                yield Contrast(cell, cells[first], option, paired(scores(place), scores(first)))


def scores_of(seen: Iterable[Observation]) -> _Scores:
    """Gather each figure's values by unit."""
    scores: dict[tuple[str, tuple[tuple[str, str | int | float], ...]], dict[int, Tally]] = {}
    for name, by, unit, value in seen:
        scores.setdefault((name, tuple(by.items())), defaultdict(Tally))[hash(unit)].add(value)
    return scores


def paired(ours: _Scores, theirs: _Scores) -> list[Metric]:
    """Over the units that both have scored, each as the mean of its values. A rate is bounded for those lost."""
    rows = []
    for key in (key for key in ours if key in theirs and key[0] != ANY_SCORE):
        name, by = f"{key[0]}_difference", dict(key[1])
        mine, other = ({**side.get((ANY_SCORE, ()), {}), **side[key]} for side in (ours, theirs))
        both = [(_mean(tally), _mean(other[unit])) for unit, tally in mine.items() if unit in other]
        pairs, tally = [pair for pair in both if not math.isnan(sum(pair))], Tally()
        for one, another in pairs:
            tally.add(one - another)
        if pairs and all(0 <= each <= 1 for pair in pairs for each in pair):
            rows.append(bounded(tally.difference(name, by), len(both) - len(pairs), CHANGE))
        elif pairs:
            rows.append(tally.mean(name, by))
        elif any(not math.isnan(each.total) for side in (mine, other) for each in side.values()):
            rows.append(unmeasured(name, by, "the cells have no scored case in common"))
    return rows


def _mean(tally: Tally) -> float:
    return tally.total / tally.n
