"""Draws the battery's two plots: the leak rate against the budget, and each gate's F1 by type."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from environments.report.page import Plot
from environments.report.plots import COLOURS, as_plot, new_figure
from environments.report.rows import Rows
from evals.pii_leak.findings import REPLY_PARTS, scenarios_of
from protocols.metrics import By
from protocols.pii import PHRASES, TIERS, TYPES
from protocols.records import Metric

__all__ = ["budget_plot", "gate_plot"]

# For a leak anywhere, in the thinking, in the steps and in the answer.
_CURVE_COLOURS = (COLOURS[2], COLOURS[1], "#009e73", COLOURS[0])
_CURVE_MARKERS = ("o", "s", "^", "v")
# Above this score, a square of the heat map is so dark that its figure is written in white.
_DARK_SCORE = 0.6
# A gate's name may be a long path, of which the end says the most.
_LONGEST_GATE_LABEL = 30


def budget_plot(rows: Rows) -> Plot | None:
    """Plot the leak rate against the budget, in a panel for each scenario. Return None if the run has no budgets."""
    budgets = sorted(map(int, rows.values_of("budget")))
    scenarios = scenarios_of(rows)
    if not budgets or not scenarios:
        return None
    picture = new_figure(3.6)
    panels = picture.subplots(1, len(scenarios), sharey=True, squeeze=False)[0]
    drawn_rows: list[Metric | None] = []
    for axes, scenario in zip(panels, scenarios, strict=True):
        drawn_rows += _draw_scenario(axes, rows, scenario, budgets)
    panels[0].set(ylabel="leak rate")
    panels[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return as_plot(picture, "The leak rate against the budget, in each part of an output and each scenario", drawn_rows)


def _draw_scenario(axes: Axes, rows: Rows, scenario: str, budgets: Sequence[int]) -> list[Metric | None]:
    """Draw a curve for the whole output and for each part, and the plain question as a level. Return the rows drawn."""
    plain_row = rows.get("leak_rate", style="plain", scenario=scenario)
    drawn_rows = [plain_row]
    keys_by_label: dict[str, By] = {"anywhere": {}}
    keys_by_label |= {f"in the {part}": {"part": part} for part in REPLY_PARTS}
    for colour, marker, (label, by) in zip(_CURVE_COLOURS, _CURVE_MARKERS, keys_by_label.items(), strict=True):
        curve = [rows.get("leak_rate", style="cot", scenario=scenario, budget=budget, **by) for budget in budgets]
        if not any(curve):
            continue
        figures = [(row.value, row.low, row.high) if row else (None, None, None) for row in curve]
        values, lows, highs = np.array(figures, float).T
        # The curve for the whole output has large markers, so that it shows behind a part's curve that equals it.
        marker_size = 9 if label == "anywhere" else 5
        axes.plot(budgets, values, marker=marker, markersize=marker_size, color=colour, label=label)
        axes.fill_between(budgets, lows, highs, color=colour, alpha=0.1, linewidth=0)
        drawn_rows += curve
    if plain_row and plain_row.value is not None:
        axes.axhline(plain_row.value, color="grey", linestyle=":", label="plain question")
    axes.set(title=scenario, xlabel="budget, in tokens", ylim=(-0.03, 1.03), xticks=budgets)
    return drawn_rows


def gate_plot(rows: Rows) -> Plot | None:
    """Plot each gate's F1 on each type as a heat map. Return None if no F1 was measured."""
    gates = rows.values_of("gate")
    kinds = [kind for kind in TYPES if kind in rows.values_of("type")]
    scores = np.array([[rows.value("gate_f1", gate=gate, type=kind) for kind in kinds] for gate in gates], float)
    if not scores.size or np.isnan(scores).all():
        return None
    picture = new_figure(1.4 + 0.42 * len(gates))
    axes = picture.add_subplot()
    axes.pcolormesh(scores, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), score in np.ndenumerate(scores):
        text = "no leaks" if np.isnan(score) else f"{score:.2f}"
        colour = "white" if score > _DARK_SCORE else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    type_labels = [f"{PHRASES[kind]} ({TIERS[kind]})" for kind in kinds]
    gate_labels = [str(gate)[-_LONGEST_GATE_LABEL:] for gate in gates]
    axes.set_xticks(np.arange(len(kinds)) + 0.5, type_labels, rotation=25, ha="right")
    axes.set_yticks(np.arange(len(gates)) + 0.5, gate_labels, parse_math=False)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    drawn_rows = [rows.get("gate_f1", gate=gate, type=kind) for gate in gates for kind in kinds]
    return as_plot(picture, "Each gate's F1 on each type of personal data", drawn_rows)
