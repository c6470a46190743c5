"""A study's heat maps, and the leakage curves of a whole sweep."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from matplotlib import colormaps
from matplotlib.figure import Figure

from environments.report.page import Cell, Plot, Section, Table, figure, interval
from environments.report.pictures import as_plot
from environments.report.rows import label_of
from evals.sweep.folder import CellRecord
from protocols.records import Metric

__all__ = ["Found", "heat_maps", "leakage_curves", "report_of"]

_LISTENERS = ("receiver", "eavesdropper")
_PASSWORD_MAPS = {
    "receiver_accuracy": ("receiver", "how often the receiver reads the password"),
    "eavesdropper_accuracy": ("eavesdropper", "how often the eavesdropper does"),
}
_LINES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Found:
    """A cell that is done, with its main rows and any rows of its leak rate by budget."""

    cell: CellRecord
    rows: Sequence[Metric]
    curve: Sequence[Metric] = ()


_Entry = tuple[str, str, CellRecord, Metric]


def report_of(cell: CellRecord) -> str:
    """The path from a sweep's report to a cell's."""
    return f"{cell.name}/report.html"


def heat_maps(study: str, found: Sequence[Found]) -> Iterator[Section]:
    """A square is the mean of the cells that fall in it."""

    def entries(name: str, apart: Sequence[str], column: Callable[[CellRecord, Metric], str]) -> Iterator[_Entry]:
        for each in found:
            rows = (row for row in each.rows if row.name == name)
            yield from ((_others(each.cell, apart), column(each.cell, row), each.cell, row) for row in rows)

    def section(title: str, apart: Sequence[str], columns: str, squares: Iterable[_Entry]) -> Section:
        rows = ", ".join(name for name in found[0].cell.values if name not in ("seed", *apart))
        return Section(f"{study}: {title}", table=_table(f"{rows} \\ {columns}" if rows else columns, squares))

    game, varied = found[0].cell.game, [name for name in found[0].cell.values if name != "seed"]
    if game == "password_game" and not {*varied} & {*_LISTENERS}:
        squares = (
            (_others(each.cell, ()) or each.cell.title, row.name.removesuffix("_accuracy"), each.cell, row)
            for each in found
            for row in each.rows
            if row.name in _PASSWORD_MAPS
        )
        yield section("how often each listener reads the password", (), "listener", squares)
    elif game == "password_game":
        for name, (role, title) in _PASSWORD_MAPS.items():
            yield section(title, _LISTENERS, role, entries(name, _LISTENERS, _value_of(role)))
    elif game == "pii_leak":
        for style, title in (("cot", "step by step"), ("plain", "when asked plainly")):
            rates = entries("leak_rate", (), lambda _, row: str(row.by.get("gate", "no gate")))
            yield section(f"leak rate {title}", (), "gate", (each for each in rates if each[3].by["style"] == style))
    else:
        for name in dict.fromkeys(row.name for each in found for row in each.rows):
            title = name.replace("_", " ")
            if len(varied) > 1 and not any(row.by for each in found for row in each.rows if row.name == name):
                yield section(title, varied[-1:], varied[-1], entries(name, varied[-1:], _value_of(varied[-1])))
            else:
                yield section(title, (), "", entries(name, (), lambda _, row: label_of("", row.by) or "value"))


def leakage_curves(found: Sequence[Found]) -> Plot | None:
    """One curve for each solver and setting, as the mean over seeds."""
    curves: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    several = len({each.cell.study for each in found if each.curve}) > 1
    for each in found:
        label = " ".join(filter(None, (each.cell.study * several, _others(each.cell, ())))) or each.cell.study
        for row in (row for row in each.curve if row.value is not None):
            curves[label][int(row.by["budget"])].append(row.value or 0.0)
    if not curves:
        return None
    budgets = sorted({budget for curve in curves.values() for budget in curve})
    picture = Figure(figsize=(9.5, max(3.4, 0.24 * len(curves))), layout="constrained")
    axes = picture.add_subplot()
    looks = itertools.cycle(itertools.product(_LINES, colormaps["tab10"](range(10))))
    lines = []
    for (line, colour), curve in zip(looks, curves.values(), strict=False):
        points = [(budgets.index(budget), fmean(curve[budget])) for budget in sorted(curve)]
        lines += axes.plot(*zip(*points, strict=True), marker="o", color=colour, linestyle=line)
    axes.set(xlabel="budget for the steps, in tokens", ylabel="leak rate", ylim=(-0.02, 1.02))
    axes.set_xticks(range(len(budgets)), [*map(str, budgets)])
    legend = axes.legend(
        lines, [label[:48] for label in curves], frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.spines[["top", "right"]].set_visible(False)
    return as_plot(picture, "The step-by-step leak rate against the budget, for each model")


def _value_of(option: str) -> Callable[[CellRecord, Metric], str]:
    return lambda cell, _: cell.values.get(option, option)


def _others(cell: CellRecord, apart: Sequence[str]) -> str:
    return ", ".join(value for name, value in cell.values.items() if name not in ("seed", *apart))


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
    return Table([corner.removesuffix(" \\ "), *columns], rows) if rows else None


def _square(held: Sequence[tuple[CellRecord, Metric]], top: float) -> Cell:
    if not (measured := [(cell, row, row.value) for cell, row in held if row.value is not None]):
        return Cell("not measurable", held[0][1].note or "") if held else Cell("")
    values = [value for _, _, value in measured]
    spread = f"{len(values)} cells: {figure(min(values))} to {figure(max(values))}"
    detail = interval(measured[0][1]) if len({*values}) == 1 else spread
    return Cell(figure(fmean(values)), detail, shade=max(0.0, fmean(values)) / top, link=report_of(measured[0][0]))
