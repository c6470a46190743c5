"""What a worker is given, and what it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from evals.audit.logs.records import Record
from evals.audit.screening import Auditor, ScreenedRecord, ScreeningOptions
from gates.catalog import GateSpec
from gates.cli.options import Changes
from gates.load import start_gate

__all__ = ["Job", "Worker"]


class Worker(Protocol):
    """Screens records, in this process or in another."""

    async def screen(self, records: Sequence[Record]) -> list[ScreenedRecord]:
        """Return the result for each record, in order."""


@dataclass(frozen=True)
class Job:
    """All that another process needs in order to screen records as this one would."""

    spec: GateSpec
    changes: Changes
    options: ScreeningOptions

    def load_auditor(self) -> Auditor:
        """Load the gate, and return an auditor that uses it."""
        return Auditor(start_gate(self.spec, "flag", self.changes.overrides()), self.options)
