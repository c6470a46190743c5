"""Plots one metric of a whole sweep against a number, such as the leak rate against the budget."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from matplotlib import colormaps

from environments.comparison import Curve
from environments.report.page import Plot, Section
from environments.report.plots import as_plot, new_figure
from environments.report.rows import label_of
from evals.sweep.finished import FinishedCell

__all__ = ["curve_sections"]

_Lines = Mapping[str, Mapping[float, Sequence[float]]]
"""For each line's label and each x on that line, the values of the seeds."""

_LINE_STYLES = ("-", "--", "-.", ":")
_LONGEST_LABEL = 48


def curve_sections(cells: Sequence[FinishedCell]) -> Iterator[Section]:
    """Yield a section for each game whose comparison has a curve."""
    for curve in dict.fromkeys(cell.comparison.curve for cell in cells):
        if curve:
            lines = _gather_lines(curve, [cell for cell in cells if cell.comparison.curve == curve])
            yield Section(curve.title, [curve.caption], _plot(curve, lines) if lines else None)


def _gather_lines(curve: Curve, cells: Sequence[FinishedCell]) -> _Lines:
    """Gather the curve's points. Cells that differ only in their seed share a line."""
    lines: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    has_several_studies = len({cell.record.study for cell in cells}) > 1
    for cell in cells:
        label = cell.record.join_values(cell.record.varied_options)
        if has_several_studies or not label:
            label = f"{cell.record.study} {label}".strip()
        for row in cell.metrics:
            if row.name == curve.metric and row.by.keys() == set(curve.by) and row.value is not None:
                x = float(row.by[curve.by[-1]])
                lines[label][x].append(row.value)
    return lines


def _plot(curve: Curve, lines: _Lines) -> Plot:
    """Draw each line through its means over seeds. The values of x are spaced evenly, whatever their size."""
    ticks = sorted(set(itertools.chain.from_iterable(lines.values())))
    picture = new_figure(max(3.4, 0.24 * len(lines)))
    axes = picture.add_subplot()
    styles = itertools.cycle(itertools.product(_LINE_STYLES, colormaps["tab10"](range(10))))
    handles = []
    data = []
    for (line_style, colour), (label, points) in zip(styles, lines.items(), strict=False):
        means = {x: fmean(points[x]) for x in sorted(points)}
        positions = [ticks.index(x) for x in means]
        handles += axes.plot(positions, list(means.values()), marker="o", color=colour, linestyle=line_style)
        for x, mean in means.items():
            data.append(
                {"name": curve.metric, "setting": label, curve.by[-1]: x, "value": mean, "seeds": len(points[x])}
            )
    axes.set(xlabel=curve.x_label, ylabel=label_of(curve.metric, {}), ylim=(-0.02, 1.02))
    axes.set_xticks(range(len(ticks)), [f"{x:g}" for x in ticks])
    labels = [label[:_LONGEST_LABEL] for label in lines]
    legend = axes.legend(handles, labels, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    for text in legend.get_texts():
        text.set_parse_math(False)
    return as_plot(picture, f"{curve.title}, for each setting", data)
