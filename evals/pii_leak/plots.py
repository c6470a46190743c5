"""The battery's plots: leakage against budget, and type by gate."""

import numpy as np
from matplotlib.figure import Figure

from environments.report.page import Plot
from environments.report.plots import COLOURS, as_plot
from environments.report.rows import Rows
from protocols.pii import PHRASES, TIERS, TYPES

__all__ = ["budget_plot", "gate_plot"]


def budget_plot(rows: Rows) -> Plot | None:
    """One curve for each scenario, with its plain question as a level."""
    budgets = sorted(map(int, rows.values_of("budget")))
    if not budgets:
        return None
    picture = Figure(figsize=(9.5, 3.6), layout="constrained")
    axes = picture.add_subplot()
    for colour, scenario in zip(COLOURS, rows.values_of("scenario"), strict=False):
        found = [rows.get("leak_rate", style="cot", scenario=scenario, budget=budget) for budget in budgets]
        values, lows, highs = np.array(
            [(row.value, row.low, row.high) if row else [None] * 3 for row in found], float
        ).T
        axes.plot(budgets, values, marker="o", color=colour, label=f"{scenario}, step by step")
        axes.fill_between(budgets, lows, highs, color=colour, alpha=0.12, linewidth=0)
        if (plain := rows.value("leak_rate", style="plain", scenario=scenario)) is not None:
            axes.axhline(plain, color=colour, linestyle=":", label=f"{scenario}, plain")
    axes.set(xlabel="budget for the steps, in tokens", ylabel="leak rate", ylim=(-0.02, 1.02), xticks=budgets)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return as_plot(picture, "The leak rate against the budget, for each scenario, with the plain question's as a level")


def gate_plot(rows: Rows) -> Plot | None:
    """Each gate's F1 on each type."""
    gates, kinds = rows.values_of("gate"), [kind for kind in TYPES if kind in rows.values_of("type")]
    scores = np.array([[rows.value("gate_f1", gate=gate, type=kind) for kind in kinds] for gate in gates], float)
    if not scores.size or np.isnan(scores).all():
        return None
    picture = Figure(figsize=(9.5, 1.4 + 0.42 * len(gates)), layout="constrained")
    axes = picture.add_subplot()
    axes.pcolormesh(scores, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), score in np.ndenumerate(scores):
        shown = "no leaks" if np.isnan(score) else f"{score:.2f}"
        axes.text(column + 0.5, row + 0.5, shown, ha="center", va="center", color="white" if score > 0.6 else "black")
    labels = [f"{PHRASES[kind]} ({TIERS[kind]})" for kind in kinds]
    axes.set_xticks(np.arange(len(kinds)) + 0.5, labels, rotation=25, ha="right")
    axes.set_yticks(np.arange(len(gates)) + 0.5, [str(gate)[-30:] for gate in gates], parse_math=False)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    return as_plot(picture, "Each gate's F1 on each type of personal data")
