"""Paired differences between cells that differ in one option."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from evals.sweep.folder import CellRecord, SweepFolder
from evals.sweep.measures import Observation, observations
from protocols.metrics import Tally, unmeasured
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


def contrasts(folder: SweepFolder, cells: Sequence[CellRecord]) -> Iterator[Contrast]:
    """Seeds are not compared, since each draws its own cases."""

    @lru_cache(4)
    def scores(place: int) -> _Scores:
        run, game = folder.run_of(cells[place]), cells[place].game
        trained = any(row.by.get("sender") == "trained" for row in run.summary())
        return scores_of(each for episode in run.episodes() for each in observations(game, episode, trained))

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
    """Over the units that both have scored, each as the mean of its values."""
    rows = []
    for key in (key for key in ours if key in theirs):
        name, by = f"{key[0]}_difference", dict(key[1])
        pairs = [(_mean(tally), _mean(theirs[key][unit])) for unit, tally in ours[key].items() if unit in theirs[key]]
        tally = Tally()
        for one, other in pairs:
            tally.add(one - other)
        estimate = tally.difference if all(0 <= each <= 1 for pair in pairs for each in pair) else tally.mean
        rows.append(estimate(name, by) if pairs else unmeasured(name, by, "the cells have no scored case in common"))
    return rows


def _mean(tally: Tally) -> float:
    return tally.total / tally.n
