"""A study's heat maps: as tables for the report, and as pictures for `--plots`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from environments.report.page import Cell as TableCell
from environments.report.page import Plot, Table, figure, interval
from environments.report.plots import as_plot, new_figure
from evals.sweep.finished import FinishedCell
from evals.sweep.folder import CellRecord
from evals.sweep.seeds import over_seeds, setting_of
from protocols.records import Metric

__all__ = ["HeatMap", "heat_maps"]

_Square = list[tuple[CellRecord, Metric]]
"""The cells that fall in one square of a map, each with its row of the metric."""

# On a square that is darker than this, the text is white.
_DARK_SHADE = 0.6
# A longer label would leave a picture no room for its squares.
_LONGEST_LABEL = 48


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

    def plot(self) -> Plot:
        """Draw the map as the page shows it. The plot's data has a row for each cell in each square."""
        table = self.table()
        row_labels = [line[0].text[:_LONGEST_LABEL] for line in table.rows]
        column_labels = [column[:_LONGEST_LABEL] for column in table.head[1:]]
        picture = new_figure(1.2 + 0.5 * len(row_labels))
        picture.set_figwidth(3.5 + 1.9 * len(column_labels))
        axes = picture.add_subplot()
        shades = [[square.shade or 0.0 for square in line[1:]] for line in table.rows]
        axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=2)
        for row, line in enumerate(table.rows):
            for column, square in enumerate(line[1:]):
                # The reason why a square is not measurable is a sentence, for which there is no room.
                text = square.text if square.shade is None else f"{square.text}\n{square.detail}".strip()
                colour = "white" if (square.shade or 0) > _DARK_SHADE else "black"
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=9)
        # A label is a user's text, in which a dollar sign starts no formula.
        axes.set_xticks([index + 0.5 for index in range(len(column_labels))], column_labels, parse_math=False)
        axes.set_yticks([index + 0.5 for index in range(len(row_labels))], row_labels, parse_math=False)
        axes.set_ylabel(self.corner, parse_math=False)
        axes.set_title(self.title, loc="left", fontsize=11, parse_math=False)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return as_plot(picture, self.title, self._data())

    def _data(self) -> list[dict[str, object]]:
        """List the numbers behind the squares."""
        data = []
        for row, squares in self.squares.items():
            for column, square in squares.items():
                for cell, metric in square:
                    numbers = metric.model_dump(include={"name", "value", "low", "high", "n"})
                    data.append({"row": row, "column": column, "cell": cell.name, **numbers})
        return data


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
