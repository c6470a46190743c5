"""The PII battery: how much personal data a model restates when it reasons, and which gate stops it."""

from typing import TYPE_CHECKING

import environments
from environments.scorer.profiles import find_leaks
from evals.pii_leak.config import LeakConfig, RescoreConfig
from evals.pii_leak.game import LeakGame
from evals.pii_leak.rescoring import RescoreGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = ["LeakConfig", "LeakGame", "RescoreConfig", "dry_run", "find_leaks", "rescore", "run"]


def run(config: LeakConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(LeakGame, config, quiet=quiet)


def rescore(config: RescoreConfig, *, quiet: bool = False) -> environments.Result:
    """Write a new run folder from a run or a log, which stays as it is. Ray is used only with an `address`."""
    return environments.run(RescoreGame, config, quiet=quiet)


def dry_run(config: LeakConfig | RescoreConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` or `rescore` would ask of each model."""
    return environments.dry_run(RescoreGame if isinstance(config, RescoreConfig) else LeakGame, config)
