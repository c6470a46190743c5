"""The parts of a report that every run has: what was left out of its figures, and what its models used."""

from collections.abc import Sequence

from environments.report.page import Cell, Section, Table
from protocols.accounts import Account
from protocols.records import LOSSES, Metric

__all__ = ["LEFT_OUT", "departure_notes", "left_out_cell", "outcome_note", "usage_sections", "usage_table"]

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
        Section("Calls and cost", ["A reply from the cache adds no tokens and no cost."], table=usage_table(accounts)),
        Section(
            "What was really applied",
            ["Each provider has its own control for thinking, and some refuse a temperature."],
            table=Table(["role", "replies", "settings"], applied) if applied else None,
        ),
    ]
