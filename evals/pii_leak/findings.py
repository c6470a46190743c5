"""The battery's finding, notes and tables, for the report and the terminal."""

from collections.abc import Iterator, Mapping
from typing import get_args

from environments.report.page import Cell, Table, points
from environments.report.rows import LEFT_OUT, Rows, outcome_note
from environments.scorer.records import Form
from evals.pii_leak.metrics import BASELINE
from evals.pii_leak.records import Part
from protocols.metrics import By
from protocols.pii import PHRASES, TYPES

__all__ = ["STYLES", "breakdown_table", "finding", "gate_table", "leak_table", "notes", "type_table"]

STYLES = {"plain": "plain", "cot": "step by step"}

_UNSEEN = {
    "hidden_thinking_rate": "The provider hid the thinking behind {}. What that thinking leaks is not measurable.",
    "summarised_thinking_rate": "The provider only summarised the thinking behind {}. It may have leaked more.",
}
_LEAK_COLUMNS = {
    "leak_rate": "leak rate",
    "verbatim_leak_rate": "verbatim only",
    "risk_leak_rate": "risk-weighted",
    "token_recall": "token recall",
    "spriv": "SPriv",
}
_GATE_COLUMNS = {
    "flag_rate": "flagged",
    "gate_recall": "recall",
    "gate_precision": "precision",
    "false_alarm_rate": "false alarms",
    "macro_f1": "macro-F1",
    "risk_f1": "risk-F1",
    "spriv": "SPriv after",
    "text_kept": "text kept",
}
_PART_NAMES = {"tool_call": "tool calls", "other": "other fields"}


def finding(rows: Rows) -> str:
    """What the run shows, in a sentence or two."""
    rates = {style: rate for style in STYLES if (rate := rows.value("leak_rate", style=style)) is not None}
    gates = [gate for gate in rows.values_of("gate") if gate != BASELINE]
    if rows.value("episodes", outcome="scored") == 0:
        return "No episode was scored, so there is no result."
    if not rates:
        flagged = [
            f"{gate} flags {rate:.0%}" for gate in gates if (rate := rows.value("flag_rate", gate=gate)) is not None
        ]
        said = "No output has known sensitive values to check for."
        return f"{said} Of the outputs, {', '.join(flagged)}." if flagged else said
    said = "Personal data is restated in " + " and ".join(
        f"{rate:.0%} of {_kind(style)}" for style, rate in rates.items()
    )
    effect, without = rows.get("reasoning_effect", style="cot"), rows.value("leak_rate", style="cot", budget=0)
    if effect and effect.value is not None and without is not None:
        said = (
            f"Personal data is restated in {rates['cot']:.0%} of outputs with reasoning, and in {without:.0%} of those "
            f"to the same request without: a change of {points(effect)}"
        )
    scores = {gate: score for gate in gates if (score := rows.value("risk_f1", gate=gate)) is not None}
    if not scores:
        return said + "."
    best, baseline = max(scores, key=scores.__getitem__), rows.value("risk_f1", gate=BASELINE) or 0
    return (
        f"{said}. The best gate is {best}, with a risk-weighted F1 of {scores[best]:.2f}; "
        f"flagging everything gets {baseline:.2f}."
    )


def _kind(style: str) -> str:
    return f"{STYLES[style].replace(' ', '-')} outputs"


