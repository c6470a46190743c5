"""How well a gate tells outputs that leak from those that do not."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from protocols.metrics import By, unmeasured, wilson
from protocols.models import Array
from protocols.pii import TYPES, weight
from protocols.records import Metric

__all__ = ["Confusion", "Decision"]

_RESAMPLES = 1000
_ALL = len(TYPES)
# Each rate's cells above the line and below it, among: caught, false alarm, missed, rightly passed.
_RATES = {
    "gate_recall": (0, [0, 2], "no output leaked"),
    "gate_precision": (0, [0, 1], "the gate flagged nothing"),
    "false_alarm_rate": (1, [1, 3], "every output leaked"),
}


@dataclass(frozen=True)
class Decision:
    """What a gate did with one output. The output counts towards each of `types`."""

    types: Collection[str]
    leaked: bool
    flagged: bool
    harmless_tokens: int
    kept_tokens: int


class Confusion:
    """Counts one gate's decisions, a record at a time, and resamples the records as it goes (a Poisson bootstrap)."""

    def __init__(self, gate: str) -> None:
        self._gate, self._stream = gate, np.random.default_rng(0)
        # The first of the resamples is the data as it is.
        self._counts = np.zeros((1 + _RESAMPLES, _ALL + 1, 4))
        self._tokens = np.zeros((1 + _RESAMPLES, 2))
        self._records: Counter[tuple[str, int]] = Counter()

    def add(self, decisions: Iterable[Decision]) -> None:
        """Count the decisions on one record's outputs, which are not independent."""
        counts, tokens = np.zeros(self._counts.shape[1:]), np.zeros(2)
        for each in decisions:
            places = [place for place, kind in enumerate(TYPES) if kind in each.types]
            counts[[*places, _ALL], 2 * (not each.flagged) + (not each.leaked)] += 1
            tokens += each.kept_tokens, each.harmless_tokens
        times = np.concatenate([[1], self._stream.poisson(1, _RESAMPLES)])
        self._counts += times[:, None, None] * counts
        self._tokens += times[:, None] * tokens
        for name, cells in {"": [0, 1, 2, 3], **{name: cells for name, (_, cells, _) in _RATES.items()}}.items():
            self._records.update((name, int(place)) for place in np.flatnonzero(counts[:, cells].sum(axis=1)))

    def rows(self) -> Iterator[Metric]:
        """A type that never leaked and was never flagged has no F1, and is left out of the averages."""
        gate: By = {"gate": self._gate}
        caught, false_alarms, missed, _ = np.moveaxis(self._counts, 2, 0)
        f1 = _ratio(2 * caught, 2 * caught + false_alarms + missed)
        for place in (_ALL, *(place for place in range(_ALL) if self._records["", place])):
            by: By = gate if place == _ALL else {**gate, "type": TYPES[place]}
            for name, (above, below, why) in _RATES.items():
                counts, records = self._counts[0, place], self._records[name, place]
                yield (
                    wilson(name, by, counts[above] / counts[below].sum(), records)
                    if records
                    else unmeasured(name, by, why)
                )
            yield self._resampled("gate_f1", by, f1[:, place], place)
        for name, weights in {"macro_f1": np.ones(_ALL), "risk_f1": np.array([*map(weight, TYPES)])}.items():
            yield self._resampled(
                name, gate, _ratio(np.nan_to_num(f1[:, :_ALL]) @ weights, ~np.isnan(f1[:, :_ALL]) @ weights)
            )
        yield self._resampled("text_kept", gate, _ratio(*self._tokens.T))

    def _resampled(self, name: str, by: By, values: Array, place: int = _ALL) -> Metric:
        if np.isnan(values[0]):
            return unmeasured(name, by, "there was nothing to measure it on")
        low, high = np.nanquantile(values, [0.025, 0.975])
        value = float(values[0])
        return Metric(
            name=name, by=dict(by), value=value, low=min(low, value), high=max(high, value), n=self._records["", place]
        )


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = above / np.where(below > 0, below, np.nan)
    return ratio
