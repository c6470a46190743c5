"""Turns a summary's rows and a run's accounts into the notes and table cells that every report has."""

from collections.abc import Sequence

from environments.report.page import Cell, Section, Table, figure, interval
from protocols.metrics import By
from protocols.records import LOSSES, Metric
from protocols.usage import COUNTS, Account

__all__ = [
    "LEFT_OUT", "Rows", "departure_notes", "findings", "label_of", "left_out_cell", "outcome_note", "usage_sections",
    "usage_table",
]  # fmt: skip

_BOOKKEEPING = {"episodes", "unplayed_episodes", "cost_usd", "departed_replies", *COUNTS}


def findings(metrics: Sequence[Metric]) -> list[Metric]:
    """A summary, less its counts of episodes, calls and cost, and of what middleware did."""
    return [row for row in metrics if row.name not in _BOOKKEEPING and "middleware" not in row.by]


def label_of(name: str, by: By) -> str:
    """Name a row for people, as in `leak rate (cot)`."""
    keys = ", ".join(value if isinstance(value, str) else f"{key} {value:g}" for key, value in by.items())
    return f"{name.replace('_', ' ')} ({keys})" if name and keys else name.replace("_", " ") or keys


class Rows:
    """A summary, looked up by name and exact keys."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics = metrics
        self._rows = {(row.name, frozenset(row.by.items())): row for row in metrics}

    def get(self, name: str, **by: str | int | float) -> Metric | None:
        """The row, if there is one."""
        return self._rows.get((name, frozenset(by.items())))

    def value(self, name: str, **by: str | int | float) -> float | None:
        """Its value, if it was measured."""
        return row.value if (row := self.get(name, **by)) else None

    def values_of(self, key: str) -> list[str | int | float]:
        """All that one key takes, in order of appearance."""
        return list(dict.fromkeys(row.by[key] for row in self.metrics if key in row.by))

    def left_out(self, name: str, by: By) -> Cell:
        """The counts beside a figure, in a run that has any."""
        row = self.get("episodes", outcome="scored")
        return left_out_cell(self.get(name, **by) if row and row.value != row.n else None)

    def cell(self, name: str, by: By) -> Cell:
        """A value with its interval, or why there is none."""
        row = self.get(name, **by)
        if row is None:
            return Cell("")
        return Cell("not measurable", row.note or "") if row.value is None else Cell(figure(row.value), interval(row))


LEFT_OUT = " / ".join(LOSSES)
"""The heading for `left_out_cell`."""

_DEPARTURES = {
    "temperature": "The provider took no temperature, and chose its own for {replies}.",
    "prompt": "The server seems to have cut the prompt of {replies}. Give it a larger context.",
    "cut": "The provider wrote past the cap, and {replies} were cut back to it.",
    "served": "Another model than the usual one wrote {replies}, under the same name.",
}
_COLUMNS = {
    "calls": "calls",
    "cached_calls": "from the cache",
    "retries": "retries",
    "failed_calls": "failed",
    "input_tokens": "tokens in",
    "output_tokens": "tokens out",
    "thinking_tokens": "of them thinking",
}


def left_out_cell(row: Metric | None) -> Cell:
    """The counts of the episodes that a figure leaves out."""
    return Cell(" / ".join(f"{row.left_out[each]:,}" for each in LOSSES) if row and row.left_out else "")


def outcome_note(metrics: Sequence[Metric]) -> str:
    """Say how many episodes were not scored, and what else the providers did that a reader would not assume."""
    lost = [row for row in metrics if row.name == "episodes" and row.by["outcome"] != "scored" and row.value]
    counts = ", ".join(f"{row.value:,.0f} {row.by['outcome']}" for row in lost)
    said = (
        f"Of {lost[0].n:,} episodes, these were not scored: {counts}. "
        "A rate's interval covers whatever they would have been."
        if lost
        else "No episode was refused, truncated or failed."
    )
    return " ".join((said, *departure_notes(metrics)))


def departure_notes(metrics: Sequence[Metric]) -> list[str]:
    """A sentence for each way in which a remote model did not do as it was asked."""
    rows = (row for row in metrics if row.name == "departed_replies")
    return [
        _DEPARTURES[str(row.by["how"])].format(replies=f"{row.value:,.0f} of the {row.by['role']}'s {row.n:,} replies")
        for row in rows
    ]


def usage_table(accounts: Sequence[Account]) -> Table | None:
    """Calls, tokens and cost for each role."""
    rows = [
        [
            Cell(account.role, account.model),
            *(Cell(f"{getattr(account, name):,}") for name in _COLUMNS),
            Cell("no price" if account.cost_usd is None else f"${account.cost_usd:,.4f}"),
        ]
        for account in accounts
    ]
    return Table(["role", *_COLUMNS.values(), "cost"], rows) if rows else None


def usage_sections(accounts: Sequence[Account]) -> list[Section]:
    """What was used, and what each provider made of the options."""
    applied = [
        [
            Cell(account.role),
            Cell(f"{each.replies:,}"),
            Cell(", ".join(f"{name} {'not set' if value is None else value}" for name, value in each.settings.items())),
        ]
        for account in accounts
        for each in account.applied
    ]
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
            table=Table(["role", "replies", "settings"], applied) if applied else None,
        ),
    ]
