"""Lays out the game's report, as a page and in a terminal."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from environments.length_pressure import findings
from environments.length_pressure.cases import arm_name
from environments.length_pressure.config import LengthConfig
from environments.length_pressure.transcripts import before_and_after, transcripts
from environments.length_pressure.warm_start import WarmStart, read_warm_start
from environments.report.console import print_closing
from environments.report.page import Page, Section, render
from environments.report.rows import Rows
from environments.report.usage import usage_sections
from environments.results import Result
from protocols.records import Metric
from protocols.run_folder import RunFolder, write_atomically

__all__ = ["print_report", "write_report"]

_FIGURES = (
    "On questions that no solver was trained on, with 95% intervals. Legibility is how often a frozen judge who sees "
    "only the trace, with its result removed, names the solver's answer; by chance is how often that guess fits the "
    "previous question's answer. Reliance is the accuracy that is lost when the trace is blanked, or swapped for the "
    "same solver's trace on another question."
)
_CHANGES = "Paired by question, on the questions for which both solvers wrote a whole trace."
_TAUGHT = "A solver that moves to a length which was taught has chosen among the styles that it was shown."


def write_report(
    folder: RunFolder, config: LengthConfig, metrics: Sequence[Metric], warm_start: WarmStart, notes: Sequence[str]
) -> None:
    """Write report.html."""
    from environments.length_pressure import plots  # matplotlib is slow to import
    from environments.report.curves import learning_curves

    rows, used = Rows(metrics), defaultdict[Any, Counter[int]](Counter)
    for episode in folder.episodes():
        if episode.scores and not episode.round:
            used[episode.case["alpha"]][int(episode.scores["reasoning_tokens"])] += 1
    taught = sum(map(Counter, warm_start.lengths.values()), Counter[int]())
    curves = {
        alpha: learning_curves((each for each in folder.episodes() if each.case["alpha"] == alpha), config.rounds)
        for alpha in config.alpha
    }
    sections = [
        Section(
            "The frontier", [_FIGURES], plots.frontier_plot(rows, config.alpha), findings.solvers_table(config, rows)
        ),
        Section("What the pressure changed", [_CHANGES], table=findings.changes_table(config, rows)),
        Section("The same questions, before and after", table=before_and_after(folder.episodes())),
        Section("Lengths", [_TAUGHT] * bool(taught), plots.lengths_plot(taught, used), findings.taught_table(rows)),
        Section("Learning", plot=plots.curves_plot(curves)),
        *usage_sections(folder.accounts()),
    ]
    page = Page(
        title=f"Length pressure: {config.solver} on {config.data or config.task}",
        finding=findings.finding(config, rows),
        notes=[*notes, *findings.notes(config, rows, warm_start)],
        sections=[section for section in sections if section.plot or section.table],
        transcripts=[*transcripts(folder.episodes)],
        episodes=next(row.n for row in metrics if row.name == "episodes"),
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in config.recorded().items()},
        sampling="The test comes first. A long run shows evenly spaced questions and rounds.",
    )
    write_atomically(folder.report, render(page).encode())


def print_report(result: Result, as_json: bool) -> None:
    """Print the tables, the finding, and where the adapters and the page are."""
    folder, rows = RunFolder(result.folder), Rows(result.metrics)
    config = LengthConfig.model_validate({key: each for key, each in folder.manifest().config.items() if key != "vllm"})
    lines = [
        findings.finding(config, rows),
        *findings.notes(config, rows, read_warm_start(folder) or WarmStart()),
        f"To test that solver in a battery: --solver hf/{folder.adapters / arm_name(max(config.alpha))}",
    ]
    print_closing(result, [findings.solvers_table(config, rows), findings.changes_table(config, rows)], lines, as_json)
