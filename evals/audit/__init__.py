"""Audits logs of a model's calls for personal data."""

from typing import TYPE_CHECKING

from protocols.runtime.imports import lazy_exports

if TYPE_CHECKING:
    from evals.audit.config import AuditConfig
    from evals.audit.run import AuditResult, audit

__all__ = ["AuditConfig", "AuditResult", "audit"]

__getattr__ = lazy_exports(__name__, {"AuditConfig": ".config", "AuditResult": ".run", "audit": ".run"})
