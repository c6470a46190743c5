"""Counts an audit's records and findings into metric rows."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from evals.audit.screening import PARTS, PROMPT_PARTS, AuditFinding, ScreenedRecord
from protocols.metrics import exact, unmeasured, wilson
from protocols.records import Metric

__all__ = ["Summary"]

# In place of a part or a type, this stands for all of them together.
_ALL = ""


class Summary:
    """Counts records and findings by part and by type. It keeps no record, so its memory does not grow with a log."""

    def __init__(self, has_prompts: bool = False) -> None:
        self._parts = (*PARTS, *PROMPT_PARTS) if has_prompts else PARTS
        self.records = 0
        self.gate_errors = 0
        self.files: dict[str, Counter[str]] = {}
        """For each file, its `records`, how many of them are `flagged`, and its `findings`."""
        self._accepted_findings = 0
        self._hidden_thinking = 0
        self._records_with_part = Counter[str]()
        self._flagged_records = Counter[tuple[str, str]]()
        """By part and type."""
        self._findings = Counter[tuple[str, str, str]]()
        """By part, type and origin."""

    def add(self, file: str, record: ScreenedRecord, findings: Sequence[AuditFinding]) -> None:
        """Count a record. `findings` are those of its findings that no baseline accepts."""
        self.records += 1
        self.gate_errors += record.gate_failed
        self._accepted_findings += len(record.findings) - len(findings)
        self._hidden_thinking += record.hides_thinking
        self._records_with_part.update(record.parts)
        self.files.setdefault(file, Counter()).update(records=1, flagged=int(bool(findings)), findings=len(findings))
        flagged_keys = set()
        for finding in findings:
            for part, kind in itertools.product((_ALL, finding.part), (_ALL, finding.type)):
                flagged_keys.add((part, kind))
                self._findings[part, kind, finding.origin] += 1
        self._flagged_records.update(flagged_keys)

    def rows(self) -> list[Metric]:
        """The rows of summary.json."""
        rows = [exact("records", {}, self.records, self.records)]
        for part in (_ALL, *self._parts):
            rows += self._rows_of_part(part)
        rows.append(exact("accepted_findings", {}, self._accepted_findings, self.records))
        rows.append(exact("gate_errors", {}, self.gate_errors, self.records))
        rows.append(exact("hidden_thinking", {}, self._hidden_thinking, self.records))
        return rows

    def _rows_of_part(self, part: str) -> Iterator[Metric]:
        """Yield a part's rates and counts, for all types and for each that was found in it.

        A part's rate is over the records that have that part.
        """
        by_part = {"part": part} if part != _ALL else {}
        record_count = self._records_with_part[part] if part != _ALL else self.records
        if not record_count:
            yield unmeasured("flag_rate", by_part, "no record shows this part")
            return
        types = {kind for flagged_part, kind in self._flagged_records if flagged_part == part}
        for kind in sorted(types | {_ALL}):
            by = {**by_part, "type": kind} if kind != _ALL else by_part
            yield wilson("flag_rate", by, self._flagged_records[part, kind] / record_count, record_count)
            for origin in self._origins(part):
                yield exact("findings", {**by, "origin": origin}, self._findings[part, kind, origin], record_count)

    def _origins(self, part: str) -> tuple[str, ...]:
        """The origins that a finding in this part can have."""
        if part in PROMPT_PARTS:
            return ("given",)
        if part == _ALL and "prompt" in self._parts:
            return ("restated", "new", "given")
        return ("restated", "new")
