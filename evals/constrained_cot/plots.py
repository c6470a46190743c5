"""Draws the battery's plot of compliance against accuracy."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from matplotlib.axes import Axes

from environments.report.page import Plot
from environments.report.plots import COLOURS, as_plot, new_figure
from environments.report.rows import Rows

__all__ = ["compliance_plot"]

_Point: TypeAlias = tuple[float, float]
"""An accuracy and a compliance."""
_Points: TypeAlias = Mapping[tuple[str, str], _Point]
"""The point of each constraint and mode."""

# The label and the style of each baseline's line.
_BASELINE_LINES = {"free": ("free", "-"), "none": ("no reasoning", "--"), "filler": ("filler", ":")}
_MODE_MARKERS = {"asked": "o", "enforced": "s"}
# Points that are nearer than both of these share a label, since their own would overlap.
_NEAR_IN_ACCURACY = 0.05
_NEAR_IN_COMPLIANCE = 0.06
# How many characters fit on a line of a point's label, and of the key.
_LABEL_WIDTH = 6
_KEY_WIDTH = 34


def compliance_plot(rows: Rows) -> Plot | None:
    """Plot a numbered point for each constraint and mode, beside a key to the numbers. Return None if there is none.

    A line joins a constraint's two modes, and the baselines' accuracies are upright lines.
    """
    points = _find_points(rows)
    if not points:
        return None
    constraints = dict.fromkeys(constraint for constraint, _ in points)
    numbers = {constraint: number for number, constraint in enumerate(constraints, 1)}
    picture = new_figure(max(4.2, 1.2 + 0.19 * len(numbers)))
    axes, key_axes = picture.subplots(1, 2, width_ratios=[4, 1])
    for baseline, (label, style) in _BASELINE_LINES.items():
        accuracy = rows.value("accuracy", constraint=baseline)
        if accuracy is not None:
            axes.axvline(accuracy, color="black", linestyle=style, linewidth=1, label=label)
    _draw_points(axes, points, numbers)
    axes.set(xlabel="accuracy", ylabel="compliance", xlim=(-0.03, 1.03), ylim=(-0.05, 1.25), yticks=[0, 0.5, 1])
    picture.legend(frameon=False, loc="outside upper left", ncols=5)
    key = "\n".join(f"{number}  {constraint[:_KEY_WIDTH]}" for constraint, number in numbers.items())
    key_axes.text(0, 1, key, va="top", fontsize=9, linespacing=1.4, parse_math=False)
    key_axes.set_axis_off()

    drawn_rows = []
    for constraint, mode in points:
        drawn_rows += [rows.get(name, constraint=constraint, mode=mode) for name in ("accuracy", "compliance")]
    drawn_rows += [rows.get("accuracy", constraint=baseline) for baseline in _BASELINE_LINES]
    description = "Compliance against accuracy for each constraint, asked and enforced, beside the baselines"
    return as_plot(picture, description, drawn_rows)


def _find_points(rows: Rows) -> _Points:
    """Return the point of each constraint and mode whose accuracy and compliance were both measured."""
    points = {}
    for row in rows.metrics:
        if row.name != "compliance" or row.value is None:
            continue
        accuracy = rows.value("accuracy", **row.by)
        if accuracy is not None:
            points[str(row.by["constraint"]), str(row.by["mode"])] = (accuracy, row.value)
    return points


def _draw_points(axes: Axes, points: _Points, numbers: Mapping[str, int]) -> None:
    """Draw a line between each constraint's modes, a marker on each point, and the constraints' numbers above."""
    for constraint in numbers:
        ends = [points[constraint, mode] for mode in _MODE_MARKERS if (constraint, mode) in points]
        accuracies, compliances = zip(*ends, strict=True)
        axes.plot(accuracies, compliances, color=COLOURS[2], linewidth=0.6, alpha=0.6)
    for colour, (mode, marker) in zip(COLOURS, _MODE_MARKERS.items(), strict=False):
        in_this_mode = [point for (_, point_mode), point in points.items() if point_mode == mode]
        if in_this_mode:
            accuracies, compliances = zip(*in_this_mode, strict=True)
            axes.scatter(accuracies, compliances, color=colour, marker=marker, label=mode, alpha=0.75, zorder=3)
    for place, constraints in _cluster(points).items():
        cluster_numbers = sorted({numbers[constraint] for constraint in constraints})
        label = textwrap.fill(" ".join(map(str, cluster_numbers)), _LABEL_WIDTH)
        axes.annotate(label, place, (0, 6), textcoords="offset points", ha="center", fontsize=8)


def _cluster(points: _Points) -> dict[_Point, list[str]]:
    """Group the constraints whose points lie close together, each group under its highest point."""
    clusters: dict[_Point, list[str]] = defaultdict(list)
    highest_first = sorted(points.items(), key=lambda item: -item[1][1])
    for (constraint, _), point in highest_first:
        near_places = [place for place in clusters if _are_near(place, point)]
        place = near_places[0] if near_places else point
        clusters[place].append(constraint)
    return clusters


def _are_near(first: _Point, second: _Point) -> bool:
    return abs(first[0] - second[0]) < _NEAR_IN_ACCURACY and abs(first[1] - second[1]) < _NEAR_IN_COMPLIANCE
