"""The command `python -m environments.length_pressure`."""

import sys
from collections.abc import Sequence

from environments.length_pressure.config import LengthConfig
from environments.options import RunFlags
from protocols.command import run_command

__all__ = ["main"]


class _Flags(RunFlags, LengthConfig):
    __doc__ = LengthConfig.__doc__


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m environments.length_pressure", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from environments.dry_run import print_plan
    from environments.length_pressure import dry_run, run
    from environments.length_pressure.report import print_report

    config = LengthConfig(**flags.model_dump(exclude={*RunFlags.model_fields}, exclude_unset=True))
    if flags.dry_run:
        print_plan(dry_run(config), flags.print_json)
    else:
        print_report(run(config), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
