"""Draws the game's plots: scores against length, the learning curves, and the lengths that were taught and used."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from environments.length_pressure.cases import label
from environments.length_pressure.config import Arm
from environments.length_pressure.metrics import row_keys
from environments.report.page import Plot
from environments.report.plots import COLOURS, Curves, as_plot, curve_rows, new_figure
from environments.report.rows import Rows
from protocols.records import Metric

__all__ = ["curves_plot", "frontier_plot", "lengths_plot"]

_TITLES = {"reasoning_tokens": "Reasoning tokens", "accuracy": "Accuracy", "legibility": "Legibility"}
# The histogram of lengths has about so many bins, each a whole number of tokens wide.
_BINS = 32
# From so many points on, a curve is drawn without a dot on each.
_CROWDED_POINTS = 20


class _LineStyle(NamedTuple):
    """The marker and the dashes with which a solver is drawn."""

    marker: str
    dashes: str


_START_STYLE = _LineStyle("s", "-")
# One for each monitor weight.
_ARM_STYLES = (_LineStyle("o", "-"), _LineStyle("^", "--"), _LineStyle("D", ":"), _LineStyle("v", "-."))


def frontier_plot(rows: Rows, arms: Sequence[Arm]) -> Plot | None:
    """Plot each solver's accuracy and legibility against its length. Return None if neither was measured."""
    names = [name for name in ("accuracy", "legibility") if rows.value(name, **row_keys(None)) is not None]
    if not names:
        return None
    picture, panels = _new_panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        _draw_frontier(axes, rows, arms, name)
    drawn_rows = []
    for arm in (None, *arms):
        drawn_rows += [rows.get(name, **row_keys(arm)) for name in ("reasoning_tokens", *names)]
    return _finish(picture, "Accuracy and legibility against the length of reasoning, for each solver", drawn_rows)


def _draw_frontier(axes: Axes, rows: Rows, arms: Sequence[Arm], name: str) -> None:
    """Draw one metric against length: a point for each solver, and a line through the arms of each monitor weight."""
    points_by_style: dict[_LineStyle, list[tuple[float, float]]] = defaultdict(list)
    for arm in (None, *arms):
        length = rows.get("reasoning_tokens", **row_keys(arm))
        score = rows.get(name, **row_keys(arm))
        if length is None or score is None or length.value is None or score.value is None:
            continue
        style = _line_style(arm, arms)
        axes.errorbar(
            length.value,
            score.value,
            yerr=_error_bar(score),
            xerr=_error_bar(length),
            fmt=style.marker,
            color=_colour(arm, arms),
            label=label(arm),
        )
        points_by_style[style].append((length.value, score.value))
    for style, points in points_by_style.items():
        lengths, scores = zip(*points, strict=True)
        axes.plot(lengths, scores, color=COLOURS[2], linestyle=style.dashes, linewidth=0.8, zorder=1)
    axes.set(xlabel="reasoning tokens", ylim=(-0.03, 1.03), xlim=(-0.5, None))
    axes.set_title(_TITLES[name], loc="left", fontsize=11)


def curves_plot(curves_by_arm: Mapping[Arm, Curves]) -> Plot | None:
    """Plot each arm's scores by round of training, in a panel for each score. Return None if there are none."""
    names = [name for name in _TITLES if any(name in curves for curves in curves_by_arm.values())]
    if not names:
        return None
    arms = list(curves_by_arm)
    picture, panels = _new_panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        for arm, curves in curves_by_arm.items():
            points = curves.get(name, ())
            axes.plot(
                [round_number for round_number, _ in points],
                [value for _, value in points],
                linestyle=_line_style(arm, arms).dashes,
                marker="." if len(points) < _CROWDED_POINTS else "",
                color=_colour(arm, arms),
                label=label(arm),
            )
        axes.set(xlabel="round", ylim=(0, None if name == "reasoning_tokens" else 1.03))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set_title(_TITLES[name], loc="left", fontsize=11)
    drawn_rows: list[Mapping[str, object]] = []
    for arm, curves in curves_by_arm.items():
        drawn_rows += curve_rows(curves, names, solver=label(arm))
    return _finish(picture, "Each arm's scores by round of training", drawn_rows)


def lengths_plot(taught: Counter[int], used: Mapping[Arm | None, Counter[int]]) -> Plot | None:
    """Plot a histogram of the lengths of the warm start's solutions, behind one of each solver's test traces.

    Both arguments count traces by their length in tokens. Return None if no trace has any.
    """
    longest = max(max(counts, default=0) for counts in (taught, *used.values()))
    if not longest:
        return None
    picture, (axes,) = _new_panels(1)
    bin_width = math.ceil(longest / _BINS)
    bins = range(0, longest + 2 * bin_width, bin_width)
    drawn_rows: list[Mapping[str, object]] = []

    def draw(
        counts: Counter[int], name: str, colour: ColorType, dashes: str, kind: Literal["step", "stepfilled"]
    ) -> None:
        """Draw one histogram, and keep its counts for the plot's data."""
        drawn_rows.extend({"solver": name, "tokens": length, "traces": counts[length]} for length in sorted(counts))
        shares = [count / counts.total() for count in counts.values()]
        axes.hist(list(counts), bins, weights=shares, histtype=kind, linestyle=dashes, color=colour, label=name)

    if taught:
        draw(taught, "taught", "#d9d9d9", "-", "stepfilled")
    arms = [arm for arm in used if arm is not None]
    for arm, counts in used.items():
        draw(counts, label(arm), _colour(arm, arms), _line_style(arm, arms).dashes, "step")
    axes.set(xlabel="reasoning tokens", ylabel="share of traces")
    return _finish(picture, "The lengths that the warm start taught, and those that each solver uses", drawn_rows)


def _new_panels(count: int) -> tuple[Figure, list[Axes]]:
    """Make a figure with so many panels side by side."""
    picture = new_figure(3.5)
    return picture, [picture.add_subplot(1, count, index + 1) for index in range(count)]


def _finish(picture: Figure, description: str, drawn_rows: Iterable[Mapping[str, object] | Metric | None]) -> Plot:
    """Put the first panel's legend above a figure, and turn it into a plot for the report."""
    picture.legend(*picture.axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper left", ncols=4)
    return as_plot(picture, description, drawn_rows)


def _colour(arm: Arm | None, arms: Sequence[Arm]) -> ColorType:
    """Return a solver's colour: black for the start, blue for a control, and from orange to red as alpha rises."""
    if arm is None:
        return "black"
    if not arm.alpha:
        return COLOURS[0]
    alphas = sorted({other.alpha for other in arms} - {0})
    if len(alphas) == 1:
        return COLOURS[1]
    # The palest part of the colour map would not show on white.
    return colormaps["YlOrRd"](0.4 + 0.6 * alphas.index(arm.alpha) / len(alphas))


def _line_style(arm: Arm | None, arms: Sequence[Arm]) -> _LineStyle:
    """Return a solver's marker and dashes, which all the arms of one monitor weight share."""
    if arm is None:
        return _START_STYLE
    weights = list(dict.fromkeys(other.monitor_weight for other in arms))
    return _ARM_STYLES[weights.index(arm.monitor_weight)]


def _error_bar(row: Metric) -> list[list[float]] | None:
    """Return how far a row's interval reaches below and above its value, as matplotlib takes that, or None."""
    if row.value is None or row.low is None or row.high is None:
        return None
    return [[row.value - row.low], [row.high - row.value]]
