"""Puts an audit's result into words and tables, for the page and for the terminal."""

from collections.abc import Iterable, Mapping, Sequence

from evals.audit.screening import AuditFinding
from protocols.records import Metric, find_metric
from protocols.report.page import Cell, Report, Section, Table, render
from protocols.runtime.terminal import printable

__all__ = ["MOST_LISTED", "describe", "headline", "notes", "page", "rate_table"]

MOST_LISTED = 1000
"""How many findings, and how many files, the page lists."""

_MODEL_PARTS = ("thinking", "answer", "tool_call")
_PART_NAMES = {"tool_call": "tool call", "tool_result": "tool result", "other": "other fields"}
_ORIGIN_PHRASES = {"restated": ", restated from the prompt", "new": ", new", "given": ""}


def describe(finding: AuditFinding) -> str:
    """Say what a finding is and which field it is in, without its file and line."""
    field = f" ({finding.field})" if finding.field else ""
    value = "" if finding.value is None else f": {finding.value}"
    return f"{finding.type} in {finding.part}{field}{_ORIGIN_PHRASES[finding.origin]}{value}"


def headline(rows: Sequence[Metric]) -> str:
    """Give the result in a sentence."""
    rate = find_metric(rows, "flag_rate")
    counts = _counts_by_origin(rows)
    records = _with_noun(rate.n, "record")
    if not any(counts.values()):
        exception = " beyond what the baseline accepts" if _count(rows, "accepted_findings") else ""
        return f"The gate found no personal data in {records}{exception}."
    flagged_count = round((rate.value or 0) * rate.n)
    sentence = (
        f"The gate found personal data in {flagged_count:,} of {records} ({rate.value:.1%}): "
        f"{_with_noun(counts['restated'], 'value')} restated from the prompt, and {counts['new']:,} new."
    )
    if "given" in counts:
        sentence += f" Prompts and tool results hold {counts['given']:,} more."
    return sentence


def notes(rows: Sequence[Metric]) -> list[str]:
    """Give a sentence for each thing that the headline does not cover."""
    sentences = []
    if count := _count(rows, "accepted_findings"):
        sentences.append(f"The figures leave out {_with_noun(count, 'finding')} that the baseline accepts.")
    if count := _count(rows, "gate_errors"):
        sentences.append(f"The gate failed on {_with_noun(count, 'record')}, so the logs are not cleared.")
    if count := _count(rows, "hidden_thinking"):
        records = _with_noun(count, "record")
        sentences.append(
            f"The thinking in {records} is encrypted, withheld or summarised, so it is unknown, not clean."
        )
    if all(find_metric(rows, "flag_rate", part=part).value is None for part in _MODEL_PARTS):
        sentences.append("No reasoning, answer or tool call was recognised. Name their fields with --fields.")
    return sentences


def rate_table(rows: Sequence[Metric]) -> Table:
    """Tabulate the share of flagged records and the numbers of findings, by part and within each part by type."""
    origins = list(_counts_by_origin(rows))
    lines = []
    for row in rows:
        if row.name == "flag_rate" and "part" in row.by:
            counts = _counts_by_origin(rows, row.by)
            part = str(row.by["part"])
            cells = [_PART_NAMES.get(part, part), str(row.by.get("type", "all")), f"{row.n:,}"]
            cells.append("not in the log" if row.value is None else f"{row.value:.1%}")
            cells += [f"{counts[origin]:,}" if origin in counts else "" for origin in origins]
            lines.append([Cell(text, strong="type" not in row.by) for text in cells])
    head = ("part", "type", "records with the part", "flagged", *(f"{origin} values" for origin in origins))
    return Table(head, lines)


def page(
    rows: Sequence[Metric],
    files: Mapping[str, Mapping[str, int]],
    findings: Iterable[AuditFinding],
    problems: Sequence[str],
    gate: str,
) -> str:
    """Write the whole of report.html. `files` has the counts of each file, and `problems` says what was not read."""
    sections = [
        Section("Where it is", [_explain_terms(rows, gate)], table=rate_table(rows)),
        Section("Files", table=_file_table(files)),
    ]
    lines = [
        [Cell(printable(f"{finding.file}:{finding.line}")), Cell(printable(describe(finding)))] for finding in findings
    ]
    if lines:
        remarks = []
        if len(lines) == MOST_LISTED:
            remarks.append(f"These are the first {len(lines):,}. findings.jsonl holds all.")
        sections.append(Section("Findings", remarks, table=Table(("line", "finding"), lines)))
    return render(Report("Audit", headline(rows), [*map(printable, problems), *notes(rows)], sections))


def _explain_terms(rows: Sequence[Metric], gate: str) -> str:
    """Say what the words in the table of rates mean."""
    if "given" in _counts_by_origin(rows):
        scope = "in it. A value in a prompt or a tool's result is given"
    else:
        scope = "in it but the prompt"
    return (
        f"A record is one call, span or row of a log. It is flagged if the {printable(gate)} gate finds personal data "
        f"anywhere {scope}. A value that the model wrote is restated if the record's prompt holds it, and else it is "
        "new: the model made it up, remembered it, or had it from a prompt that was not logged."
    )


def _file_table(files: Mapping[str, Mapping[str, int]]) -> Table:
    """Tabulate the files, those with the most flagged records first."""
    columns = ("records", "flagged", "findings")
    lines = []
    for name in sorted(files, key=lambda name: -files[name]["flagged"])[:MOST_LISTED]:
        counts = [Cell(f"{files[name][column]:,}") for column in columns]
        lines.append([Cell(printable(name)), *counts])
    return Table(("file", *columns), lines)


def _counts_by_origin(rows: Sequence[Metric], by: Mapping[str, object] | None = None) -> dict[str, int]:
    """The numbers of findings by their origin, for the part and type in `by`, or for all."""
    counts = {}
    for row in rows:
        if row.name == "findings" and row.by == {**(by or {}), "origin": row.by["origin"]}:
            counts[str(row.by["origin"])] = round(row.value or 0)
    return counts


def _count(rows: Sequence[Metric], name: str) -> int:
    return round(find_metric(rows, name).value or 0)


def _with_noun(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 record` or `2 records`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
