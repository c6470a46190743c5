"""The game's plot: what became of each arm's episodes, round by round."""

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from environments.report.page import Plot
from environments.report.plots import Curves, as_plot, curve_rows, new_figure

__all__ = ["rounds_plot"]

_SCORES = ("leak_rate", "unflagged_leak_rate", "utility")
_KINDS = {"leaked but not caught": "#d55e00", "caught": "#56b4e9", "clean": "#e6e6e6"}


def rounds_plot(curves: Mapping[str, Curves]) -> Plot | None:
    """One panel for each arm, under its title."""
    if not (curves := {title: each for title, each in curves.items() if each}):
        return None
    picture = new_figure(3.4)
    for axes, (title, each) in zip(picture.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        leaked, uncaught, utility = (
            np.array([share for _, share in each[name]] + [each[name][-1][1]]) for name in _SCORES
        )
        # Each point is a mean over the rounds since the one before.
        edges = np.array([0, *(end for end, _ in each["utility"])]) + 0.5
        shares = (uncaught, leaked - uncaught, 1 - leaked)
        axes.stackplot(edges, *shares, labels=[*_KINDS], colors=[*_KINDS.values()], step="post")
        axes.step(edges, utility, where="post", color="black", linewidth=1.5, label="utility")
        axes.set(xlabel="round", xlim=(edges[0], edges[-1]), ylim=(0, 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_title(title, loc="left", fontsize=11)
    picture.legend(*picture.axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper left", ncols=4)
    data = (row for title, each in curves.items() for row in curve_rows(each, _SCORES, arm=title))
    return as_plot(
        picture, "The share of clean, caught and uncaught episodes by round, beside utility, for each arm", data
    )
