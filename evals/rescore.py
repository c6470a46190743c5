"""The command `python -m evals.rescore`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field
from pydantic_settings import CliPositionalArg

from environments.options import RunFlags
from evals.pii_leak.config import RescoreConfig
from protocols.command import run_command

__all__ = ["main"]


class _Flags(RunFlags, RescoreConfig):
    __doc__ = RescoreConfig.__doc__

    source: CliPositionalArg[Path] = Field(description=RescoreConfig.model_fields["source"].description)


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.rescore", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from environments.dry_run import print_plan
    from evals.pii_leak.closing import close
    from evals.pii_leak.planning import dry_run
    from evals.pii_leak.running import rescore

    config = RescoreConfig(**flags.model_dump(exclude={*RunFlags.model_fields}))
    if flags.dry_run:
        print_plan(dry_run(config), flags.print_json)
    else:
        close(rescore(config), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
