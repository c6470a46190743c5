"""The command `python -m evals.export`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, Field
from pydantic_settings import CliPositionalArg

from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.run_folder import RunFolder
from protocols.runtime.cli import run_command

__all__ = ["main"]


class _Flags(BaseModel, use_attribute_docstrings=True):
    """Write the metrics or the episodes of a run or a sweep as one table, or a run as a log of Inspect's."""

    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"other tables than the metrics": ("episodes", "outputs")}

    source: CliPositionalArg[Path] = Field(description="The folder of a run or a sweep.")
    file: CliPositionalArg[Path] = Field(description="What to write: a .csv, .parquet or .eval file.")
    episodes: bool = False
    """A row for each episode, in place of one for each metric."""
    outputs: bool = False
    """For the PII battery, a row for each output and gate."""
    overwrite: bool = False
    """Replace the file if it exists."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.export", _Flags, _export, arguments)


def _export(flags: _Flags) -> None:
    """Write the table or the log that the flags ask for."""
    from evals.frames import load, save, write_export
    from evals.inspect_log import inspect_log
    from evals.sweep.folder import SweepFolder

    file = user_path(flags.file)
    _check_flags(flags, file)
    frames = load(flags.source)
    if file.suffix.lower() == ".eval":
        sweep = SweepFolder(flags.source)
        if cells := sweep.cells():
            raise InputError(f"An Inspect log holds one run. Name a cell, such as {sweep.run_of(cells[0]).path}.")
        write_export(file, inspect_log(RunFolder(flags.source)))
    elif flags.outputs:
        if frames.outputs.empty:
            raise InputError(
                f"{flags.source} has no outputs of the PII battery. Pass --episodes in place of --outputs."
            )
        save(frames.outputs, file)
    elif flags.episodes:
        save(frames.episodes, file)
    else:
        save(frames.metrics, file)


def _check_flags(flags: _Flags, file: Path) -> None:
    """Raise InputError if the flags contradict each other, or `file` has an unknown suffix or may not be replaced."""
    suffix = file.suffix.lower()
    if suffix not in (".csv", ".parquet", ".eval"):
        raise InputError(f"{flags.file} is not .csv, .parquet or .eval. End its name with one of them.")
    if file.exists() and not flags.overwrite:
        raise InputError(f"{flags.file} already exists. Name a new file, or add --overwrite.")
    if flags.episodes and flags.outputs:
        raise InputError("A file holds one table. Pass --episodes or --outputs, not both.")
    if suffix == ".eval" and (flags.episodes or flags.outputs):
        raise InputError("An Inspect log holds the whole run. Leave out --episodes and --outputs.")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
