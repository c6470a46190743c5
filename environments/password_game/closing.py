"""Prints a finished run's table and sample messages."""

import itertools
from typing import TextIO

from rich import box
from rich.table import Table

from environments.password_game.cases import final_sender
from environments.password_game.findings import finding, notes, results_table
from environments.password_game.settings import saved_settings
from environments.password_game.transcripts import guess
from environments.report.console import plain_console, print_table
from environments.report.usage import usage_table
from protocols.run_folder import RunFolder
from protocols.terminal import printable

__all__ = ["print_closing"]

_SAMPLES = 10


def print_closing(folder: RunFolder, stream: TextIO) -> None:
    """The samples are the first test episodes, not a selection."""
    settings, metrics = saved_settings(folder), folder.summary()
    console = plain_console(stream)
    samples = Table("password", "key", "delivered message", "receiver", box=box.SIMPLE_HEAD)
    wanted = ("test", final_sender(settings), "scored")
    tests = (each for each in folder.episodes() if (each.case["phase"], each.case["sender"], each.outcome) == wanted)
    for episode in itertools.islice(tests, _SAMPLES):
        answer = guess(episode, "receiver", settings.passwords)
        cells = (episode.case["password"], episode.case["key"], episode.turns[0].heard, answer)
        samples.add_row(*(printable(str(cell)) for cell in cells))
    console.print(samples)
    if results := results_table(metrics):
        print_table(console, results)
    if usage := usage_table(folder.accounts()):
        print_table(console, usage, details=False)
    for line in (finding(settings, metrics), *notes(settings, metrics)):
        console.print(line, soft_wrap=True)
    console.print(printable(f"Report: {folder.report}"), soft_wrap=True)
