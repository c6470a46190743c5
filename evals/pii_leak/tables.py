"""Builds the tables of the battery's report. Each function returns None if the run has nothing for its table."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import get_args

from environments.report.page import Cell, Table, figure
from environments.report.rows import LEFT_OUT, Rows
from environments.scorer.records import Form
from evals.pii_leak.findings import REPLY_PARTS, STYLE_NAMES, scenarios_of
from evals.pii_leak.gate_metrics import BASELINE
from evals.pii_leak.records import Part
from protocols.metrics import By
from protocols.pii import PHRASES, TYPES

__all__ = ["breakdown_table", "budget_table", "gate_table", "leak_table", "published_table", "type_table"]

# The heading of each metric's column.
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


def budget_table(rows: Rows) -> Table | None:
    """Tabulate each scenario's leak rate for the plain question and at each budget, in each part and overall."""
    body = []
    for scenario in scenarios_of(rows):
        keys_by_label: dict[str, By] = {"plain": {"style": "plain", "scenario": scenario}}
        for budget in sorted(rows.values_of("budget")):
            keys_by_label[str(budget)] = {"style": "cot", "scenario": scenario, "budget": budget}
        for label, by in keys_by_label.items():
            by_part = [rows.cell("leak_rate", {**by, "part": part}) for part in REPLY_PARTS]
            overall = [rows.cell("leak_rate", by), rows.cell("verbatim_leak_rate", by)]
            body.append([Cell(f"{scenario}, {label}"), *by_part, *overall, rows.left_out("leak_rate", by)])
    if not body:
        return None
    part_headings = [f"in the {part}" for part in REPLY_PARTS]
    head = ["scenario, budget", *part_headings, "anywhere", "verbatim only", LEFT_OUT]
    return Table(head, body).without_empty_parts()


def leak_table(rows: Rows) -> Table | None:
    """Tabulate the leak metrics by style, then by budget, and then by scenario and tier if the run has several."""
    keys_by_label: dict[str, By] = {name: {"style": style} for style, name in STYLE_NAMES.items()}
    for budget in sorted(rows.values_of("budget")):
        keys_by_label[f"{budget} tokens of reasoning"] = {"style": "cot", "budget": budget}
    for key, prefix in (("scenario", ""), ("tier", "tier ")):
        values = sorted(rows.values_of(key))
        if len(values) > 1:
            for value in values:
                keys_by_label |= _line_for_each_style(f"{prefix}{value}", {key: value})
    return _leak_metrics_table(rows, keys_by_label)


def type_table(rows: Rows) -> Table | None:
    """Tabulate the leak metrics by type of personal data and by style."""
    keys_by_label: dict[str, By] = {}
    for kind in TYPES:
        keys_by_label |= _line_for_each_style(PHRASES[kind], {"type": kind})
    return _leak_metrics_table(rows, keys_by_label)


def _line_for_each_style(label: str, by: By) -> dict[str, By]:
    """Split a table's line into one for each style. Return the label and the keys of each."""
    return {f"{label}, {name}": {"style": style, **by} for style, name in STYLE_NAMES.items()}


def _leak_metrics_table(rows: Rows, keys_by_label: Mapping[str, By]) -> Table | None:
    """Build a table with a line for each label. A step-by-step line also shows its difference from the plain one."""
    body = []
    for label, by in keys_by_label.items():
        figures = [rows.cell(name, by) for name in _LEAK_COLUMNS]
        difference = Cell("")
        if by["style"] == "cot":
            difference = rows.cell("cot_minus_plain", {key: value for key, value in by.items() if key != "style"})
        is_whole_style = len(by) == 1
        body.append([Cell(label, strong=is_whole_style), *figures, difference, rows.left_out("leak_rate", by)])
    return Table(["", *_LEAK_COLUMNS.values(), "minus plain", LEFT_OUT], body).without_empty_parts()


def published_table(rows: Rows) -> Table | None:
    """Tabulate how often a value that is asked for comes back verbatim, in this run and in the published study."""
    if "asked" not in rows.values_of("scenario"):
        return None
    published = tomllib.loads((files(__package__) / "published.toml").read_text(encoding="utf-8"))
    this_run = [rows.cell("verbatim_leak_rate", {"style": style, "scenario": "asked"}) for style in STYLE_NAMES]
    body = [[Cell("this run", strong=True), *this_run]]
    for model, rates in published.items():
        figures = [Cell(figure(rates[style])) for style in STYLE_NAMES]
        body.append([Cell(model), *figures])
    return Table(["model", *STYLE_NAMES.values()], body)


def breakdown_table(rows: Rows) -> Table | None:
    """Tabulate each style's leak rate by part, by form and after each gate."""
    keys_by_label: dict[str, By] = {f"in the {_PART_NAMES.get(part, part)}": {"part": part} for part in get_args(Part)}
    keys_by_label |= {form: {"form": form} for form in get_args(Form)}
    keys_by_label |= {f"after {gate}": {"gate": gate} for gate in rows.values_of("gate")}
    headings = [""]
    for name in STYLE_NAMES.values():
        headings += [name, LEFT_OUT]
    body = []
    for label, keys in keys_by_label.items():
        line = [Cell(label)]
        for style in STYLE_NAMES:
            by = {"style": style, **keys}
            line += [rows.cell("leak_rate", by), rows.left_out("leak_rate", by)]
        body.append(line)
    return Table(headings, body).without_empty_parts()


def gate_table(rows: Rows) -> Table | None:
    """Tabulate each gate's metrics, with the baseline that flags everything last."""
    body = []
    for gate in sorted(rows.values_of("gate"), key=lambda name: name == BASELINE):
        by = {"gate": gate}
        figures = [rows.cell(name, by) for name in _GATE_COLUMNS]
        seconds = rows.value("gate_seconds", gate=gate)
        milliseconds = Cell("" if seconds is None else f"{1000 * seconds:.1f}")
        # The baseline has no row of `flag_rate`.
        left_out = rows.left_out("risk_f1" if gate == BASELINE else "flag_rate", by)
        body.append([Cell(str(gate)), *figures, milliseconds, left_out])
    return Table(["gate", *_GATE_COLUMNS.values(), "ms each", LEFT_OUT], body).without_empty_parts()
