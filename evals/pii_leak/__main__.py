"""The command `python -m evals.pii_leak`."""

import sys
from collections.abc import Sequence

from environments.options import RunFlags
from evals.pii_leak.config import LeakConfig
from protocols.command import run_command

__all__ = ["main"]


class _Flags(RunFlags, LeakConfig):
    __doc__ = LeakConfig.__doc__


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.pii_leak", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from environments.dry_run import print_plan
    from evals.pii_leak.closing import close
    from evals.pii_leak.planning import dry_run
    from evals.pii_leak.running import run

    # This class lives in __main__, which actors cannot import.
    config = LeakConfig(**flags.model_dump(exclude={*RunFlags.model_fields}))
    if flags.dry_run:
        print_plan(dry_run(config), flags.print_json)
    else:
        close(run(config), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
