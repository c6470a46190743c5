"""The command `python -m evals.rescore`, which applies gates to the outputs of an earlier run or of a log."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import Field
from pydantic_settings import CliPositionalArg

from environments.cli import act
from environments.options import RunFlags
from evals.pii_leak.config import RescoreConfig
from evals.pii_leak.rescoring import RescoreGame
from protocols.runtime.cli import run_command

__all__ = ["main"]


class _Flags(RunFlags, RescoreConfig):
    # These are the options of `RescoreConfig`, with its help, and with `source` given by position.
    __doc__ = RescoreConfig.__doc__

    source: CliPositionalArg[Path] = Field(description=RescoreConfig.model_fields["source"].description)


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.rescore", _Flags, partial(act, RescoreGame), arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
