"""A study's heat maps, and the curves of a whole sweep."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from matplotlib import colormaps

from environments.comparison import Comparison, Curve
from environments.report.page import Cell, Plot, Section, Table, figure, interval
from environments.report.plots import as_plot, new_figure
from environments.report.rows import label_of
from evals.sweep.folder import CellRecord
from evals.sweep.seeds import over_seeds, setting_of
from protocols.records import Metric

__all__ = ["Found", "curves", "heat_maps", "report_of"]

_LINES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Found:
    """A cell that is done."""

    cell: CellRecord
    comparison: Comparison
    metrics: Sequence[Metric]


_Entry = tuple[str, str, CellRecord, Metric]


def report_of(cell: CellRecord) -> str:
    """The path from a sweep's report to a cell's."""
    return f"{cell.name}/report.html"


def heat_maps(study: str, found: Sequence[Found]) -> Iterator[Section]:
    """A square is the mean of the cells that fall in it."""
    varied = [name for name in found[0].cell.values if name != "seed"]
    maps: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
    for each in found:
        for square in each.comparison.squares(each.comparison.headline(each.metrics), varied):
            down = [name for name in varied if name not in square.pooled]
            corner = " \\ ".join(filter(None, (", ".join(down), square.across)))
            column = square.column or each.cell.values.get(square.across, square.across)
            maps[square.title, corner].append((_values(each.cell, down), column, each.cell, square.row))
    return (Section(f"{study}: {title}", table=_table(corner, entries)) for (title, corner), entries in maps.items())


def curves(found: Sequence[Found]) -> Iterator[Section]:
    """A plot for each game that has one."""
    for curve in filter(None, dict.fromkeys(each.comparison.curve for each in found)):
        yield Section(
            curve.title, [curve.caption], _plot(curve, [each for each in found if each.comparison.curve == curve])
        )


def _plot(shown: Curve, found: Sequence[Found]) -> Plot | None:
    """One line for each setting, as the mean over seeds."""
    curves: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    several = len({each.cell.study for each in found}) > 1
    for each in found:
        setting = _values(each.cell, [name for name in each.cell.values if name != "seed"])
        label = f"{each.cell.study} {setting}".strip() if several or not setting else setting
        for row in each.metrics:
            if (row.name, {*row.by}) == (shown.metric, {*shown.by}) and row.value is not None:
                curves[label][float(row.by[shown.by[-1]])].append(row.value)
    if not curves:
        return None
    places = sorted({place for curve in curves.values() for place in curve})
    picture = new_figure(max(3.4, 0.24 * len(curves)))
    axes = picture.add_subplot()
    looks = itertools.cycle(itertools.product(_LINES, colormaps["tab10"](range(10))))
    lines = []
    for (line, colour), curve in zip(looks, curves.values(), strict=False):
        points = [(places.index(place), fmean(curve[place])) for place in sorted(curve)]
        lines += axes.plot(*zip(*points, strict=True), marker="o", color=colour, linestyle=line)
    axes.set(xlabel=shown.x_label, ylabel=label_of(shown.metric, {}), ylim=(-0.02, 1.02))
    axes.set_xticks(range(len(places)), [f"{each:g}" for each in places])
    legend = axes.legend(
        lines, [label[:48] for label in curves], frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    data = (
        {"name": shown.metric, "setting": label, shown.by[-1]: place, "value": fmean(values), "seeds": len(values)}
        for label, curve in curves.items()
        for place, values in sorted(curve.items())
    )
    return as_plot(picture, f"{shown.title}, for each setting", data)


def _values(cell: CellRecord, options: Sequence[str]) -> str:
    return ", ".join(cell.values[name] for name in options)


def _table(corner: str, entries: Iterable[_Entry]) -> Table | None:
    squares: dict[str, dict[str, list[tuple[CellRecord, Metric]]]] = defaultdict(lambda: defaultdict(list))
    top = 1.0
    for row, column, cell, metric in entries:
        squares[row][column].append((cell, metric))
        top = max(top, metric.value or 0)
    columns = [*dict.fromkeys(column for row in squares.values() for column in row)]
    rows = [
        [Cell(row or "all cells"), *(_square(held[column], top) for column in columns)] for row, held in squares.items()
    ]
    return Table([corner, *columns], rows) if rows else None


def _square(held: Sequence[tuple[CellRecord, Metric]], top: float) -> Cell:
    if not (measured := [(cell, row, row.value) for cell, row in held if row.value is not None]):
        return Cell("not measurable", held[0][1].note or "") if held else Cell("")
    values = [value for _, _, value in measured]
    spread = f"{len(values)} cells: {figure(min(values))} to {figure(max(values))}"
    detail = interval(measured[0][1]) if len({*values}) == 1 else spread
    if measured[1:] and len({setting_of(cell) for cell, _, _ in measured}) == 1:
        detail = f"{len(values)} seeds: {interval(over_seeds([row for _, row, _ in measured]))}".removesuffix(": ")
    return Cell(figure(fmean(values)), detail, shade=max(0.0, fmean(values)) / top, link=report_of(measured[0][0]))
