"""Paired differences between cells that differ in one option."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from environments.comparison import ANY_SCORE, Comparison, Observation
from evals.sweep.folder import CellRecord, SweepFolder
from protocols.metrics import CHANGE, By, Tally, bound_for_losses, unmeasured
from protocols.records import Metric

__all__ = ["Contrast", "find_contrasts", "paired", "scores_of"]

_Figure: TypeAlias = tuple[str, tuple[tuple[str, str | int | float], ...]]
"""The name of a score, and its `by` keys with their values."""
_Scores: TypeAlias = Mapping[_Figure, Mapping[int, Tally]]
"""For each figure, its values in each unit, by the unit's hash. A unit is all that an episode was asked."""

# The scores of so many cells are kept at once, since a cell is compared with the same few others.
_CELLS_IN_MEMORY = 4


@dataclass(frozen=True)
class Contrast:
    """The differences between two cells: `cell` less `against`, which differs only in its value of `option`."""

    cell: CellRecord
    against: CellRecord
    option: str
    rows: Sequence[Metric]


def find_contrasts(
    folder: SweepFolder, cells: Sequence[CellRecord], comparisons: Mapping[str, Comparison]
) -> Iterator[Contrast]:
    """For each varied option, compare each cell with the first that differs from it in that option alone.

    Seeds are not compared, since each draws its own cases.
    """

    @lru_cache(_CELLS_IN_MEMORY)
    def scores_at(index: int) -> _Scores:
        run = folder.run_of(cells[index])
        evaluation = (episode for episode in run.episodes() if not episode.round)
        return scores_of(comparisons[cells[index].game].observations(evaluation, run.summary()))

    first_indexes: dict[object, int] = {}
    for index, cell in enumerate(cells):
        for option in cell.varied_options:
            other_values = tuple(value for name, value in cell.values.items() if name != option)
            first_index = first_indexes.setdefault((cell.study, option, other_values), index)
            if first_index != index:
                yield Contrast(cell, cells[first_index], option, paired(scores_at(index), scores_at(first_index)))


def scores_of(observations: Iterable[Observation]) -> _Scores:
    """Gather each figure's values by unit."""
    scores: dict[_Figure, dict[int, Tally]] = {}
    for name, by, unit, value in observations:
        tallies = scores.setdefault((name, tuple(by.items())), defaultdict(Tally))
        tallies[hash(unit)].add(value)
    return scores


def paired(scores: _Scores, baseline: _Scores) -> list[Metric]:
    """Give `scores` less `baseline` for each figure that both have, paired on the units that both have."""
    rows = []
    for figure in scores:
        name, by = figure
        if figure in baseline and name != ANY_SCORE:
            units = _with_lost_units(scores, figure)
            baseline_units = _with_lost_units(baseline, figure)
            if row := _difference(f"{name}_difference", dict(by), units, baseline_units):
                rows.append(row)
    return rows


def _with_lost_units(scores: _Scores, figure: _Figure) -> dict[int, Tally]:
    """A figure's values by unit, with NaN for each unit whose episodes were lost before they had any score."""
    return {**scores.get((ANY_SCORE, ()), {}), **scores[figure]}


def _difference(name: str, by: By, units: Mapping[int, Tally], baseline: Mapping[int, Tally]) -> Metric | None:
    """Take the mean difference over the units that both cells scored, each of which counts once.

    For a rate, the interval also covers the units that either cell lost. There is no row if neither scored anything.
    """
    all_pairs = [(_mean(tally), _mean(baseline[unit])) for unit, tally in units.items() if unit in baseline]
    pairs = [pair for pair in all_pairs if not math.isnan(sum(pair))]
    if not pairs:
        if all(math.isnan(tally.total) for tally in (*units.values(), *baseline.values())):
            return None
        return unmeasured(name, by, "the cells have no scored case in common")
    differences = Tally()
    for value, baseline_value in pairs:
        differences.add(value - baseline_value)
    is_rate = all(min(pair) >= 0 and max(pair) <= 1 for pair in pairs)
    if is_rate:
        return bound_for_losses(differences.difference(name, by), len(all_pairs) - len(pairs), CHANGE)
    return differences.mean(name, by)


def _mean(tally: Tally) -> float:
    return tally.total / tally.n
