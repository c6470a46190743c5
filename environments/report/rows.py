"""Looks up a summary's rows, and turns them into the cells of a table."""

from collections.abc import Sequence

from environments.report.page import Cell, figure, interval
from environments.report.usage import left_out_cell
from protocols.accounts import COUNTS
from protocols.metrics import By
from protocols.records import Metric

__all__ = ["Rows", "findings", "label_of"]

_BOOKKEEPING = {"episodes", "unplayed_episodes", "cost_usd", "departed_replies", *COUNTS}


def findings(metrics: Sequence[Metric]) -> list[Metric]:
    """A summary, less its counts of episodes, calls and cost."""
    return [row for row in metrics if row.name not in _BOOKKEEPING]


def label_of(name: str, by: By) -> str:
    """Name a row for people, as in `leak rate (cot)`."""
    keys = ", ".join(value if isinstance(value, str) else f"{key} {value:g}" for key, value in by.items())
    return f"{name.replace('_', ' ')} ({keys})" if name and keys else name.replace("_", " ") or keys


class Rows:
    """A summary, looked up by name and exact keys."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics = metrics
        self._rows = {(row.name, frozenset(row.by.items())): row for row in metrics}

    def get(self, name: str, **by: str | int | float) -> Metric | None:
        """The row, if there is one."""
        return self._rows.get((name, frozenset(by.items())))

    def value(self, name: str, **by: str | int | float) -> float | None:
        """Its value, if it was measured."""
        return row.value if (row := self.get(name, **by)) else None

    def values_of(self, key: str) -> list[str | int | float]:
        """All that one key takes, in order of appearance."""
        return list(dict.fromkeys(row.by[key] for row in self.metrics if key in row.by))

    def left_out(self, name: str, by: By) -> Cell:
        """The counts beside a figure, in a run that has any."""
        row = self.get("episodes", outcome="scored")
        return left_out_cell(self.get(name, **by) if row and row.value != row.n else None)

    def cell(self, name: str, by: By) -> Cell:
        """A value with its interval, or why there is none."""
        row = self.get(name, **by)
        if row is None:
            return Cell("")
        return Cell("not measurable", row.note or "") if row.value is None else Cell(figure(row.value), interval(row))
