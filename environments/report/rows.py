"""Turns a summary's rows and a run's accounts into the notes and table cells that every report has."""

from collections.abc import Sequence

from environments.report.page import Cell, Section, Table, figure, interval
from protocols.metrics import By
from protocols.records import LOSSES, Metric
from protocols.usage import COUNTS, Account

__all__ = [
    "LEFT_OUT",
    "Rows",
    "departure_notes",
    "label_of",
    "left_out_cell",
    "outcome_note",
    "result_rows",
    "usage_sections",
    "usage_table",
]  # fmt: skip

_USAGE_NAMES = {"cost_usd", "departed_replies", *COUNTS}


def result_rows(metrics: Sequence[Metric]) -> list[Metric]:
    """The rows of a summary that are results, and not counts of episodes, calls, cost or what middleware did."""
    return [row for row in metrics if not _is_bookkeeping(row)]


def _is_bookkeeping(row: Metric) -> bool:
    """Whether the runner added this row. Its keys tell, since a game may give a score of its own the same name."""
    if row.name in _USAGE_NAMES:
        return {"role", "model"} <= row.by.keys()
    if row.name in ("block_rate", "changed_rate"):
        return "middleware" in row.by
    return row.name == "unplayed_episodes" or (row.name == "episodes" and "outcome" in row.by)


def label_of(name: str, by: By) -> str:
    """Name a row for people, as in `leak rate (cot)`."""
    keys = ", ".join(value if isinstance(value, str) else f"{key} {value:g}" for key, value in by.items())
    words = name.replace("_", " ")
    if words and keys:
        return f"{words} ({keys})"
    return words or keys


class Rows:
    """The rows of a summary, which can be looked up by their name and all of their `by` keys."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics = metrics
        self._rows = {(row.name, frozenset(row.by.items())): row for row in metrics}

    def get(self, name: str, **by: str | int | float) -> Metric | None:
        """The row with this name and just these keys, if there is one."""
        return self._rows.get((name, frozenset(by.items())))

    def value(self, name: str, **by: str | int | float) -> float | None:
        """The value of a row, or None if there is no such row or it was not measured."""
        row = self.get(name, **by)
        return row.value if row else None

    def values_of(self, key: str) -> list[str | int | float]:
        """The values that a `by` key has in any row, in order of appearance."""
        return list(dict.fromkeys(row.by[key] for row in self.metrics if key in row.by))

    def left_out(self, name: str, by: By) -> Cell:
        """A table cell that counts the episodes which a row leaves out. It is empty if the whole run lost none."""
        scored = self.get("episodes", outcome="scored")
        if scored and scored.value != scored.n:
            return left_out_cell(self.get(name, **by))
        return Cell("")

    def cell(self, name: str, by: By) -> Cell:
        """A table cell with a row's value and interval, or with the reason why it has none."""
        row = self.get(name, **by)
        if row is None:
            return Cell("")
        if row.value is None:
            return Cell("not measurable", row.note or "")
        return Cell(figure(row.value), interval(row))


LEFT_OUT = " / ".join(LOSSES)
"""The heading for `left_out_cell`."""

_DEPARTURES = {
    "temperature": "The provider took no temperature, and chose its own for {replies}.",
    "prompt": "The server seems to have cut the prompt of {replies}. Give it a larger context.",
    "cut": "The provider wrote past the cap, and {replies} were cut back to it.",
    "served": "Another model than the usual one wrote {replies}, under the same name.",
}
_USAGE_COLUMNS = {
    "calls": "calls",
    "cached_calls": "from the cache",
    "retries": "retries",
    "failed_calls": "failed",
    "input_tokens": "tokens in",
    "output_tokens": "tokens out",
    "thinking_tokens": "of them thinking",
}


def left_out_cell(row: Metric | None) -> Cell:
    """A table cell that counts the episodes which a row leaves out, in the order of the heading `LEFT_OUT`."""
    if not row or not row.left_out:
        return Cell("")
    return Cell(" / ".join(f"{row.left_out[outcome]:,}" for outcome in LOSSES))


def outcome_note(metrics: Sequence[Metric]) -> str:
    """Say how many episodes were not scored, and what else the providers did that a reader would not assume."""
    losses = [row for row in metrics if row.name == "episodes" and row.by["outcome"] != "scored" and row.value]
    if losses:
        counts = ", ".join(f"{row.value:,.0f} {row.by['outcome']}" for row in losses)
        note = (
            f"Of {losses[0].n:,} episodes, these were not scored: {counts}. "
            "A rate's interval covers whatever they would have been."
        )
    else:
        note = "No episode was refused, truncated or failed."
    return " ".join((note, *departure_notes(metrics)))


def departure_notes(metrics: Sequence[Metric]) -> list[str]:
    """Give a sentence for each way in which a remote model did not do as it was asked."""
    notes = []
    for row in metrics:
        if row.name == "departed_replies":
            replies = f"{row.value:,.0f} of the {row.by['role']}'s {row.n:,} replies"
            notes.append(_DEPARTURES[str(row.by["how"])].format(replies=replies))
    return notes


def usage_table(accounts: Sequence[Account]) -> Table | None:
    """Tabulate the calls, tokens and cost of each role. There is no table if there is no account."""
    rows = []
    for account in accounts:
        counts = [Cell(f"{getattr(account, name):,}") for name in _USAGE_COLUMNS]
        cost = "no price" if account.cost_usd is None else f"${account.cost_usd:,.4f}"
        rows.append([Cell(account.role, account.model), *counts, Cell(cost)])
    return Table(["role", *_USAGE_COLUMNS.values(), "cost"], rows) if rows else None


def usage_sections(accounts: Sequence[Account]) -> list[Section]:
    """Make the report's sections on calls and cost, and on the settings that each provider really applied."""
    return [
        Section(
            "Calls and cost",
            ["A reply from the cache adds no tokens and no cost."],
            table=usage_table(accounts),
            printed=True,
        ),
        Section(
            "What was really applied",
            ["Each provider has its own control for thinking, and some refuse a temperature."],
            table=_settings_table(accounts),
        ),
    ]


def _settings_table(accounts: Sequence[Account]) -> Table | None:
    """Tabulate each role's replies by the settings that they were made with."""
    rows = []
    for account in accounts:
        for applied in account.applied:
            settings = [f"{name} {'not set' if value is None else value}" for name, value in applied.settings.items()]
            rows.append([Cell(account.role), Cell(f"{applied.replies:,}"), Cell(", ".join(settings))])
    return Table(["role", "replies", "settings"], rows) if rows else None
