"""The command `python -m evals.pii_leak`."""

import sys
from collections.abc import Sequence

from pydantic import Field

from evals.pii_leak.config import LeakConfig
from protocols.command import run_command

__all__ = ["main"]


class _Flags(LeakConfig):
    __doc__ = LeakConfig.__doc__

    print_json: bool = Field(False, alias="json")
    """Write the summary to standard output as JSON."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.pii_leak", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from evals.pii_leak.closing import close
    from evals.pii_leak.running import run

    # This class lives in __main__, which actors cannot import.
    close(run(LeakConfig(**flags.model_dump(exclude={"print_json"}))), flags.print_json)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
