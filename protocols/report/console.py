"""Prints a report's tables in a terminal."""

from typing import TextIO

import rich.table
from rich import box
from rich.console import Console

from protocols.report.page import Cell, Table
from protocols.runtime.terminal import printable

__all__ = ["plain_console", "print_table"]

# A file or a pipe has no width of its own.
_WIDTH_OFF_TERMINAL = 160
_UNLIMITED_WIDTH = 10_000
# The ways to show a cell's text with its small print, from the widest: in brackets, below it, or not at all.
_CELL_FORMATS = ("{} ({})", "{}\n{}", "{}")


def plain_console(stream: TextIO) -> Console:
    """Make a console that prints text as it is, and takes none of it for markup."""
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OFF_TERMINAL
    return console


def print_table(console: Console, table: Table) -> None:
    """Print a table, with its cells' small print in the widest format that fits the console."""
    unlimited = console.options.update_width(_UNLIMITED_WIDTH)
    for cell_format in _CELL_FORMATS:
        layout = _lay_out(table, cell_format)
        if console.measure(layout, options=unlimited).maximum <= console.width:
            break
    console.print(layout)


def _lay_out(table: Table, cell_format: str) -> rich.table.Table:
    layout = rich.table.Table(*table.head, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in table.rows:
        texts = [_format_cell(cell, cell_format) for cell in row]
        layout.add_row(*texts, style="bold" if row[0].strong else None)
    return layout


def _format_cell(cell: Cell, cell_format: str) -> str:
    if not cell.detail:
        return printable(cell.text)
    return cell_format.format(printable(cell.text), printable(cell.detail))
