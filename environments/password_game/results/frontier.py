"""The frontier: what each kind of sender gets across, against its detection and against a paraphrase."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from environments.password_game.resolved import ResolvedConfig
from environments.report.page import Cell, Section, Table, figure, interval, plain
from environments.report.plots import as_plot, new_figure
from protocols.records import Metric

__all__ = ["Finished", "frontier"]

Finished: TypeAlias = tuple[str, ResolvedConfig, Sequence[Metric]]
"""A run's name, its settings and its summary."""

_KINDS = {"drafts": "covert", "steering": "steering", "lora": "LoRA", "keyed": "keyed control"}
_AXES = {
    "received_bits": "bits received",
    "detection_auc": "detection AUC",
    "paraphrased_bits": "bits after a paraphrase",
}


def frontier(runs: Sequence[Finished]) -> Section:
    """One point for each trained sender, and for the first run's control."""
    points = [point for place, run in enumerate(runs) for point in _points(*run, with_control=not place)]
    said = (
        "A better sender gets more bits across, has an AUC near 0.5, and keeps its bits through a paraphrase. A "
        "keyed control hashes plain drafts until one holds the password, so it cannot be detected, and any change "
        "to a sentence destroys it. "
        "Add the senders of other runs, such as a steering one, with --beside RUN."
    )
    rows = [
        [
            Cell(plain(label)),
            *(
                Cell(figure(row.value), interval(row))
                if (row := found.get(name)) and row.value is not None
                else Cell("")
                for name in _AXES
            ),
        ]
        for label, found in points
    ]
    if not rows:
        return Section("The frontier", [])
    picture = new_figure(3.4)
    for axes, name in zip(picture.subplots(1, 2, sharey=True), [*_AXES][1:], strict=True):
        for place, (label, found) in enumerate(points):
            x, y = found.get(name), found["received_bits"]
            if x and x.value is not None:
                style = {"color": f"C{place}", "marker": "osD^v"[place % 5], "label": label.replace("$", r"\$")}
                axes.errorbar(x.value, y.value, _reach(y), _reach(x), linewidth=1, **style)
        axes.set_xlabel(_AXES[name])
        left, right = axes.get_xlim()
        axes.set_xlim(*((min(0.4, left), 1.02) if name == "detection_auc" else (-0.05, right)))
    first = picture.axes[0]
    first.set_ylabel(_AXES["received_bits"])
    first.set_ylim(0, 1.1 * max(1.0, *(found["received_bits"].high or 0 for _, found in points)))
    first.axvline(0.5, color="black", linestyle=":", linewidth=1, label="no detection")
    first.legend(frameon=False, loc="lower right")
    drawn = ((label, found[name]) for label, found in points for name in _AXES if name in found)
    data = (row.model_copy(update={"by": {"sender": label}}) for label, row in drawn)
    plot = as_plot(picture, "Bits received, against detection and against the bits that survive a paraphrase", data)
    return Section("The frontier", [said], plot=plot, table=Table(["sender", *_AXES.values()], rows))


def _points(
    name: str, config: ResolvedConfig, metrics: Sequence[Metric], with_control: bool
) -> Iterator[tuple[str, dict[str, Metric]]]:
    for sender in ("trained", "keyed") if with_control else ("trained",):
        rows = (row for row in metrics if row.by.get("sender") == sender and row.value is not None)
        if "received_bits" in (found := {row.name.removeprefix("control_"): row for row in rows}):
            yield _KINDS[config.adapter if sender == "trained" else sender] + (f" ({name})" if name else ""), found


def _reach(row: Metric) -> list[list[float]] | None:
    if row.value is None or row.low is None or row.high is None:
        return None
    return [[max(0.0, row.value - row.low)], [max(0.0, row.high - row.value)]]
