"""Turns figures into pictures that a page can hold, and draws learning curves in bounded memory."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from environments.report.page import Plot
from protocols.records import Episode, Metric

__all__ = ["COLOURS", "Curves", "Panel", "as_plot", "curve_rows", "learning_curves", "new_figure", "plot_curves"]

COLOURS = ("#0072b2", "#d55e00", "#8a8a8a")


def new_figure(height: float) -> Figure:
    """As wide as a page."""
    return Figure(figsize=(9.5, height), layout="constrained")


def as_plot(picture: Figure, description: str, data: Iterable[Mapping[str, object] | Metric | None]) -> Plot:
    """The same figure gives the same bytes. `data` is what it draws, less what is None."""
    svg = io.BytesIO()
    for axes in picture.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "sottovoce"}):
        picture.savefig(svg, format="svg", metadata={"Date": None})
    rows = [
        {"name": row.name, **row.by, **row.model_dump(include={"value", "low", "high", "n"})}
        if isinstance(row, Metric)
        else row
        for row in data
        if row is not None
    ]
    return Plot("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), description, picture, rows)


Curves: TypeAlias = Mapping[str, Sequence[tuple[int, float]]]

_POINTS = 100


@dataclass(frozen=True)
class Panel:
    """One set of axes: the scores that it shows with their labels, and for an accuracy, the level of chance."""

    title: str
    scores: Mapping[str, str]
    chance: float | None = None


def learning_curves(episodes: Iterable[Episode], rounds: int) -> Curves:
    """For each score, its mean over each stretch of rounds, placed at the stretch's last round."""
    width = -(-rounds // _POINTS)
    totals: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0]))
    for episode in episodes:
        if episode.round:
            end = min(rounds, -(-episode.round // width) * width)
            for name, score in episode.scores.items():
                totals[name][end][0] += score
                totals[name][end][1] += 1
    return {name: [(end, total / count) for end, (total, count) in ends.items()] for name, ends in totals.items()}


def curve_rows(curves: Curves, names: Iterable[str], **by: object) -> Iterator[Mapping[str, object]]:
    """These scores' points, for a plot's data."""
    return ({"name": name, **by, "round": at, "value": value} for name in names for at, value in curves.get(name, ()))


def plot_curves(curves: Curves, panels: Sequence[Panel]) -> Plot | None:
    """Draw the first panel that has data across the top, and the others in a row below it."""
    panels = [panel for panel in panels if panel.scores.keys() & curves.keys()]
    if not panels:
        return None
    below = list(range(1, len(panels)))
    picture = new_figure(5.6 if below else 3.4)
    grid = picture.add_gridspec(1 + bool(below), max(1, len(below)), height_ratios=[3, 2] if below else None)
    for place, panel in enumerate(panels):
        axes = picture.add_subplot(grid[1, place - 1] if place else grid[0, :])
        for colour, (name, label) in zip(COLOURS, panel.scores.items(), strict=False):
            if name in curves:
                marker = "." if len(curves[name]) < 20 else ""
                axes.plot(*zip(*curves[name], strict=True), color=colour, label=label, marker=marker)
        if panel.chance is not None:
            axes.axhline(panel.chance, color="black", linestyle=":", linewidth=1, label="chance")
            axes.set_ylim(0, 1.02)
            axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set_title(panel.title, loc="left", fontsize=11)
        axes.set_xlabel("round")
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    data = curve_rows(curves, (name for panel in panels for name in panel.scores))
    return as_plot(picture, "Learning curves by round: " + "; ".join(panel.title for panel in panels), data)
