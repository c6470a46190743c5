"""Sweeps: games and batteries over the product of models, options and seeds, with one comparison."""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from evals.sweep.config import Study, SweepConfig, read_sweep
    from evals.sweep.planning import dry_run
    from evals.sweep.running import SweepResult, run

__all__ = ["Study", "SweepConfig", "SweepResult", "dry_run", "read_sweep", "run"]

__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys(("Study", "SweepConfig", "read_sweep"), ".config")
    | {"dry_run": ".planning", "run": ".running", "SweepResult": ".running"},
)
