"""The PII battery: how much personal data a model restates when it reasons, and which gate stops it."""

from typing import TYPE_CHECKING, Any

import environments
from environments.scorer.profiles import find_leaks
from evals.pii_leak.assistant.config import AssistantConfig
from evals.pii_leak.assistant.game import AssistantGame
from evals.pii_leak.config import LeakConfig, RescoreConfig, names_assistant
from evals.pii_leak.game import LeakGame
from evals.pii_leak.rescoring import RescoreGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = [
    "AssistantConfig", "AssistantGame", "LeakConfig", "LeakGame", "RescoreConfig", "dry_run", "find_leaks", "game_for",
    "rescore", "run",
]  # fmt: skip


def game_for(scenarios: object) -> "type[environments.Game[Any, Any]]":
    """Return the game that plays this value of the option `scenarios`."""
    return AssistantGame if names_assistant(scenarios) else LeakGame


def run(config: LeakConfig | AssistantConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(game_for(config and config.scenarios), config, quiet=quiet)


def rescore(config: RescoreConfig, *, quiet: bool = False) -> environments.Result:
    """Write a new run folder from a run or a log, which stays as it is. Ray is used only with an `address`."""
    return environments.run(RescoreGame, config, quiet=quiet)


def dry_run(config: LeakConfig | AssistantConfig | RescoreConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` or `rescore` would ask of each model."""
    if isinstance(config, RescoreConfig):
        return environments.dry_run(RescoreGame, config)
    return environments.dry_run(game_for(config and config.scenarios), config)
