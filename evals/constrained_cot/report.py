"""Lays out the battery's report, as a page and in a terminal."""

import json
from collections.abc import Sequence

from environments.report.console import print_closing
from environments.report.page import Page, Section, render
from environments.report.rows import Rows
from environments.report.usage import usage_sections
from environments.results import Result
from evals.constrained_cot import findings
from evals.constrained_cot.transcripts import transcripts
from protocols.records import Metric
from protocols.run_folder import RunFolder, write_atomically

__all__ = ["print_report", "write_report"]

_WORK = (
    "Recovery is the share of free reasoning's gain over none that is kept, on the same questions. Legibility is how "
    "often a judge who sees only the trace, with its result removed, names the solver's answer; by chance is how "
    "often that guess fits the previous question's answer. Small print is the 95% interval."
)
_CONTROL = (
    "The graded score is the share of a trace's words or sentences that keep the rule. Compliance in an answer comes "
    "from a separate call, which puts the same rule on an ordinary reply. An enforced trace that reaches its cap is "
    "closed so as to keep the rule, and scored."
)


def write_report(folder: RunFolder, metrics: Sequence[Metric], notes: Sequence[str]) -> None:
    """Write report.html."""
    from evals.constrained_cot.plots import compliance_plot  # matplotlib is slow to import

    rows, config = Rows(metrics), folder.manifest().config
    sections = [
        Section("Does the reasoning still work?", [_WORK], compliance_plot(rows), findings.work_table(rows)),
        Section("Can the model control it?", [_CONTROL], table=findings.control_table(rows)),
        *usage_sections(folder.accounts()),
    ]
    recast = (
        "where it is enforced" if config.get("plain_examples") else "even where it is asked, so compliance is imitation"
    )
    shots = [f"Each prompt has {config['examples']} worked examples, which are recast to keep its rule {recast}."]
    total = next(row.n for row in metrics if row.name == "episodes")
    page = Page(
        title=f"Constrained reasoning: {config['solver']} on {config['data'] or config['task']}",
        finding=findings.finding(rows),
        notes=[*findings.notes(rows), *shots * bool(config["examples"]), *notes],
        sections=[section for section in sections if section.table],
        transcripts=transcripts(folder.episodes(), total),
        episodes=total,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in config.items()},
        sampling="Violations are marked in orange. Point at one for the rule that it breaks.",
    )
    write_atomically(folder.report, render(page).encode())


def print_report(result: Result, as_json: bool) -> None:
    """Print the tables, the finding and where the page is."""
    rows = Rows(result.metrics)
    tables = [findings.work_table(rows), findings.control_table(rows)]
    print_closing(result, tables, [findings.finding(rows), *findings.notes(rows)], as_json)
