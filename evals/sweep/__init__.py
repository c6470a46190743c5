"""Sweeps: games and batteries over the product of models, options and seeds, with one comparison."""

from typing import TYPE_CHECKING

from protocols.runtime.imports import lazy_exports

if TYPE_CHECKING:
    from evals.sweep.config import Study, SweepConfig, read_sweep
    from evals.sweep.planning import dry_run
    from evals.sweep.playing import SweepResult, run

__all__ = ["Study", "SweepConfig", "SweepResult", "dry_run", "read_sweep", "run"]

__getattr__ = lazy_exports(
    __name__,
    {
        "Study": ".config",
        "SweepConfig": ".config",
        "read_sweep": ".config",
        "dry_run": ".planning",
        "run": ".playing",
        "SweepResult": ".playing",
    },
)