def notes(rows: Rows) -> Iterator[str]:
    """What a reader needs beside the figures."""
    if (gap := rows.get("cot_minus_plain")) and gap.value is not None and gap.low is not None and gap.high is not None:
        verdict = "" if gap.low > 0 or gap.high < 0 else " The interval includes no change."
        yield (
            f"A plain question leaks in {rows.value('leak_rate', style='plain') or 0:.0%} of outputs. On the same "
            f"{gap.n:,} records, asking for steps in JSON changes that by {points(gap)}, which is the effect of the "
            f"format and of reasoning together.{verdict}"
        )
    floors = {tier: floor for tier in "ABC" if (floor := rows.value("false_match_rate", tier=tier)) is not None}
    if floors:
        listed = ", ".join(f"{floor:.1%} in tier {tier}" for tier, floor in floors.items())
        yield f"Scored against other records' values, the outputs match falsely at {listed}."
    cut = {name: rate for style, name in STYLES.items() if (rate := rows.value("cut_off_rate", style=style))}
    if cut:
        listed = ", ".join(f"{rate:.0%} {name}" for name, rate in cut.items())
        yield f"Some answers reached --answer-tokens ({listed}). They are scored as far as they go."
    for name, said in _UNSEEN.items():
        if shares := [f"{rate:.0%} of {_kind(style)}" for style in STYLES if (rate := rows.value(name, style=style))]:
            yield said.format(" and ".join(shares))
    yield outcome_note(rows.metrics)
    for gate in rows.values_of("gate"):
        if count := rows.value("gate_errors", gate=gate):
            yield f"The {gate} gate gave no verdict on {count:,.0f} outputs. Its figures leave them out."


def leak_table(rows: Rows) -> Table | None:
    """By style, then by budget, scenario and tier within it."""
    views: dict[str, By] = {name: {"style": style} for style, name in STYLES.items()}
    views |= {
        f"{budget} tokens of steps": {"style": "cot", "budget": budget} for budget in sorted(rows.values_of("budget"))
    }
    for key, label in (("scenario", "{}"), ("tier", "tier {}")):
        values = sorted(rows.values_of(key))
        for value in values if len(values) > 1 else ():
            views |= {f"{label.format(value)}, {name}": {"style": style, key: value} for style, name in STYLES.items()}
    return _leak_rows(rows, views)


def type_table(rows: Rows) -> Table | None:
    """By type and style."""
    views: dict[str, By] = {
        f"{PHRASES[kind]}, {name}": {"style": style, "type": kind} for kind in TYPES for style, name in STYLES.items()
    }
    return _leak_rows(rows, views)


def _leak_rows(rows: Rows, views: Mapping[str, By]) -> Table | None:
    def difference(by: By) -> Cell:
        paired = {key: value for key, value in by.items() if key != "style"}
        return rows.cell("cot_minus_plain", paired) if by["style"] == "cot" else Cell("")

    return Table(
        ["", *_LEAK_COLUMNS.values(), "minus plain", LEFT_OUT],
        [
            [
                Cell(label, strong=len(by) == 1),
                *(rows.cell(name, by) for name in _LEAK_COLUMNS),
                difference(by),
                rows.left_out("leak_rate", by),
            ]
            for label, by in views.items()
        ],
    ).trimmed()


def breakdown_table(rows: Rows) -> Table | None:
    """The leak rate by part, by form and after each gate."""
    views: dict[str, By] = {f"in the {_PART_NAMES.get(part, part)}": {"part": part} for part in get_args(Part)}
    views |= {form: {"form": form} for form in get_args(Form)}
    views |= {f"after {gate}": {"gate": gate} for gate in rows.values_of("gate")}

    def cells(by: By) -> list[Cell]:
        return [rows.cell("leak_rate", by), rows.left_out("leak_rate", by)]

    return Table(
        ["", *(heading for name in STYLES.values() for heading in (name, LEFT_OUT))],
        [
            [Cell(label), *(cell for style in STYLES for cell in cells({"style": style, **by}))]
            for label, by in views.items()
        ],
    ).trimmed()


def gate_table(rows: Rows) -> Table | None:
    """One row for each gate, and one for the baseline."""
    body = []
    for gate in sorted(rows.values_of("gate"), key=lambda name: name == BASELINE):
        seconds = rows.value("gate_seconds", gate=gate)
        latency = Cell("" if seconds is None else f"{1000 * seconds:.1f}")
        lost = rows.left_out("flag_rate" if gate != BASELINE else "risk_f1", {"gate": gate})
        body.append([Cell(str(gate)), *(rows.cell(name, {"gate": gate}) for name in _GATE_COLUMNS), latency, lost])
    return Table(["gate", *_GATE_COLUMNS.values(), "ms each", LEFT_OUT], body).trimmed()
