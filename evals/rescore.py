"""The command `python -m evals.rescore`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field
from pydantic_settings import CliPositionalArg

from evals.pii_leak.config import RescoreConfig
from protocols.command import run_command

__all__ = ["main"]


class _Flags(RescoreConfig):
    __doc__ = RescoreConfig.__doc__

    source: CliPositionalArg[Path] = Field(description=RescoreConfig.model_fields["source"].description)
    print_json: bool = Field(False, alias="json")
    """Write the summary to standard output as JSON."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.rescore", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from evals.pii_leak.closing import close
    from evals.pii_leak.running import rescore

    close(rescore(flags), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
