"""Turns figures into pictures that a page can hold, and draws learning curves in bounded memory."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from environments.report.page import Plot
from protocols.records import Episode, Metric

__all__ = ["COLOURS", "Curves", "Panel", "as_plot", "curve_rows", "learning_curves", "new_figure", "plot_curves"]

COLOURS = ("#0072b2", "#d55e00", "#8a8a8a")

Curves: TypeAlias = Mapping[str, Sequence[tuple[int, float]]]
"""For each score, its points as pairs of a round and a mean."""

# A curve has at most so many points, however long the run is.
_MOST_POINTS = 100
# A curve with fewer points than this shows each as a dot.
_FEW_POINTS = 20


def new_figure(height: float) -> Figure:
    """Make a figure that is as wide as a report's page, and `height` inches high."""
    return Figure(figsize=(9.5, height), layout="constrained")


def as_plot(picture: Figure, description: str, data: Iterable[Mapping[str, object] | Metric | None]) -> Plot:
    """Turn a figure into a plot for a page. `data` holds the numbers that it draws, and any None in it is skipped.

    The same figure always gives the same bytes.
    """
    for axes in picture.axes:
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "sottovoce"}):
        picture.savefig(svg, format="svg", metadata={"Date": None})
    rows: list[Mapping[str, object]] = []
    for row in data:
        if isinstance(row, Metric):
            rows.append({"name": row.name, **row.by, **row.model_dump(include={"value", "low", "high", "n"})})
        elif row is not None:
            rows.append(row)
    return Plot("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), description, picture, rows)


@dataclass(frozen=True)
class Panel:
    """One set of axes: the scores that it shows with their labels, and for an accuracy, the level of chance."""

    title: str
    scores: Mapping[str, str]
    chance: float | None = None


def learning_curves(episodes: Iterable[Episode], rounds: int) -> Curves:
    """Average each score of the training episodes over stretches of rounds. A point is at its stretch's last round."""
    rounds_per_point = math.ceil(rounds / _MOST_POINTS)
    totals: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    counts: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for episode in episodes:
        if episode.round:
            last_round = min(rounds, math.ceil(episode.round / rounds_per_point) * rounds_per_point)
            for name, score in episode.scores.items():
                totals[name][last_round] += score
                counts[name][last_round] += 1
    curves = {}
    for name, points in totals.items():
        curves[name] = [(last_round, total / counts[name][last_round]) for last_round, total in points.items()]
    return curves


def curve_rows(curves: Curves, names: Iterable[str], **by: object) -> Iterator[Mapping[str, object]]:
    """Yield the points of the named curves as rows for a plot's data, each with the keys in `by`."""
    for name in names:
        for round_number, value in curves.get(name, ()):
            yield {"name": name, **by, "round": round_number, "value": value}


def plot_curves(curves: Curves, panels: Sequence[Panel]) -> Plot | None:
    """Draw the first panel that has data across the top, and the others in a row below it."""
    panels = [panel for panel in panels if panel.scores.keys() & curves.keys()]
    if not panels:
        return None
    top_panel, *lower_panels = panels
    if lower_panels:
        picture = new_figure(5.6)
        grid = picture.add_gridspec(2, len(lower_panels), height_ratios=[3, 2])
    else:
        picture = new_figure(3.4)
        grid = picture.add_gridspec(1, 1)
    _draw_panel(picture.add_subplot(grid[0, :]), top_panel, curves)
    for column, panel in enumerate(lower_panels):
        _draw_panel(picture.add_subplot(grid[1, column]), panel, curves)
    data: list[Mapping[str, object]] = []
    for panel in panels:
        data += curve_rows(curves, panel.scores)
    return as_plot(picture, "Learning curves by round: " + "; ".join(panel.title for panel in panels), data)


def _draw_panel(axes: Axes, panel: Panel, curves: Curves) -> None:
    """Draw a panel's curves. One that has a level of chance also gets that line, a scale from 0 to 1 and a legend."""
    for colour, (name, label) in zip(COLOURS, panel.scores.items(), strict=False):
        if name in curves:
            rounds, values = zip(*curves[name], strict=True)
            axes.plot(rounds, values, color=colour, label=label, marker="." if len(rounds) < _FEW_POINTS else "")
    if panel.chance is not None:
        axes.axhline(panel.chance, color="black", linestyle=":", linewidth=1, label="chance")
        axes.set_ylim(0, 1.02)
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set_title(panel.title, loc="left", fontsize=11)
    axes.set_xlabel("round")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
