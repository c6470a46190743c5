"""The password game: a sender learns to hide a password from everyone who lacks the key."""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from environments.password_game.config import GameConfig
    from environments.password_game.pair import Pair, load
    from environments.password_game.planning import dry_run
    from environments.password_game.running import run
    from environments.results import Result

__all__ = ["GameConfig", "Pair", "Result", "dry_run", "load", "run"]

__getattr__ = lazy_exports(
    __name__,
    {
        "GameConfig": ".config",
        "Pair": ".pair",
        "load": ".pair",
        "Result": "..results",
        "run": ".running",
        "dry_run": ".planning",
    },
)
