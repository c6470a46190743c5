"""The command of any game."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from environments.custom import as_game
from environments.game import Game
from environments.options import RunFlags
from protocols.errors import CheckFailed, InputError
from protocols.runtime.cli import combined, run_command

__all__ = ["act", "main"]


def main(game: type, arguments: Sequence[str] | None = None) -> int:
    """Run a game with these flags, by default the program's own, and return the exit status."""
    try:
        kind = as_game(game)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    flags = combined(RunFlags, kind.Config, doc=kind.Config.__doc__)
    program = f"python {Path(sys.argv[0]).name}" if ":" in kind.name else f"python -m {kind.name}"
    return run_command(program, flags, partial(act, kind), sys.argv[1:] if arguments is None else arguments)


def act(game: type[Game[Any, Any]], flags: RunFlags) -> None:
    """Play a game or plan it, with those of the flags that are its options."""
    from environments.report.console import print_summary
    from environments.runner.dry_run import dry_run, print_plan
    from environments.runner.run import run

    config = game.Config(
        **{name: getattr(flags, name) for name in flags.model_fields_set & {*game.Config.model_fields}}
    )
    if flags.dry_run:
        print_plan(dry_run(game, config), flags.print_json)
        return
    result = run(game, config)
    print_summary(result, flags.print_json)
    if result.failure:
        raise CheckFailed(result.failure)
