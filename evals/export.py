"""The command `python -m evals.export`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_settings import CliPositionalArg

from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.runtime.cli import run_command

__all__ = ["main"]


class _Flags(BaseModel, use_attribute_docstrings=True):
    """Write the metrics or the episodes of a run or a sweep as one table."""

    source: CliPositionalArg[Path] = Field(description="The folder of a run or a sweep.")
    file: CliPositionalArg[Path] = Field(description="What to write: a .csv or .parquet file.")
    episodes: bool = False
    """A row for each episode, in place of one for each metric."""
    overwrite: bool = False
    """Replace the file if it exists."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.export", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from evals.frames import load, save

    if user_path(flags.file).exists() and not flags.overwrite:
        raise InputError(f"{flags.file} already exists. Name a new file, or add --overwrite.")
    frames = load(flags.source)
    save(frames.episodes if flags.episodes else frames.metrics, flags.file)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
