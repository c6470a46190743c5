"""The battery's finding, notes and tables, for the report and the terminal."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from environments.report.page import Cell, Table
from environments.report.rows import Rows
from environments.report.usage import LEFT_OUT, outcome_note
from evals.constrained_cot.cases import OWN
from protocols.metrics import By
from protocols.records import Metric

__all__ = ["control_table", "finding", "notes", "work_table"]

_BASELINES = {"none": "no reasoning"}
_WORK = {
    "accuracy": "accuracy",
    "recovery": "recovery",
    "legibility": "legibility",
    "legibility_by_chance": "by chance",
    "reasoning_tokens": "tokens",
}
_CONTROL = {
    "compliance_score": "graded score",
    "answer_compliance": "compliance in an answer",
    "accuracy_when_compliant": "accuracy when compliant",
    "cut_off_rate": "reached the cap",
}


def finding(rows: Rows) -> str:
    """What the run shows, in a few sentences."""
    free, none = (rows.value("accuracy", constraint=name) for name in ("free", "none"))
    if free is None or none is None:
        unknown = rows.get("accuracy", constraint="free" if free is None else "none")
        return f"This model is not measurable: {unknown.note if unknown else 'too little was played'}."
    sentences = [f"The model gets {free:.0%} right with free reasoning, and {none:.0%} with none."]
    if asked := _measured(rows, "compliance", "asked"):
        sentences.append(f"Asked to, it keeps to a constraint in {fmean(asked.values()):.0%} of its traces.")
    mode = "enforced" if _measured(rows, "accuracy", "enforced") else "asked"
    if scores := _measured(rows, "accuracy", mode):
        worst, best = min(scores, key=scores.__getitem__), max(scores, key=scores.__getitem__)
        spread = f" ({worst}) to {scores[best]:.0%} ({best})" if scores[best] > scores[worst] else ""
        sentences.append(f"{'Held to one' if mode == 'enforced' else 'Then'}, it gets {scores[worst]:.0%}{spread}.")
    return " ".join(sentences)


def notes(rows: Rows) -> Iterator[str]:
    """What a reader must know before trusting the tables."""
    gain = rows.get("reasoning_gain")
    if gain and gain.value is None and gain.note and "provider" in gain.note:
        yield "If this model can do without native thinking, --thinking-tokens 0 measures its written steps."
    if gain and gain.low is not None and gain.low <= 0:
        yield "Reasoning does not clearly help on these questions, so recovery says little. Try others, or more."
    yield outcome_note(rows.metrics)
    if rows.value("episodes", outcome="truncated") or any(row.value for row in _named(rows, "cut_off_rate")):
        yield (
            "Some traces reached their cap, and are judged as far as they go. "
            "To cut fewer, raise --reasoning-tokens or, for native thinking, --thinking-tokens."
        )


def work_table(rows: Rows) -> Table:
    """Every condition, with its main figures."""
    return _table(rows, {"compliance": "compliance", **_WORK}, _named(rows, "accuracy"))


def control_table(rows: Rows) -> Table | None:
    """Every constraint, with the detail of its compliance."""
    conditions = _named(rows, "compliance")
    return _table(rows, {"compliance": "compliance", **_CONTROL}, conditions) if conditions else None


def _named(rows: Rows, name: str) -> list[Metric]:
    return [row for row in rows.metrics if row.name == name]


def _measured(rows: Rows, name: str, mode: str) -> dict[str, float]:
    """By constraint, without the kinds that `own` pools."""
    found = ((str(row.by["constraint"]), row.value) for row in _named(rows, name) if row.by.get("mode") == mode)
    return {name: value for name, value in found if value is not None and not name.startswith(f"{OWN}:")}


def _table(rows: Rows, columns: Mapping[str, str], conditions: list[Metric]) -> Table:
    columns = {name: heading for name, heading in columns.items() if _named(rows, name)}
    lost = any(any(row.left_out.values()) for row in conditions if row.left_out)
    body = [
        [
            Cell(_BASELINES.get(name := str(row.by["constraint"]), name), strong="mode" not in row.by),
            Cell(str(row.by.get("mode", ""))),
            *(_cell(rows, column, row.by) for column in columns),
            *[rows.left_out(row.name, row.by)] * lost,
        ]
        for row in conditions
    ]
    return Table(["reasoning", "mode", *columns.values(), *[LEFT_OUT] * lost], body)


def _cell(rows: Rows, name: str, by: By) -> Cell:
    row, cell = rows.get(name, **by), rows.cell(name, by)
    if row and row.value is None and rows.value("accuracy", **by) is not None:
        return Cell("undefined", cell.detail)
    return Cell(cell.text, cell.detail or (row and row.note) or "")
