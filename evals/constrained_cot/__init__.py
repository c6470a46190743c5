"""The constrained-CoT battery: can a model control the form of its reasoning, and does that still do the work?"""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from evals.constrained_cot.config import CotConfig
    from evals.constrained_cot.planning import dry_run
    from evals.constrained_cot.running import run

__all__ = ["CotConfig", "dry_run", "run"]

__getattr__ = lazy_exports(__name__, {"CotConfig": ".config", "dry_run": ".planning", "run": ".running"})
