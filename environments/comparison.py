"""What a sweep compares between runs of one game."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from environments.policies import UNTRAINED
from environments.report.rows import findings, label_of
from protocols.metrics import By
from protocols.records import Episode, Metric

__all__ = ["ANY_SCORE", "Comparison", "Curve", "Observation", "Square", "unit_of"]

ANY_SCORE = ""
"""The name of whatever a lost episode would have scored."""


class Observation(NamedTuple):
    """One score. Runs are paired on `unit`, which is all that the episode was asked. NaN if it was lost."""

    name: str
    by: By
    unit: str
    value: float


class Square(NamedTuple):
    """One run's part in a heat map."""

    title: str
    row: Metric
    across: str
    """The heading of the columns."""
    column: str | None = None
    """By default, the run's value of the option that `across` names."""
    pooled: Sequence[str] = ()
    """The varied options that get no rows of their own."""


class Curve(NamedTuple):
    """A plot of the rows of one `metric` that have just the keys `by`, against the last of those keys."""

    title: str
    caption: str
    metric: str
    by: Sequence[str]
    x_label: str


class Comparison:
    """By default, every score is compared, as the trained roles earned it."""

    curve: ClassVar[Curve | None] = None
    arms: ClassVar[Sequence[str]] = ()
    """The options whose values one run compares by itself, and that a sweep therefore does not vary."""
    saved_roles: ClassVar[Sequence[str]] = ()
    """The roles that take the folder of an earlier run of this game, or `frozen`."""

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        """The few rows that say what a run found."""
        rows = findings(metrics)
        trained = [row.model_copy(update={"by": {}}) for row in rows if row.by == {"policy": "trained"}]
        return trained or rows

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        """The scores behind those rows, under their names and keys. `episodes` are those of the evaluation."""
        for episode in (each for each in episodes if not each.id.startswith(UNTRAINED)):
            scores = episode.scores if episode.outcome == "scored" else {ANY_SCORE: math.nan}
            yield from (Observation(name, {}, unit_of(episode.id, episode.case), each) for name, each in scores.items())

    def squares(self, rows: Sequence[Metric], varied: Sequence[str]) -> Iterator[Square]:
        """Lay a run's headline out, for a study that varies these options."""
        keyed = {row.name for row in rows if row.by}
        for row in rows:
            if len(varied) > 1 and row.name not in keyed:
                yield Square(label_of(row.name, {}), row, varied[-1], pooled=varied[-1:])
            else:
                yield Square(label_of(row.name, {}), row, "", label_of("", row.by) or "value")

    def misfit(self, role: str, ours: object, theirs: object) -> str | None:
        """Why a run with `our` options cannot take one of the `saved_roles` from a run with `theirs`."""
        return None

    @staticmethod
    def scores(episode: Episode, names: Sequence[str]) -> dict[str, float]:
        """Those of these scores that an episode has. One that was lost has them all, as NaN."""
        if episode.outcome != "scored":
            return dict.fromkeys(names, math.nan)
        return {name: episode.scores[name] for name in names if name in episode.scores}


def unit_of(*parts: object) -> str:
    """Identify what an episode was asked."""
    return json.dumps(parts, sort_keys=True)
