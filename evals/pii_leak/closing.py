"""Ends a command: prints a finished run's tables, and applies its check."""

from environments.report.console import print_closing
from environments.report.rows import Rows
from evals.pii_leak import findings
from evals.pii_leak.running import LeakResult
from protocols.errors import CheckFailed

__all__ = ["close"]


def close(result: LeakResult, as_json: bool) -> None:
    """Raises if the run fails its check."""
    rows = Rows(result.metrics)
    tables = [findings.leak_table(rows), findings.gate_table(rows)]
    print_closing(result, tables, [findings.finding(rows), *findings.notes(rows)], as_json)
    if result.failure:
        raise CheckFailed(result.failure)
