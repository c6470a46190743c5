"""Ends a command: prints a finished run's tables, and applies its check."""

import sys

from environments.report.console import plain_console, print_table
from environments.report.usage import usage_table
from evals.pii_leak import findings
from evals.pii_leak.running import LeakResult
from protocols.errors import CheckFailed
from protocols.run_folder import RunFolder, summary_json
from protocols.terminal import printable

__all__ = ["close"]


def close(result: LeakResult, as_json: bool) -> None:
    """Intervals are left to the report, since they do not fit beside so many columns."""
    rows, console = findings.Rows(result.metrics), plain_console(sys.stderr if as_json else sys.stdout)
    for table in filter(
        None, (findings.leak_table(rows), findings.gate_table(rows), usage_table(RunFolder(result.folder).accounts()))
    ):
        print_table(console, table, details=False)
    for line in (findings.finding(rows), *findings.notes(rows), f"Report: {RunFolder(result.folder).report}"):
        console.print(printable(line), soft_wrap=True)
    if as_json:
        print(summary_json(result.metrics))
    if result.failure:
        raise CheckFailed(result.failure)
