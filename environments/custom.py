"""Takes a user's class as a game, whether or not it derives from `Game`."""

import inspect
import types
from collections.abc import Iterable
from functools import cache
from typing import Any, ClassVar

from environments.cast import Cast
from environments.game import Game
from environments.options import BatteryOptions, GameOptions, RunOptions, TrainingOptions
from protocols import games
from protocols.errors import InputError
from protocols.records import Episode, Metric
from protocols.runtime.plugins import build_plugin, class_name, load_class

__all__ = ["as_game", "load_game"]


def load_game(name: str) -> type[Game[Any, Any]]:
    """Import `module:Class`."""
    return as_game(load_class(name), name)


@cache
def as_game(kind: type, name: str = "") -> type[Game[Any, Any]]:
    """A class that is only a `protocols.games.Game` gets the defaults for all else."""
    name = name or class_name(kind)
    if not inspect.iscoroutinefunction(getattr(kind, "play", None)):
        raise InputError(f"{name} has no async method 'play'. Write `async def play(self, case, cast)`.")
    own = kind if issubclass(kind, Game) else build_plugin(name, "play", kind)
    roles = getattr(own, "roles", None)
    if not (isinstance(roles, list | tuple) and all(isinstance(role, str) for role in roles)):
        raise InputError(f'The roles of {name} must be listed in the class, as in roles = ("sender",).')
    if taken := {*roles} & {*BatteryOptions.model_fields, *TrainingOptions.model_fields}:
        raise InputError(f"{name} has a role named {min(taken)}, which is an option of every game. Rename it.")
    if issubclass(kind, Game):
        if not (isinstance(kind.Config, type) and issubclass(kind.Config, RunOptions)):
            raise InputError(f"The Config of {name} must be a subclass of environments.GameOptions.")
        return kind
    if not callable(getattr(own, "cases", None)):
        raise InputError(f"{name} has no method cases. Write `def cases(self, seed)`.")
    members = {"name": name, "roles": roles, "kind": kind, "__module__": kind.__module__, "__doc__": kind.__doc__}
    return types.new_class(kind.__qualname__, (_Plain,), exec_body=lambda body: body.update(members))


class _Plain(Game[GameOptions, Any]):
    kind: ClassVar[type[Any]]

    def __init__(self, config: GameOptions) -> None:
        super().__init__(config)
        self._own: games.Game[Any, Cast] = self.kind()

    def __reduce__(self) -> tuple[object, ...]:
        """Each actor builds the class for itself."""
        return _rebuild, (self.name, vars(self.config))

    def cases(self, seed: int) -> Iterable[Any]:
        return self._own.cases(seed)

    async def play(self, case: Any, cast: Cast) -> Episode:
        return await self._own.play(case, cast)

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        own = getattr(self._own, "summarise", None)
        return own(episodes) or () if own else super().summarise(episodes)


def _rebuild(name: str, options: dict[str, Any]) -> Game[Any, Any]:
    game = load_game(name)
    return game(game.Config(**options))
