"""The password game: a sender learns to hide a password from everyone who lacks the key."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from environments.password_game.config import GameConfig
    from environments.password_game.pair import Pair, load
    from environments.password_game.running import Result, run

__all__ = ["GameConfig", "Pair", "Result", "load", "run"]

_HOMES = {"GameConfig": "config", "Pair": "pair", "load": "pair", "Result": "running", "run": "running"}


def __getattr__(name: str) -> object:
    """Import on first use, so that `--help` answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
