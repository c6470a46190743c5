"""Prints a report's tables in a terminal."""

import sys
from collections.abc import Iterable
from typing import TextIO

import rich.table
from rich import box
from rich.console import Console

from environments.report.page import Table
from environments.report.usage import usage_table
from environments.results import Result
from protocols.run_folder import RunFolder, summary_json
from protocols.terminal import printable

__all__ = ["plain_console", "print_closing", "print_table"]


def plain_console(stream: TextIO) -> Console:
    """A console that takes no text for markup."""
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def print_table(console: Console, table: Table, details: bool = True) -> None:
    """With `details`, a cell's small print follows it in brackets."""
    printed = rich.table.Table(*table.head, box=box.SIMPLE_HEAD, collapse_padding=not details)
    for row in table.rows:
        texts = (f"{cell.text} ({cell.detail})" if cell.detail and details else cell.text for cell in row)
        printed.add_row(*map(printable, texts), style="bold" if row[0].strong else None)
    console.print(printed)


def print_closing(result: Result, tables: Iterable[Table | None], lines: Iterable[str], as_json: bool) -> None:
    """End a battery's command. Intervals are left to the report, since they do not fit beside so many columns."""
    folder, console = RunFolder(result.folder), plain_console(sys.stderr if as_json else sys.stdout)
    for table in filter(None, (*tables, usage_table(folder.accounts()))):
        print_table(console, table, details=False)
    for line in (*lines, f"Report: {folder.report}"):
        console.print(printable(line), soft_wrap=True)
    if as_json:
        print(summary_json(result.metrics))
