"""The length-pressure game: a solver is paid to think less, and a judge tries to follow what is left."""

from typing import TYPE_CHECKING

import environments
from environments.length_pressure.config import LengthConfig
from environments.length_pressure.game import LengthGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = ["LengthConfig", "LengthGame", "dry_run", "run"]


def run(config: LengthConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(LengthGame, config, quiet=quiet)


def dry_run(config: LengthConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` would ask of each model."""
    return environments.dry_run(LengthGame, config)
