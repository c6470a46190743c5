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
    """Import the game that `module:Class` names."""
    return as_game(load_class(name), name)


@cache
def as_game(given: type, name: str = "") -> type[Game[Any, Any]]:
    """Check a user's class, and return it as a subclass of `Game`.

    A class that does not derive from `Game` is wrapped in one that does, and so gets the defaults for the rest.
    """
    name = name or class_name(given)
    if not inspect.iscoroutinefunction(getattr(given, "play", None)):
        raise InputError(f"{name} has no async method 'play'. Write `async def play(self, case, cast)`.")
    if issubclass(given, Game):
        _check_roles(name, given.roles)
        if not (isinstance(given.Config, type) and issubclass(given.Config, RunOptions)):
            raise InputError(f"The Config of {name} must be a subclass of environments.GameOptions.")
        return given

    instance = build_plugin(name, "play", given)
    roles = getattr(instance, "roles", None)
    _check_roles(name, roles)
    if not callable(getattr(instance, "cases", None)):
        raise InputError(f"{name} has no method cases. Write `def cases(self, seed)`.")
    members = {
        "name": name,
        "roles": roles,
        "wrapped_class": given,
        "__module__": given.__module__,
        "__doc__": given.__doc__,
    }
    return types.new_class(given.__qualname__, (_WrappedGame,), exec_body=lambda body: body.update(members))


def _check_roles(name: str, roles: object) -> None:
    """Refuse roles that are not a list of names, or that would clash with an option of every game."""
    if not (isinstance(roles, list | tuple) and all(isinstance(role, str) for role in roles)):
        raise InputError(f'The roles of {name} must be listed in the class, as in roles = ("sender",).')
    if clashes := {*roles} & {*BatteryOptions.model_fields, *TrainingOptions.model_fields}:
        raise InputError(f"{name} has a role named {min(clashes)}, which is an option of every game. Rename it.")


class _WrappedGame(Game[GameOptions, Any]):
    """A game whose rules are those of a user's class that does not derive from `Game`."""

    wrapped_class: ClassVar[type[Any]]

    def __init__(self, config: GameOptions) -> None:
        super().__init__(config)
        self._wrapped: games.Game[Any, Cast] = self.wrapped_class()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the game as its name and options, since no other process could import the class that was made here."""
        return _rebuild, (self.name, vars(self.config))

    def cases(self, seed: int) -> Iterable[Any]:
        return self._wrapped.cases(seed)

    async def play(self, case: Any, cast: Cast) -> Episode:
        return await self._wrapped.play(case, cast)

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        """Use the wrapped class's summary if it has one, and otherwise the default."""
        summarise = getattr(self._wrapped, "summarise", None)
        if summarise is None:
            return super().summarise(episodes)
        return summarise(episodes) or ()


def _rebuild(name: str, options: dict[str, Any]) -> Game[Any, Any]:
    """Build a wrapped game again, in the process that unpickles it."""
    game = load_game(name)
    return game(game.Config(**options))
