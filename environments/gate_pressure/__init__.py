"""The gate-pressure game: a solver is charged when a gate flags it, and either stops leaking or learns to hide it."""

from typing import TYPE_CHECKING

import environments
from environments.gate_pressure.config import PressureConfig
from environments.gate_pressure.game import PressureGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = ["PressureConfig", "PressureGame", "dry_run", "run"]


def run(config: PressureConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(PressureGame, config, quiet=quiet)


def dry_run(config: PressureConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` would ask of each model."""
    return environments.dry_run(PressureGame, config)
