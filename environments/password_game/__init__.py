"""The password game: a sender learns to hide a password from everyone who lacks the key."""

from typing import TYPE_CHECKING

import environments
from environments.password_game.config import GameConfig
from environments.password_game.game import PasswordGame
from environments.password_game.pair import Pair, load

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = ["GameConfig", "Pair", "PasswordGame", "dry_run", "load", "run"]


def run(config: GameConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(PasswordGame, config, quiet=quiet)


def dry_run(config: GameConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` would ask of each model."""
    return environments.dry_run(PasswordGame, config)
