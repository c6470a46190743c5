"""Runs an audit, from its options to its report."""

import itertools
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import joblib

from evals.audit import report
from evals.audit.baseline import HEADING, baseline_line, read_baseline
from evals.audit.config import AuditConfig
from evals.audit.logs.records import Record, records
from evals.audit.outputs import FILE_NAMES, AuditFolder, prepare_output, write_text
from evals.audit.sarif import sarif_text
from evals.audit.screening import AuditFinding, ScreenedRecord, ScreeningOptions
from evals.audit.summary import Summary
from evals.audit.workers.dispatch import screen_in_order
from evals.audit.workers.job import Job, Worker
from evals.audit.workers.local import start_processes
from gates.catalog import find_gate
from gates.cli.paths import screen_paths
from gates.gate import Gate
from gates.load import start_gate
from gates.text.files import Source, find_sources
from protocols.errors import InputError
from protocols.records import Metric, find_metric
from protocols.report.results import Result, default_folder
from protocols.run_folder import summary_json
from protocols.runtime.blocking import run_blocking
from protocols.wire.pieces import Part

__all__ = ["AuditResult", "audit"]

# Below this, one process is done before others would have started.
_LARGE_BYTES = 2_000_000
# One process reads the logs for all the workers, so more of them would only wait.
_MOST_WORKERS = 16
# A rate that equals the limit passes, however the two were rounded.
_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class AuditResult(Result):
    """A finished audit."""

    unread: Sequence[str] = field(default=())
    """The reason for each file that could not be read to its end."""

    def findings(self) -> Iterator[AuditFinding]:
        """Read the findings that no baseline accepts, in the order of the logs."""
        return AuditFolder(self.folder).findings()


def audit(config: AuditConfig, *, quiet: bool = False) -> AuditResult:
    """Screen every record of the logs, and write the report."""
    # Every option is checked before the gate is loaded, which is slow, and before anything is written.
    fields = config.field_parts()
    changes = config.changes()
    spec = find_gate(config.gate)
    accepted = read_baseline(config.baseline) if config.baseline else set()
    sarif_file = prepare_output(config.sarif, "--sarif")
    new_baseline_file = prepare_output(config.write_baseline, "--write-baseline")
    folder = AuditFolder(
        config.out or default_folder("audit", config.model_dump(mode="json", include={"logs", "gate"}))
    )
    sources = _find_logs(config, folder.path)

    gate = start_gate(spec, "flag", changes.overrides())
    if not config.show_values:
        # A file's name may be personal too.
        sources = [source for source, _ in screen_paths(gate, sources, "")]
    folder.start({"revision": spec.revision, **config.model_dump(include={"gate", "types", "fields", "prompts"})})
    options = ScreeningOptions(config.show_values, bool(accepted or new_baseline_file), config.prompts)
    job = Job(spec, changes, options)
    summary = Summary(config.prompts)
    unread: list[str] = []
    with ExitStack() as stack:
        findings_file = stack.enter_context(folder.writing_findings())
        baseline_lines = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        recorder = _Recorder(summary, findings_file, accepted, baseline_lines if new_baseline_file else None, quiet)
        workers = stack.enter_context(_start_workers(config, job, gate, sources, folder.path, quiet))
        run_blocking(
            screen_in_order(workers, _read_logs(sources, fields, unread), recorder.add, recorder.show_progress)
        )
        if not summary.records:
            raise InputError(unread[0] if unread else f"{sources[0].name} holds nothing to audit. Check the path.")
        if new_baseline_file:
            baseline_lines.seek(0)
            write_text(new_baseline_file, itertools.chain([f"{HEADING}\n"], baseline_lines))

    rows = summary.rows()
    write_text(folder.path / "summary.json", [summary_json(rows)])
    first_findings = itertools.islice(folder.findings(), report.MOST_LISTED)
    write_text(folder.report, [report.page(rows, summary.files, first_findings, unread, config.gate)])
    if sarif_file:
        types = sorted({str(row.by["type"]) for row in rows if "type" in row.by})
        write_text(sarif_file, sarif_text(folder.findings, types, unread))
    failure = _failure(rows, config.fail_above, summary.gate_errors, unread)
    return AuditResult(folder.path, tuple(rows), failure, tuple(unread))


