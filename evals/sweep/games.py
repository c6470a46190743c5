"""Finds the game that a study names."""

from importlib import import_module
from pathlib import Path
from typing import Any

import environments
import evals
from environments.custom import load_game
from environments.game import Game
from evals.sweep.config import suggestion
from protocols.errors import InputError

__all__ = ["find_game"]


def find_game(name: str) -> tuple[str, type[Game[Any, Any]]]:
    """Take a built-in game by the name of its command, or a user's as `module:Class`. Its name comes back in full."""
    if ":" in name:
        return name, load_game(name)
    # A built-in game is a package that has a module `game`.
    packages = {
        path.parent.name: f"{top.__name__}.{path.parent.name}"
        for top in (environments, evals)
        for path in sorted(Path(top.__path__[0]).glob("*/game.py"))
    }
    if (short := name.replace("-", "_").rpartition(".")[2]) not in packages:
        choices = f"Choose from {', '.join(packages)}, or name your own as module:Class."
        raise InputError(f"there is no game {name!r}. {suggestion(short, packages, choices)}")
    members = vars(import_module(f"{packages[short]}.game")).values()
    return short, next(each for each in members if isinstance(each, type) and vars(each).get("name") == packages[short])
