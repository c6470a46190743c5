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
        game_class = as_game(game)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    flags = combined(RunFlags, game_class.Config, doc=game_class.Config.__doc__)
    is_built_in = ":" not in game_class.name
    program = f"python -m {game_class.name}" if is_built_in else f"python {Path(sys.argv[0]).name}"
    if arguments is None:
        arguments = sys.argv[1:]
    return run_command(program, flags, partial(act, game_class), arguments)


def act(game: type[Game[Any, Any]], flags: RunFlags) -> None:
    """Play a game, or make its dry run, with those of the parsed flags that are its options."""
    from environments.report.console import print_summary
    from environments.runner.dry_run import dry_run, print_plan
    from environments.runner.run import run

    given_options = flags.model_fields_set & game.Config.model_fields.keys()
    config = game.Config(**{name: getattr(flags, name) for name in given_options})
    if flags.dry_run:
        print_plan(dry_run(game, config), flags.print_json)
        return
    result = run(game, config)
    print_summary(result, flags.print_json)
    if result.failure:
        raise CheckFailed(result.failure)
