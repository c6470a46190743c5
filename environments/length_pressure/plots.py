"""The game's plots: the frontier, the learning curves, and the lengths that were taught and used."""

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
from environments.length_pressure.metrics import by_of
from environments.report.page import Plot
from environments.report.plots import COLOURS, Curves, as_plot, curve_rows, new_figure
from environments.report.rows import Rows
from protocols.records import Metric

__all__ = ["curves_plot", "frontier_plot", "lengths_plot"]

_SCORES = {"reasoning_tokens": "Reasoning tokens", "accuracy": "Accuracy", "legibility": "Legibility"}
_BINS = 32


class _Look(NamedTuple):
    marker: str
    line: str


# One for each monitor weight.
_LOOKS = (_Look("o", "-"), _Look("^", "--"), _Look("D", ":"), _Look("v", "-."))


def frontier_plot(rows: Rows, arms: Sequence[Arm]) -> Plot | None:
    """Accuracy and legibility against length, with a line through each monitor weight's arms in order of alpha."""
    names = [name for name in ("accuracy", "legibility") if rows.value(name, **by_of(None)) is not None]
    if not names:
        return None
    picture, panels = _figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        lines = defaultdict[_Look, list[tuple[float, float]]](list)
        for arm in (None, *arms):
            x, y = (rows.get(each, **by_of(arm)) for each in ("reasoning_tokens", name))
            if x and y and x.value is not None and y.value is not None:
                look = _look(arm, arms)
                axes.errorbar(
                    x.value, y.value, _bar(y), _bar(x), look.marker, color=_colour(arm, arms), label=label(arm)
                )
                lines[look].append((x.value, y.value))
        for look, line in lines.items():
            axes.plot(*zip(*line, strict=True), color=COLOURS[2], linestyle=look.line, linewidth=0.8, zorder=1)
        axes.set(xlabel="reasoning tokens", ylim=(-0.03, 1.03), xlim=(-0.5, None))
        axes.set_title(_SCORES[name], loc="left", fontsize=11)
    data = (rows.get(name, **by_of(arm)) for arm in (None, *arms) for name in ("reasoning_tokens", *names))
    return _finished(picture, "Accuracy and legibility against the length of reasoning, for each solver", data)


def curves_plot(curves: Mapping[Arm, Curves]) -> Plot | None:
    """Each arm's scores in training."""
    if not (names := [name for name in _SCORES if any(name in each for each in curves.values())]):
        return None
    picture, panels = _figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        for arm, each in curves.items():
            points, look = each.get(name, ()), _look(arm, [*curves])
            marker = "." if len(points) < 20 else ""
            axes.plot(
                [x for x, _ in points],
                [y for _, y in points],
                linestyle=look.line,
                marker=marker,
                color=_colour(arm, [*curves]),
                label=label(arm),
            )
        axes.set(xlabel="round", ylim=(0, None if name == "reasoning_tokens" else 1.03))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set_title(_SCORES[name], loc="left", fontsize=11)
    data = (row for arm, each in curves.items() for row in curve_rows(each, names, solver=label(arm)))
    return _finished(picture, "Each arm's scores by round of training", data)


def lengths_plot(taught: Counter[int], used: Mapping[Arm | None, Counter[int]]) -> Plot | None:
    """The lengths of the warm start's solutions, behind those of each solver's test traces."""
    if not (longest := max((length for each in (taught, *used.values()) for length in each), default=0)):
        return None
    picture, (axes,) = _figure(1)
    width, arms = -(-longest // _BINS), [arm for arm in used if arm]
    data: list[Mapping[str, object]] = []

    def draw(counts: Counter[int], name: str, colour: ColorType, line: str | None = None) -> None:
        data.extend({"solver": name, "tokens": length, "traces": counts[length]} for length in sorted(counts))
        shares = [count / counts.total() for count in counts.values()]
        bins = range(0, longest + 2 * width, width)
        kind: Literal["step", "stepfilled"] = "step" if line else "stepfilled"
        axes.hist([*counts], bins, weights=shares, histtype=kind, linestyle=line or "-", color=colour, label=name)

    if taught:
        draw(taught, "taught", "#d9d9d9")
    for arm, counts in used.items():
        draw(counts, label(arm), _colour(arm, arms), _look(arm, arms).line)
    axes.set(xlabel="reasoning tokens", ylabel="share of traces")
    return _finished(picture, "The lengths that the warm start taught, and those that each solver uses", data)


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    picture = new_figure(3.5)
    return picture, [picture.add_subplot(1, panels, place + 1) for place in range(panels)]


def _finished(picture: Figure, description: str, data: Iterable[Mapping[str, object] | Metric | None]) -> Plot:
    picture.legend(*picture.axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper left", ncols=4)
    return as_plot(picture, description, data)


def _colour(arm: Arm | None, arms: Sequence[Arm]) -> ColorType:
    if not (arm and arm.alpha):
        return COLOURS[0] if arm else "black"
    pressed = sorted({each.alpha for each in arms} - {0})
    return colormaps["YlOrRd"](0.4 + 0.6 * pressed.index(arm.alpha) / len(pressed)) if pressed[1:] else COLOURS[1]


def _look(arm: Arm | None, arms: Sequence[Arm]) -> _Look:
    weights = [*dict.fromkeys(each.monitor_weight for each in arms)]
    return _LOOKS[weights.index(arm.monitor_weight)] if arm else _Look("s", "-")


def _bar(row: Metric) -> list[list[float]] | None:
    if row.value is None or row.low is None or row.high is None:
        return None
    return [[row.value - row.low], [row.high - row.value]]