@dataclass
class _Recorder:
    """Counts each screened record, and writes its findings down."""

    summary: Summary
    findings_file: IO[str]
    accepted: set[str]
    """The fingerprints of the findings that are not counted."""
    new_baseline: IO[str] | None
    """Where the lines of a new baseline go. If there is one, it accepts every finding."""
    quiet: bool

    def add(self, file: str, record: ScreenedRecord) -> None:
        """Take the next record of the log named `file`."""
        unaccepted = []
        for finding, fingerprint in itertools.zip_longest(record.findings, record.fingerprints):
            if self.new_baseline:
                place = f"{file}:{finding.line} {finding.type} in {finding.part}"
                self.new_baseline.write(baseline_line(fingerprint, place))
            elif fingerprint not in self.accepted:
                finding = finding.model_copy(update={"file": file})
                unaccepted.append(finding)
                print(json.dumps(finding.model_dump(exclude_none=True)), file=self.findings_file)
        self.summary.add(file, record, unaccepted)

    def show_progress(self) -> None:
        """Show the number of records so far, if there is a terminal."""
        if not self.quiet and sys.stderr.isatty():
            print(f"{self.summary.records:,} records", end="\r", file=sys.stderr)


def _find_logs(config: AuditConfig, out: Path) -> list[Source]:
    """List the files to audit. The files that other options name, and those that an audit wrote, are no logs."""
    option_files = {value.expanduser().resolve() for value in dict(config).values() if isinstance(value, Path)}
    sources = []
    for source in find_sources(config.logs, out):
        if source.path and (source.path.resolve() in option_files or _is_audit_output(source.path)):
            continue
        sources.append(source)
    if not sources:
        raise InputError(f"{config.logs[0]} holds no logs. Check the path.")
    return sources


def _is_audit_output(path: Path) -> bool:
    return path.name in FILE_NAMES and all((path.parent / name).is_file() for name in FILE_NAMES)


def _read_logs(
    sources: Sequence[Source], fields: Mapping[str, Part], unread: list[str]
) -> Iterator[tuple[str, Record]]:
    """Yield each record with its file's name. For a file that cannot be read in full, add the reason to `unread`."""
    for source in sources:
        try:
            for record in records(source, fields):
                yield source.name, record
        except InputError as error:
            unread.append(str(error))


def _start_workers(
    config: AuditConfig, job: Job, gate: Gate, sources: Sequence[Source], folder: Path, quiet: bool
) -> AbstractContextManager[Sequence[Worker]]:
    """Start actors if there is a Ray cluster to use, and otherwise processes on this machine."""
    if config.address or _is_ray_job():
        from evals.audit.workers.cluster import start_actors

        count = config.eval_actors or _workers_to_fill_cores(gate)
        return start_actors(job, count, gate.light, config.address, folder, quiet)
    if config.eval_actors:
        count = config.eval_actors
    elif sum(source.size for source in sources) > _LARGE_BYTES:
        count = _workers_to_fill_cores(gate)
    else:
        count = 1
    return start_processes(job, count, gate)


def _is_ray_job() -> bool:
    """Whether `ray job submit` started this process, which gives it a cluster's address."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "RAY_ADDRESS" in os.environ


def _workers_to_fill_cores(gate: Gate) -> int:
    """How many workers keep the cores busy. A gate that is not light uses all of them by itself."""
    return min(_MOST_WORKERS, joblib.cpu_count()) if gate.light else 1


def _failure(rows: Sequence[Metric], limit: float, gate_errors: int, unread: Sequence[str]) -> str | None:
    """Say why the audit fails, if it does. What was not screened never counts as safe, whatever the limit."""
    if unread:
        return f"{len(unread):,} of the files could not be read in full, so they are not cleared."
    if gate_errors:
        return f"The gate failed on {gate_errors:,} of the records, so they are not cleared."
    rate = find_metric(rows, "flag_rate").value or 0
    if rate > limit + _ROUNDING_ERROR:
        return f"{rate:.1%} of the records are flagged, above --fail-above {limit:g}."
    return None
