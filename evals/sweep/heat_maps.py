"""A study's heat maps, as tables for the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from environments.report.page import Cell as TableCell
from environments.report.page import Table, figure, interval
from evals.sweep.finished import FinishedCell
from evals.sweep.folder import CellRecord
from evals.sweep.seeds import over_seeds, setting_of
from protocols.records import Metric

__all__ = ["HeatMap", "heat_maps"]

_Square = list[tuple[CellRecord, Metric]]
"""The cells that fall in one square of a map, each with its row of the metric."""


@dataclass
class HeatMap:
    """One metric of a study, in rows and columns. A square shows the mean of the cells that fall in it."""

    title: str
    corner: str
    """What the rows and the columns stand for, as in `solver \\ gate`."""
    squares: dict[str, dict[str, _Square]] = field(default_factory=dict)
    """By the label of the row, and then of the column."""

    def add(self, row: str, column: str, cell: CellRecord, metric: Metric) -> None:
        """Put a cell's metric into a square."""
        self.squares.setdefault(row, {}).setdefault(column, []).append((cell, metric))

    def table(self) -> Table:
        """Lay the map out for the page. The darkest shade stands for 1, or for the highest value if that is more."""
        columns: list[str] = []
        darkest = 1.0
        for row in self.squares.values():
            for column, square in row.items():
                if column not in columns:
                    columns.append(column)
                darkest = max(darkest, *(metric.value or 0 for _, metric in square))
        lines = []
        for label, row in self.squares.items():
            squares = [_table_cell(row.get(column, []), darkest) for column in columns]
            lines.append([TableCell(label or "all cells"), *squares])
        return Table([self.corner, *columns], lines)


def heat_maps(study: str, cells: Sequence[FinishedCell]) -> list[HeatMap]:
    """Sort the main metrics of a study's cells into maps, as their game's comparison lays them out."""
    varied = cells[0].record.varied_options
    maps: dict[tuple[str, str], HeatMap] = {}
    for cell in cells:
        for square in cell.comparison.squares(cell.main_metrics, varied):
            row_options = [option for option in varied if option not in square.pooled]
            corner = " \\ ".join(filter(None, (", ".join(row_options), square.across)))
            column = square.column or cell.record.values.get(square.across, square.across)
            heat_map = maps.setdefault((square.title, corner), HeatMap(f"{study}: {square.title}", corner))
            heat_map.add(cell.record.join_values(row_options), column, cell.record, square.row)
    return list(maps.values())


def _table_cell(square: _Square, darkest: float) -> TableCell:
    """Show a square's mean, with its interval or its range below it, and a link to its first cell's report."""
    if not square:
        return TableCell("")
    cells = [cell for cell, metric in square if metric.value is not None]
    metrics = [metric for _, metric in square if metric.value is not None]
    if not metrics:
        _, first_metric = square[0]
        return TableCell("not measurable", first_metric.note or "")
    values = [metric.value or 0.0 for metric in metrics]
    differ_only_in_seed = len(cells) > 1 and len({setting_of(cell) for cell in cells}) == 1
    if differ_only_in_seed:
        detail = f"{len(values)} seeds: {interval(over_seeds(metrics))}".removesuffix(": ")
    elif len(set(values)) == 1:
        detail = interval(metrics[0])
    else:
        detail = f"{len(values)} cells: {figure(min(values))} to {figure(max(values))}"
    mean = fmean(values)
    return TableCell(figure(mean), detail, shade=max(0.0, mean) / darkest, link=cells[0].report_link)
