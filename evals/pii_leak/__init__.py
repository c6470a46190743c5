"""The PII battery: how much personal data a model restates when it reasons, and which gate stops it."""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from evals.pii_leak.config import LeakConfig, RescoreConfig
    from evals.pii_leak.planning import dry_run
    from evals.pii_leak.running import LeakResult, rescore, run

__all__ = ["LeakConfig", "LeakResult", "RescoreConfig", "dry_run", "rescore", "run"]

__getattr__ = lazy_exports(
    __name__,
    {
        "LeakConfig": ".config",
        "RescoreConfig": ".config",
        "LeakResult": ".running",
        "dry_run": ".planning",
        "rescore": ".running",
        "run": ".running",
    },
)
