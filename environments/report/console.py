"""Prints the end of a game's command."""

import sys

from protocols.report.console import plain_console, print_table
from protocols.report.results import Result
from protocols.run_folder import RunFolder, summary_json
from protocols.runtime.terminal import printable

__all__ = ["print_summary"]


def print_summary(result: Result, as_json: bool) -> None:
    """Print a run's tables, finding and notes. With `as_json`, they go to standard error and JSON to the output."""
    assert result.report
    report = result.report
    console = plain_console(sys.stderr if as_json else sys.stdout)
    for section in report.sections:
        if section.printed and section.table:
            print_table(console, section.table)
    for line in (report.finding, *report.notes, f"Report: {RunFolder(result.folder).report}"):
        console.print(printable(line), soft_wrap=True)
    if as_json:
        print(summary_json(result.metrics))
