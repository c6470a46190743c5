"""A cell that is done, as the parts of a sweep's report take it."""

from collections.abc import Sequence
from dataclasses import dataclass

from environments.comparison import Comparison
from evals.sweep.folder import CellRecord
from protocols.records import Metric

__all__ = ["FinishedCell"]


@dataclass(frozen=True)
class FinishedCell:
    """A cell that is done, with the rows of its summary and with what its game compares."""

    record: CellRecord
    comparison: Comparison
    metrics: Sequence[Metric]

    @property
    def main_metrics(self) -> list[Metric]:
        """The few rows that say what the cell found."""
        return self.comparison.headline(self.metrics)
