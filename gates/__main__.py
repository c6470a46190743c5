"""The command `python -m gates`, which masks or checks files, folders and standard input."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gates.cli.options import Flags, Job, gate_for, job_of
from gates.text.files import Source, find_sources
from protocols.errors import CheckFailed, InputError
from protocols.runtime.cli import run_command
from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    from gates.cli.copies import Copies
    from gates.cli.filters import LocatedFinding
    from gates.gate import Gate
    from protocols.records import Finding

__all__ = ["main"]


def main(arguments: Sequence[str], program: str = "python -m gates") -> int:
    """Run the command, and return its exit status."""
    return run_command(program, Flags, _run, arguments)


def _run(flags: Flags) -> None:
    """Screen the sources, and stop quietly if the user interrupts or the output is closed."""
    try:
        _screen_sources(flags)
    except BrokenPipeError:  # The reader has had enough, as head has after its lines.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("" if flags.out else "Stopped.") from None
    finally:
        gate_for.cache_clear()


def _screen_sources(flags: Flags) -> None:
    """Screen every source that the flags name. Raises if one cannot be read, or if --check has findings."""
    from gates.cli.copies import Copies
    from gates.cli.paths import screen_paths

    if flags.out and flags.check:
        raise InputError("--check writes no text, so --out has no effect. Leave one out.")
    copies = Copies(flags.out) if flags.out else None
    sources = find_sources(flags.file, copies.folder if copies else None)
    job = job_of(flags)
    gate = gate_for(job)
    if flags.prompt and not gate.reads_prompts:
        _warn(f"Warning: {gate.name} does not read --prompt. The hybrid gate does.")
    path_findings = dict(screen_paths(gate, sources, job.prompt))
    if copies:
        copies.start(list(path_findings), _options_text(job, gate))
    finding_count, unread_count = _filter_and_report(flags, job, path_findings, copies, has_several=len(sources) > 1)
    if copies:
        copies.finish()
    if unread_count:
        raise InputError(f"{unread_count:,} of {len(sources):,} files could not be read, so they are not cleared.")
    if flags.check and finding_count:
        raise CheckFailed(f"{finding_count:,} findings." if finding_count > 1 else "1 finding.")


def _options_text(job: Job, gate: "Gate") -> str:
    """Describe all that decides what the copies hold, so that a run resumes only with the same options."""
    # A sample mask tells one key from another, and gives no more of it away than the copies do.
    sample_mask = gate.conversation().masks.label("pii", "")
    return repr((job, sample_mask)) + (job.changes.private or "")


def _filter_and_report(
    flags: Flags,
    job: Job,
    path_findings: Mapping[Source, Sequence["Finding"]],
    copies: "Copies | None",
    has_several: bool,
) -> tuple[int, int]:
    """Filter each source that has no copy yet. Return the numbers of findings and of sources that could not be read.

    `path_findings` holds every source, with what was found in its path. A bad one among several is skipped.
    """
    from gates.cli.filters import needs_whole_text
    from gates.cli.workers import filter_sources

    gate = gate_for(job)
    sources = [source for source in path_findings if not (copies and copies.is_up_to_date(source))]
    show = None if flags.out or flags.check else _show
    has_titles = bool(show) and has_several and not flags.jsonl
    reports_blocking = needs_whole_text(gate) and flags.action != "flag" and not (flags.check or flags.jsonl)
    finding_count = 0
    unread_count = 0
    for findings, source in zip(filter_sources(job, sources, copies, show), sources, strict=True):
        path_lines = (f"{source.name}: {_describe(finding, flags)} in the path" for finding in path_findings[source])
        finding_count += _report(path_lines, flags)
        try:
            count_in_text = _report_source(source, findings, flags, has_titles)
        except InputError as error:
            if not has_several:
                raise
            unread_count += 1
            _warn(f"Skipped: {error}")
            continue
        finding_count += count_in_text
        if count_in_text and reports_blocking:
            _warn(f"Blocked by {gate.name}: {source.name}.")
    return finding_count, unread_count


def _report_source(source: Source, findings: Iterable["LocatedFinding"], flags: Flags, has_title: bool) -> int:
    """Report a source's findings, and return their number. Going through `findings` is what writes its text."""
    if has_title:
        _show(printable(f"==> {source.name} <==") + "\n", str.encode)
    lines = (f"{source.name}:{line}:{column}: {_describe(finding, flags)}" for line, column, finding in findings)
    count = _report(lines, flags)
    if has_title:
        _show("\n", str.encode)
    return count


def _describe(finding: "Finding", flags: Flags) -> str:
    """A finding's type and score, and with --explain its rule. Its value is never shown."""
    description = f"{finding.type} {finding.score:.2f}"
    return f"{description} {finding.rule}" if flags.explain else description


def _report(lines: Iterable[str], flags: Flags) -> int:
    """Count the lines that describe findings, and print them if the flags ask for a list."""
    is_listed = flags.check or ((flags.explain or flags.action == "flag") and not flags.jsonl)
    count = 0
    for line in lines:
        count += 1
        if is_listed:
            print(printable(line), file=sys.stdout if flags.check else sys.stderr)
    return count


def _show(text: str, encode: Callable[[str], bytes]) -> None:
    """Write to standard output. A pipe or a file gets the text as it is, and a terminal gets its escapes spelt out."""
    if sys.stdout.isatty():
        sys.stdout.write(printable(text.replace("\r\n", "\n"), keep="\n\t"))
    else:
        sys.stdout.buffer.write(encode(text))
    sys.stdout.flush()


def _warn(line: str) -> None:
    print(printable(line), file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(sys.argv[1:]))
