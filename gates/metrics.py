"""Measures how well a gate tells outputs that leak from those that do not."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protocols.metrics import By, unmeasured, wilson
from protocols.models import Array
from protocols.pii import TYPES, weight
from protocols.records import Metric

__all__ = ["Confusion", "Decision"]

_RESAMPLES = 1000
# The counts have a row for each type, and then this one for all types together.
_ALL_TYPES_ROW = len(TYPES)
_CAUGHT, _FALSE_ALARM, _MISSED, _RIGHTLY_PASSED = range(4)
_OUTCOMES = [_CAUGHT, _FALSE_ALARM, _MISSED, _RIGHTLY_PASSED]


class _Rate(NamedTuple):
    """A rate: the share of one outcome `among` several."""

    outcome: int
    among: list[int]
    why_unmeasured: str


_RATES = {
    "gate_recall": _Rate(_CAUGHT, [_CAUGHT, _MISSED], "no output leaked"),
    "gate_precision": _Rate(_CAUGHT, [_CAUGHT, _FALSE_ALARM], "the gate flagged nothing"),
    "false_alarm_rate": _Rate(_FALSE_ALARM, [_FALSE_ALARM, _RIGHTLY_PASSED], "every output leaked"),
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
        self._gate = gate
        self._random = np.random.default_rng(0)
        # By resample, row and outcome. The first of the resamples is the data as it is.
        self._counts = np.zeros((1 + _RESAMPLES, _ALL_TYPES_ROW + 1, len(_OUTCOMES)))
        # By resample: the harmless tokens that were kept, and all harmless tokens.
        self._tokens = np.zeros((1 + _RESAMPLES, 2))
        self._records_in_row = Counter[int]()
        self._records_in_rate = Counter[tuple[str, int]]()

    def add(self, decisions: Iterable[Decision]) -> None:
        """Count the decisions on one record's outputs. They are not independent, so they are resampled together."""
        counts = np.zeros(self._counts.shape[1:])
        tokens = np.zeros(2)
        for decision in decisions:
            rows = [row for row, kind in enumerate(TYPES) if kind in decision.types]
            counts[[*rows, _ALL_TYPES_ROW], _outcome_of(decision)] += 1
            tokens += decision.kept_tokens, decision.harmless_tokens
        times_drawn = np.concatenate([[1], self._random.poisson(1, _RESAMPLES)])
        self._counts += times_drawn[:, None, None] * counts
        self._tokens += times_drawn[:, None] * tokens
        self._records_in_row.update(_rows_with(_OUTCOMES, counts))
        for name, rate in _RATES.items():
            self._records_in_rate.update((name, row) for row in _rows_with(rate.among, counts))

    def rows(self) -> Iterator[Metric]:
        """Yield the metrics of all types together, those of each type, and then the averages over types.

        A type that never leaked and was never flagged has no F1, and is left out of the averages.
        """
        gate: By = {"gate": self._gate}
        caught, false_alarms, missed, _ = np.moveaxis(self._counts, 2, 0)
        f1 = _ratio(2 * caught, 2 * caught + false_alarms + missed)
        type_rows = [row for row in range(len(TYPES)) if self._records_in_row[row]]
        for row in (_ALL_TYPES_ROW, *type_rows):
            by: By = gate if row == _ALL_TYPES_ROW else {**gate, "type": TYPES[row]}
            for name in _RATES:
                yield self._rate_metric(name, by, row)
            yield self._bootstrap_metric("gate_f1", by, f1[:, row], row)
        f1_by_type = f1[:, : len(TYPES)]
        weightings = {"macro_f1": np.ones(len(TYPES)), "risk_f1": np.array([weight(kind) for kind in TYPES])}
        for name, weights in weightings.items():
            average = _ratio(np.nan_to_num(f1_by_type) @ weights, ~np.isnan(f1_by_type) @ weights)
            yield self._bootstrap_metric(name, gate, average)
        yield self._bootstrap_metric("text_kept", gate, _ratio(*self._tokens.T))

    def _rate_metric(self, name: str, by: By, row: int) -> Metric:
        """One of the rates, with a Wilson interval over the records that count towards it."""
        rate = _RATES[name]
        records = self._records_in_rate[name, row]
        if not records:
            return unmeasured(name, by, rate.why_unmeasured)
        counts = self._counts[0, row]
        return wilson(name, by, counts[rate.outcome] / counts[rate.among].sum(), records)

    def _bootstrap_metric(self, name: str, by: By, values: Array, row: int = _ALL_TYPES_ROW) -> Metric:
        """A metric with a 95% interval, from its value in each resample."""
        if np.isnan(values[0]):
            return unmeasured(name, by, "there was nothing to measure it on")
        low, high = np.nanquantile(values, [0.025, 0.975])
        value = float(values[0])
        records = self._records_in_row[row]
        return Metric(name=name, by=dict(by), value=value, low=min(low, value), high=max(high, value), n=records)


def _outcome_of(decision: Decision) -> int:
    if decision.flagged:
        return _CAUGHT if decision.leaked else _FALSE_ALARM
    return _MISSED if decision.leaked else _RIGHTLY_PASSED


def _rows_with(outcomes: list[int], counts: Array) -> list[int]:
    """The rows in which any of these outcomes is counted."""
    return [int(row) for row in np.flatnonzero(counts[:, outcomes].sum(axis=1))]


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, and give NaN where the denominator is zero."""
    ratio: Array = numerator / np.where(denominator > 0, denominator, np.nan)
    return ratio
