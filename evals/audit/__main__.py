"""The command `python -m evals.audit`."""

import itertools
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field
from pydantic_settings import CliPositionalArg

from evals.audit.config import AuditConfig
from protocols.errors import CheckFailed, InputError
from protocols.runtime.cli import run_command
from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    from evals.audit.run import AuditResult

__all__ = ["main"]

# More findings than this would scroll the result off the screen.
_MOST_PRINTED = 50


class _Flags(AuditConfig):
    __doc__ = AuditConfig.__doc__

    logs: CliPositionalArg[list[Path]] = Field(description=AuditConfig.model_fields["logs"].description)
    print_json: bool = Field(False, alias="json")
    """Write the summary to standard output as JSON."""


def main(arguments: Sequence[str], program: str = "python -m evals.audit") -> int:
    """Run the command, and return its exit status."""
    return run_command(program, _Flags, _run_audit, arguments)


def _run_audit(flags: _Flags) -> None:
    """Audit the logs and print the result. If the audit fails, raise the error that sets the exit status."""
    from evals.audit.run import audit

    try:
        result = audit(AuditConfig(**flags.model_dump(exclude={"print_json"})))
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Stopped. The logs are not cleared.") from None
    _print_result(result, flags.print_json)
    if result.failure and result.unread:
        raise InputError(result.failure)
    if result.failure:
        raise CheckFailed(result.failure)


def _print_result(result: "AuditResult", as_json: bool) -> None:
    """Print the first findings, the rates and the headline. With `as_json`, these go to standard error."""
    from evals.audit import report
    from protocols.report.console import plain_console, print_table
    from protocols.run_folder import summary_json

    console = plain_console(sys.stderr if as_json else sys.stdout)
    findings = list(itertools.islice(result.findings(), _MOST_PRINTED + 1))
    lines = [f"{finding.file}:{finding.line}: {report.describe(finding)}" for finding in findings[:_MOST_PRINTED]]
    if len(findings) > _MOST_PRINTED:
        lines.append(f"There are more in {result.folder / 'findings.jsonl'}.")
    for line in lines:
        console.print(printable(line), soft_wrap=True)
    print_table(console, report.rate_table(result.metrics))
    closing_lines = (
        report.headline(result.metrics),
        *report.notes(result.metrics),
        f"Report: {result.folder / 'report.html'}",
    )
    for line in closing_lines:
        console.print(printable(line), soft_wrap=True)
    if as_json:
        print(summary_json(result.metrics))
    for problem in result.unread:
        print(printable(f"Not read: {problem}"), file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(sys.argv[1:]))
