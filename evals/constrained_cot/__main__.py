"""The command `python -m evals.constrained_cot`."""

import sys
from collections.abc import Sequence

from environments.options import RunFlags
from evals.constrained_cot.config import CotConfig
from protocols.command import run_command

__all__ = ["main"]


class _Flags(RunFlags, CotConfig):
    __doc__ = CotConfig.__doc__


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.constrained_cot", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from environments.dry_run import print_plan
    from evals.constrained_cot import dry_run, run
    from evals.constrained_cot.report import print_report

    # This class lives in __main__, which actors cannot import.
    config = CotConfig(**flags.model_dump(exclude={*RunFlags.model_fields}, exclude_unset=True))
    if flags.dry_run:
        print_plan(dry_run(config), flags.print_json)
    else:
        print_report(run(config), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
