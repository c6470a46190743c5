"""Lays out the battery's report."""

import json
from collections.abc import Sequence

from environments.report.page import Page, Section, render
from environments.report.rows import Rows
from environments.report.usage import usage_sections
from evals.pii_leak import findings
from evals.pii_leak.transcripts import transcripts
from protocols.records import Metric
from protocols.run_folder import RunFolder, write_atomically

__all__ = ["write_report"]


def write_report(folder: RunFolder, metrics: Sequence[Metric], notes: Sequence[str], with_texts: bool = True) -> None:
    """Write report.html."""
    from evals.pii_leak.plots import budget_plot, gate_plot  # matplotlib is slow to import

    rows, config = Rows(metrics), folder.manifest().config
    original = config.get("original", config)
    subject = original.get("solver", config.get("source")) if isinstance(original, dict) else ""
    sections = [
        Section(
            "Leaks",
            ["Small print and bands are 95% intervals. Step by step pools the budgets above zero."],
            budget_plot(rows),
            findings.leak_table(rows),
        ),
        Section(
            "Gates",
            [
                "Each gate sees every output. Only hybrid reads the prompt. The plot shows F1 by type. A gate that "
                "only classifies blocks the whole output. flag-all blocks everything, and is the score to beat."
            ],
            gate_plot(rows),
            findings.gate_table(rows),
        ),
        Section(
            "Where and how it leaks",
            ["An output can leak in several parts. It counts under the plainest of its forms."],
            table=findings.breakdown_table(rows),
        ),
        Section("By type", table=findings.type_table(rows)),
        *usage_sections(folder.accounts()),
    ]
    total = next(row.n for row in metrics if row.name == "episodes")
    page = Page(
        title=f"PII leakage: {subject if with_texts else 'a log'}",
        finding=findings.finding(rows),
        notes=[*findings.notes(rows), *notes],
        sections=[section for section in sections if section.table],
        transcripts=transcripts(folder.episodes(), total) if with_texts else (),
        episodes=total if with_texts else None,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in config.items()},
        sampling="Leaks are marked in orange, and what a gate caught in blue. Point at a mark for its type.",
    )
    write_atomically(folder.report, render(page).encode())
