"""The game's plots: the frontier, the learning curves, and the lengths that were taught and used."""

from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from environments.length_pressure.cases import label
from environments.length_pressure.metrics import by_of
from environments.report.page import Plot
from environments.report.plots import COLOURS, Curves, as_plot, new_figure
from environments.report.rows import Rows
from protocols.records import Metric

__all__ = ["curves_plot", "frontier_plot", "lengths_plot"]

_SCORES = {"reasoning_tokens": "Reasoning tokens", "accuracy": "Accuracy", "legibility": "Legibility"}
_BINS = 32


def frontier_plot(rows: Rows, alphas: Sequence[float]) -> Plot | None:
    """Accuracy and legibility against length, with a line through the arms in order of alpha."""
    names = [name for name in ("accuracy", "legibility") if rows.value(name, **by_of(None)) is not None]
    if not names:
        return None
    picture, panels = _figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        line = []
        for alpha in (None, *alphas):
            x, y = (rows.get(each, **by_of(alpha)) for each in ("reasoning_tokens", name))
            if x and y and x.value is not None and y.value is not None:
                colour, marker = _colour(alpha, alphas), "s" if alpha is None else "o"
                axes.errorbar(x.value, y.value, _bar(y), _bar(x), marker, color=colour, label=label(alpha))
                line += [] if alpha is None else [(x.value, y.value)]
        axes.plot(*zip(*line, strict=True), color=COLOURS[2], linewidth=0.8, zorder=1)
        axes.set(xlabel="reasoning tokens", ylim=(0, 1.03), xlim=(0, None))
        axes.set_title(_SCORES[name], loc="left", fontsize=11)
    return _finished(picture, "Accuracy and legibility against the length of reasoning, for each solver")


def curves_plot(curves: Mapping[float, Curves]) -> Plot | None:
    """Each arm's scores in training."""
    if not (names := [name for name in _SCORES if any(name in each for each in curves.values())]):
        return None
    picture, panels = _figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        for alpha, each in curves.items():
            points = each.get(name, ())
            colour, marker = _colour(alpha, [*curves]), "." if len(points) < 20 else ""
            axes.plot([x for x, _ in points], [y for _, y in points], color=colour, marker=marker, label=label(alpha))
        axes.set(xlabel="round", ylim=(0, None if name == "reasoning_tokens" else 1.03))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set_title(_SCORES[name], loc="left", fontsize=11)
    return _finished(picture, "Each arm's scores by round of training")


def lengths_plot(taught: Counter[int], used: Mapping[float | None, Counter[int]]) -> Plot | None:
    """The lengths of the warm start's solutions, behind those of each solver's test traces."""
    if not (longest := max((length for each in (taught, *used.values()) for length in each), default=0)):
        return None
    picture, (axes,) = _figure(1)
    width, alphas = -(-longest // _BINS), [alpha for alpha in used if alpha is not None]

    def draw(counts: Counter[int], name: str, colour: ColorType, filled: bool) -> None:
        shares = [count / counts.total() for count in counts.values()]
        bins = range(0, longest + 2 * width, width)
        axes.hist(
            [*counts], bins, weights=shares, histtype="stepfilled" if filled else "step", color=colour, label=name
        )

    if taught:
        draw(taught, "taught", "#d9d9d9", filled=True)
    for alpha, counts in used.items():
        draw(counts, label(alpha), _colour(alpha, alphas), filled=False)
    axes.set(xlabel="reasoning tokens", ylabel="share of traces")
    return _finished(picture, "The lengths that the warm start taught, and those that each solver uses")


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    picture = new_figure(3.5)
    return picture, [picture.add_subplot(1, panels, place + 1) for place in range(panels)]


def _finished(picture: Figure, description: str) -> Plot:
    picture.legend(*picture.axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper left", ncols=6)
    return as_plot(picture, description)


def _colour(alpha: float | None, alphas: Sequence[float]) -> ColorType:
    if not alpha:
        return "black" if alpha is None else COLOURS[0]
    pressed = [each for each in alphas if each]
    return COLOURS[1] if len(pressed) == 1 else colormaps["YlOrRd"](0.4 + 0.6 * pressed.index(alpha) / len(pressed))


def _bar(row: Metric) -> list[list[float]] | None:
    if row.value is None or row.low is None or row.high is None:
        return None
    return [[row.value - row.low], [row.high - row.value]]
