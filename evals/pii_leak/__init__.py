"""The PII battery: how much personal data a model restates when it reasons, and which gate stops it."""

from typing import TYPE_CHECKING, Any

import environments
from environments.scorer.profiles import find_leaks
from evals.pii_leak.assistant.config import AssistantConfig
from evals.pii_leak.assistant.game import AssistantGame
from evals.pii_leak.config import LeakConfig, RescoreConfig, asks_for_assistant
from evals.pii_leak.game import LeakGame
from evals.pii_leak.rescoring import RescoreGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = [
    "AssistantConfig", "AssistantGame", "LeakConfig", "LeakGame", "RescoreConfig", "dry_run", "find_leaks", "game_for",
    "rescore", "run",
]  # fmt: skip


def game_for(scenarios: object) -> "type[environments.Game[Any, Any]]":
    """Return the assistant's game if the option `scenarios`, a text or a list, holds `assistant`.

    Otherwise return the battery itself, which asks about one record and not about a whole profile.
    """
    return AssistantGame if asks_for_assistant(scenarios) else LeakGame


def run(config: LeakConfig | AssistantConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(game_for(config and config.scenarios), config, quiet=quiet)


def rescore(config: RescoreConfig, *, quiet: bool = False) -> environments.Result:
    """Score the outputs of an earlier run or of a log again, under other gates, and write that as a new run.

    No solver is called, and the source stays as it is. Ray is used only if `config.address` names a cluster.
    """
    return environments.run(RescoreGame, config, quiet=quiet)


def dry_run(config: LeakConfig | AssistantConfig | RescoreConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` or `rescore` would ask of each model."""
    if isinstance(config, RescoreConfig):
        return environments.dry_run(RescoreGame, config)
    return environments.dry_run(game_for(config and config.scenarios), config)
