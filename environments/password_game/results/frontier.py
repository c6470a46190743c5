"""The frontier: what each kind of sender gets across, against its detection and against a paraphrase."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from environments.password_game.saved import FinishedRun
from environments.report.page import Cell, Plot, Section, Table, figure, interval, plain
from environments.report.plots import as_plot, new_figure
from protocols.records import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["frontier"]

_SENDER_LABELS = {"drafts": "covert", "steering": "steering", "lora": "LoRA", "keyed": "keyed control"}
_METRIC_LABELS = {
    "received_bits": "bits received",
    "detection_auc": "detection AUC",
    "paraphrased_bits": "bits after a paraphrase",
}
_MARKERS = "osD^v"
_EXPLANATION = (
    "A better sender gets more bits across, has an AUC near 0.5, and keeps its bits through a paraphrase. A "
    "keyed control hashes plain drafts until one holds the password, so it cannot be detected, and any change "
    "to a sentence destroys it. "
    "Add the senders of other runs, such as a steering one, with --beside RUN."
)


class _Point(NamedTuple):
    """One sender on the frontier, with its measured rows by their names."""

    label: str
    rows: dict[str, Metric]


def frontier(run: FinishedRun, beside: Sequence[FinishedRun]) -> Section:
    """Plot and list a run's trained sender and its keyed control, and the trained senders of the runs `beside` it."""
    points = [_point(run, "trained"), _point(run, "keyed"), *(_point(other, "trained") for other in beside)]
    points = [point for point in points if "received_bits" in point.rows]
    if not points:
        return Section("The frontier", [])
    return Section("The frontier", [_EXPLANATION], plot=_plot(points), table=_table(points))


def _point(run: FinishedRun, sender: str) -> _Point:
    """Label one of a run's senders, and gather those of its rows that have a value."""
    label = _SENDER_LABELS[run.config.adapter if sender == "trained" else sender]
    if run.name:
        label += f" ({run.name})"
    rows = [row for row in run.metrics if row.by.get("sender") == sender and row.value is not None]
    return _Point(label, {row.name.removeprefix("control_"): row for row in rows})


def _table(points: Sequence[_Point]) -> Table:
    """List each sender's figures, with their intervals."""
    table_rows = []
    for point in points:
        cells = [_cell(point.rows.get(name)) for name in _METRIC_LABELS]
        table_rows.append([Cell(plain(point.label)), *cells])
    return Table(["sender", *_METRIC_LABELS.values()], table_rows)


def _cell(row: Metric | None) -> Cell:
    if row is None or row.value is None:
        return Cell("")
    return Cell(figure(row.value), interval(row))


def _plot(points: Sequence[_Point]) -> Plot:
    """Draw the bits received against detection on the left, and against the bits after a paraphrase on the right."""
    picture = new_figure(3.4)
    detection, paraphrase = picture.subplots(1, 2, sharey=True)
    _draw_points(detection, points, "detection_auc")
    detection.set_xlim(min(0.4, detection.get_xlim()[0]), 1.02)
    _draw_points(paraphrase, points, "paraphrased_bits")
    paraphrase.set_xlim(-0.05, paraphrase.get_xlim()[1])

    most_bits = max(point.rows["received_bits"].high or 0 for point in points)
    detection.set_ylabel(_METRIC_LABELS["received_bits"])
    detection.set_ylim(0, 1.1 * max(1.0, most_bits))
    detection.axvline(0.5, color="black", linestyle=":", linewidth=1, label="no detection")
    detection.legend(frameon=False, loc="lower right")

    data = []
    for point in points:
        drawn_rows = [point.rows[name] for name in _METRIC_LABELS if name in point.rows]
        data += [row.model_copy(update={"by": {"sender": point.label}}) for row in drawn_rows]
    return as_plot(picture, "Bits received, against detection and against the bits that survive a paraphrase", data)


def _draw_points(axes: "Axes", points: Sequence[_Point], x_metric: str) -> None:
    """Draw each sender's bits received against another of its metrics, with error bars."""
    for index, point in enumerate(points):
        x = point.rows.get(x_metric)
        y = point.rows["received_bits"]
        if x is None or x.value is None or y.value is None:
            continue
        axes.errorbar(
            x.value,
            y.value,
            yerr=_error_bar(y),
            xerr=_error_bar(x),
            linewidth=1,
            color=f"C{index}",
            marker=_MARKERS[index % len(_MARKERS)],
            label=point.label.replace("$", r"\$"),  # matplotlib reads text between dollar signs as a formula.
        )
    axes.set_xlabel(_METRIC_LABELS[x_metric])


def _error_bar(row: Metric) -> list[list[float]] | None:
    """How far a row's interval reaches below and above its value, in the form that matplotlib takes."""
    if row.value is None or row.low is None or row.high is None:
        return None
    return [[max(0.0, row.value - row.low)], [max(0.0, row.high - row.value)]]
