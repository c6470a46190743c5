"""The constrained-CoT battery: can a model control the form of its reasoning, and does that still do the work?"""

from typing import TYPE_CHECKING

import environments
from evals.constrained_cot.config import CotConfig
from evals.constrained_cot.game import CotGame

if TYPE_CHECKING:
    from environments.runner.dry_run import PlannedCalls

__all__ = ["CotConfig", "CotGame", "dry_run", "run"]


def run(config: CotConfig | None = None, *, quiet: bool = False) -> environments.Result:
    """Play and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    return environments.run(CotGame, config, quiet=quiet)


def dry_run(config: CotConfig | None = None) -> "list[PlannedCalls]":
    """Say what `run` would ask of each model."""
    return environments.dry_run(CotGame, config)
