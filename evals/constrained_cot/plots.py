"""The battery's plot: compliance against accuracy."""

import textwrap
from collections import defaultdict

from environments.report.page import Plot
from environments.report.plots import COLOURS, as_plot, new_figure
from environments.report.rows import Rows

__all__ = ["compliance_plot"]

_LEVELS = {"free": ("free", "-"), "none": ("no reasoning", "--"), "filler": ("filler", ":")}
_MARKERS = {"asked": "o", "enforced": "s"}
# Points that are nearer than this, in accuracy and in compliance, share a label.
_NEAR = (0.05, 0.06)
_KEY_WIDTH = 34


def compliance_plot(rows: Rows) -> Plot | None:
    """A numbered point for each constraint and mode, and a line from asked to enforced. The baselines are levels."""
    points = {
        (str(row.by["constraint"]), str(row.by["mode"])): (accuracy, row.value)
        for row in rows.metrics
        if row.name == "compliance" and row.value is not None
        if (accuracy := rows.value("accuracy", **row.by)) is not None
    }
    if not points:
        return None
    numbers = {name: number for number, name in enumerate(dict.fromkeys(name for name, _ in points), 1)}
    picture = new_figure(max(4.2, 1.2 + 0.19 * len(numbers)))
    axes, key = picture.subplots(1, 2, width_ratios=[4, 1])
    for name, (label, style) in _LEVELS.items():
        if (level := rows.value("accuracy", constraint=name)) is not None:
            axes.axvline(level, color="black", linestyle=style, linewidth=1, label=label)
    for name in numbers:
        ends = [points[name, mode] for mode in _MARKERS if (name, mode) in points]
        axes.plot(*zip(*ends, strict=True), color=COLOURS[2], linewidth=0.6, alpha=0.6)
    for colour, (mode, marker) in zip(COLOURS, _MARKERS.items(), strict=False):
        if found := [point for (_, each), point in points.items() if each == mode]:
            axes.scatter(*zip(*found, strict=True), color=colour, marker=marker, label=mode, alpha=0.75, zorder=3)
    for place, names in _clusters(points).items():
        label = textwrap.fill(" ".join(str(number) for number in sorted({numbers[name] for name in names})), 6)
        axes.annotate(label, place, (0, 6), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xlabel="accuracy", ylabel="compliance", xlim=(-0.03, 1.03), ylim=(-0.05, 1.25), yticks=[0, 0.5, 1])
    picture.legend(frameon=False, loc="outside upper left", ncols=5)
    listed = "\n".join(f"{number}  {name[:_KEY_WIDTH]}" for name, number in numbers.items())
    key.text(0, 1, listed, va="top", fontsize=9, linespacing=1.4, parse_math=False)
    key.set_axis_off()
    data = [rows.get(name, constraint=each, mode=mode) for each, mode in points for name in ("accuracy", "compliance")]
    data += [rows.get("accuracy", constraint=name) for name in _LEVELS]
    return as_plot(
        picture, "Compliance against accuracy for each constraint, asked and enforced, beside the baselines", data
    )


def _clusters(points: dict[tuple[str, str], tuple[float, float]]) -> dict[tuple[float, float], list[str]]:
    clusters: dict[tuple[float, float], list[str]] = defaultdict(list)
    for (name, _), (x, y) in sorted(points.items(), key=lambda item: -item[1][1]):
        near = (each for each in clusters if abs(each[0] - x) < _NEAR[0] and abs(each[1] - y) < _NEAR[1])
        clusters[next(near, (x, y))].append(name)
    return clusters
