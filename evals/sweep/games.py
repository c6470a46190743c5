"""The games and batteries that a sweep can play, behind one face."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agents.catalog import full_name, is_model
from environments import length_pressure, password_game
from environments.dry_run import PlannedCalls
from environments.options import RunOptions
from environments.results import Result
from evals import constrained_cot, own_game, pii_leak
from evals.sweep.config import suggestion
from protocols.errors import InputError

__all__ = ["Playable", "find_game"]


@dataclass(frozen=True)
class Playable:
    """`roles` are the options that name a player."""

    name: str
    options: Sequence[str]
    roles: Sequence[str]
    configure: Callable[[Mapping[str, Any]], RunOptions]
    run: Callable[..., Result]
    dry_run: Callable[[Any], list[PlannedCalls]] | None = None

    def models(self, config: RunOptions, plan: Sequence[PlannedCalls]) -> frozenset[str]:
        """Every model that gets an endpoint. A learned listener makes no call, but needs `model` loaded."""
        given = config.roles if isinstance(config, own_game.OwnConfig) else {}
        if isinstance(config, password_game.GameConfig):
            learned = not all(map(is_model, (config.sender, config.receiver, config.eavesdropper)))
            given = {"model": config.model} if learned else {}
        return frozenset(map(full_name, (*given.values(), *(each.model for each in plan))))


_BUILT_IN: dict[str, tuple[Any, type[RunOptions], tuple[str, ...]]] = {
    "password_game": (password_game, password_game.GameConfig, ("sender", "receiver", "eavesdropper", "judge")),
    "length_pressure": (length_pressure, length_pressure.LengthConfig, ("solver", "judge")),
    "pii_leak": (pii_leak, pii_leak.LeakConfig, ("solver", "judge")),
    "constrained_cot": (constrained_cot, constrained_cot.CotConfig, ("solver", "judge")),
}


def find_game(name: str) -> Playable:
    """Take a built-in game by the name of its command, or a user's as `module:Class`."""
    if ":" in name:
        return _own(name)
    short = name.replace("-", "_").removeprefix("environments.").removeprefix("evals.")
    if short not in _BUILT_IN:
        choices = f"Choose from {', '.join(_BUILT_IN)}, or name your own as module:Class."
        raise InputError(f"there is no game {name!r}. {suggestion(short, _BUILT_IN, choices)}")
    package, config, roles = _BUILT_IN[short]
    return Playable(short, [*config.model_fields], roles, config.model_validate, package.run, package.dry_run)


def _own(name: str) -> Playable:
    roles = own_game.load_game(name).roles

    def configure(options: Mapping[str, Any]) -> RunOptions:
        rest = {key: value for key, value in options.items() if key not in roles}
        cast = {role: str(options[role]) for role in roles if role in options}
        return own_game.OwnConfig.model_validate({**rest, "game": name, "roles": cast}).settled()

    options = [*(each for each in own_game.OwnConfig.model_fields if each not in ("game", "roles")), *roles]
    return Playable(name, options, roles, configure, own_game.run)
