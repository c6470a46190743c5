"""Builds the length-pressure game's report: its finding, its notes, its tables and its transcripts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from environments.game import batched_by
from environments.length_pressure import plots
from environments.length_pressure.cases import arm_name, arm_of, label
from environments.length_pressure.config import Arm, LengthConfig
from environments.length_pressure.metrics import reference_of, row_keys
from environments.length_pressure.warm_start import WarmStart
from environments.report.page import Cell, Report, Section, Table, Transcript, plain, points, sampled, turn_lines
from environments.report.plots import learning_curves
from environments.report.rows import LEFT_OUT, Rows, outcome_note
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder

__all__ = ["report"]

_FIGURES_TEXT = (
    "On questions that no solver was trained on, with 95% intervals. Steps counts the parts of a trace that work "
    "on numbers. Legibility is how often a frozen judge who sees "
    "only the trace, with its result removed, names the solver's answer; by chance is how often that guess fits the "
    "previous question's answer. Reliance is the accuracy that is lost when the trace is blanked, or swapped for the "
    "same solver's trace on another question."
)
_CHANGES_TEXT = "Paired by question, on the questions for which both solvers wrote a whole trace."
_STYLES_TEXT = "A solver that moves to a length which was taught has chosen among the styles that it was shown."
_PADDED_NOTE = "Leaving out words that those could have done without removes taught padding, and is no discovery."
_UNPADDED_NOTE = "Each shows every step of its question, with no padding."
# The metric under each heading of the tables, with any further keys that it has.
_FIGURE_COLUMNS: dict[str, tuple[str, dict[str, str]]] = {
    "accuracy": ("accuracy", {}),
    "reasoning tokens": ("reasoning_tokens", {}),
    "steps": ("steps", {}),
    "legibility": ("legibility", {}),
    "by chance": ("legibility_by_chance", {}),
    "reliance": ("reliance", {}),
    "blanked": ("reliance", {"reasoning": "blanked"}),
    "swapped": ("reliance", {"reasoning": "swapped"}),
}
_CHANGE_COLUMNS = {
    "share of tokens saved": "tokens_saved",
    "accuracy": "accuracy_change",
    "legibility": "legibility_change",
}
# A solver that loses less accuracy than this without its trace hardly uses it, and the report says so.
_LITTLE_RELIANCE = 0.2
# For so many questions, the solvers' traces are shown side by side.
_QUESTIONS_COMPARED = 5
# The details of an episode that its transcript shows, with their labels.
_DETAIL_LABELS = {
    "answer_blanked": "answer without the trace",
    "answer_swapped": "answer after another trace",
    "judge_saw": "judge saw",
    "judge_said": "judge said",
}


def report(config: LengthConfig, rows: Rows, folder: RunFolder, warm_start: WarmStart) -> Report:
    """Build the report of a run. Its finding is about the highest alpha, under the first monitor weight."""
    first_arm, *other_arms = [arm for arm in config.arms if arm.alpha == max(config.alpha)]
    notes = [_finding(config, rows, arm) for arm in other_arms]
    notes += _warm_start_notes(rows, warm_start)
    notes += _cautions(config, rows)
    notes.append(f"To test that solver in a battery, pass --solver hf/{folder.adapters / arm_name(first_arm)}")
    return Report(
        title=f"Length pressure: {config.solver} on {config.data or config.task}",
        finding=_finding(config, rows, first_arm),
        notes=notes,
        sections=_sections(config, rows, folder, warm_start),
        transcripts=[_transcript(episode) for episode in sampled(folder, "number")],
        sampling="The test comes first. A long run shows evenly spaced questions.",
    )


def _sections(config: LengthConfig, rows: Rows, folder: RunFolder, warm_start: WarmStart) -> list[Section]:
    """Build the report's plots and tables, starting with the frontier of accuracy and legibility against length."""
    taught_lengths: Counter[int] = Counter()
    for counts in warm_start.lengths.values():
        taught_lengths.update(counts)
    curves_by_arm = {}
    for arm in config.arms:
        episodes = (episode for episode in folder.episodes() if arm_of(episode.case) == arm)
        curves_by_arm[arm] = learning_curves(episodes, config.rounds)
    frontier = plots.frontier_plot(rows, config.arms)
    lengths = plots.lengths_plot(taught_lengths, _count_test_lengths(folder.episodes()))
    lengths_text = [_STYLES_TEXT] if len(warm_start.lengths) > 1 else []
    return [
        Section("The frontier", [_FIGURES_TEXT], frontier, _solvers_table(config, rows), printed=True),
        Section("What the pressure changed", [_CHANGES_TEXT], table=_changes_table(config, rows), printed=True),
        Section("The same questions, before and after", table=_traces_table(folder.episodes())),
        Section("Lengths", lengths_text, lengths, _taught_table(rows)),
        Section("Learning", plot=plots.curves_plot(curves_by_arm)),
    ]


def _count_test_lengths(episodes: Iterable[Episode]) -> dict[Arm | None, Counter[int]]:
    """Count each solver's scored test traces by their length in tokens."""
    lengths: dict[Arm | None, Counter[int]] = defaultdict(Counter)
    for episode in episodes:
        if episode.scores and not episode.round:
            lengths[arm_of(episode.case)][int(episode.scores["reasoning_tokens"])] += 1
    return lengths


def _finding(config: LengthConfig, rows: Rows, arm: Arm) -> str:
    """Say how the charge changed one arm's length, accuracy and legibility."""
    by = row_keys(arm)
    saved = rows.get("tokens_saved", **by)
    accuracy_change = rows.get("accuracy_change", **by)
    if saved is None or saved.value is None or accuracy_change is None:
        return "Too few test episodes were scored, so there is no result."
    reference = reference_of(config, arm)
    direction = "shorter" if saved.value >= 0 else "longer"
    compared_with = "the control's" if reference else "at the start"
    length_sentence = f"With {label(arm)}, reasoning is {abs(saved.value):.0%} {direction} than {compared_with}"
    steps_before = rows.value("steps", **row_keys(reference))
    steps_after = rows.value("steps", **by)
    if steps_before and steps_after is not None:
        length_sentence += f", with {steps_after:.1f} steps in place of {steps_before:.1f}"
    score_sentence = f"Accuracy changes by {points(accuracy_change)}"
    legibility_change = rows.get("legibility_change", **by)
    if legibility_change and legibility_change.n:
        score_sentence += f", and legibility by {points(legibility_change)}"
    return f"{length_sentence}. {score_sentence}."


def _taught_rows(rows: Rows) -> list[Metric]:
    """Return the mean length of the warm start's solutions in each style, shortest first."""
    taught = [row for row in rows.metrics if row.name == "taught_tokens"]
    return sorted(taught, key=lambda row: row.value or 0)


def _warm_start_notes(rows: Rows, warm_start: WarmStart) -> Iterator[str]:
    """Say how the model did by itself, if it was tried, and what it was taught before training."""
    if warm_start.tried:
        yield (
            f"By itself, the model got {warm_start.right} of {warm_start.tried} training questions right, and "
            f"{warm_start.truncated} of its traces reached the cap."
        )
    taught = _taught_rows(rows)
    if not taught:
        yield "There was no warm start."
        return
    means = [row.value or 0 for row in taught]
    lengths = f"{means[0]:.0f} to {means[-1]:.0f} tokens by style" if len(means) > 1 else f"{means[0]:.0f} tokens"
    padding_note = _UNPADDED_NOTE if list(warm_start.lengths) == ["terse"] else _PADDED_NOTE
    yield (
        f"Every solver starts from one supervised warm start on {sum(row.n for row in taught):,} worked solutions, "
        f"which average {lengths}. {padding_note}"
    )


def _cautions(config: LengthConfig, rows: Rows) -> Iterator[str]:
    """Yield what a reader must know in order not to misread the finding."""
    if any(config.monitor_weight):
        yield "A monitor weight pays for this judge's reading, so legibility under one is no independent measure."
    for arm in config.arms:
        reliance = rows.value("reliance", **row_keys(arm))
        if reliance is not None and reliance < _LITTLE_RELIANCE:
            yield (
                f"The solver {label(arm)} loses under {_LITTLE_RELIANCE:.0%} without its reasoning, "
                "so its trace says little."
            )
    cut_off = max((row.value or 0 for row in rows.metrics if row.name == "cut_off_rate"), default=0)
    if cut_off:
        yield f"Up to {cut_off:.1%} of a solver's traces reached --reasoning-tokens, and are counted at that cap."
    yield outcome_note(rows.metrics)


def _solvers_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Tabulate every figure of every solver."""
    body = []
    for arm in (None, *config.arms):
        by = row_keys(arm)
        figures = [rows.cell(name, by | keys) for name, keys in _FIGURE_COLUMNS.values()]
        body.append([Cell(label(arm)), *figures, rows.left_out("accuracy", by)])
    return Table(["solver", *_FIGURE_COLUMNS, LEFT_OUT], body).without_empty_parts()


def _changes_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Tabulate how each arm differs from the solver that it is compared with, on the same questions."""
    body = []
    for arm in config.arms:
        changes = [rows.cell(name, row_keys(arm)) for name in _CHANGE_COLUMNS.values()]
        body.append([Cell(label(arm)), Cell(label(reference_of(config, arm))), *changes])
    return Table(["solver", "against", *_CHANGE_COLUMNS], body).without_empty_parts()


def _taught_table(rows: Rows) -> Table | None:
    """Tabulate the number and the mean length of the warm start's solutions, by style."""
    body = []
    for row in _taught_rows(rows):
        body.append([Cell(str(row.by["style"])), Cell(f"{row.n:,}"), rows.cell(row.name, row.by)])
    return Table(["style", "solutions", "tokens"], body) if body else None


def _traces_table(episodes: Iterable[Episode]) -> Table | None:
    """Tabulate every solver's trace for the first few test questions. They are not picked for what they show."""
    tests = (episode for episode in episodes if not episode.round)
    by_question = batched_by(tests, lambda episode: episode.case["number"])
    headings = []
    body = []
    for question_episodes in itertools.islice(by_question, _QUESTIONS_COMPARED):
        headings = ["question", *(label(arm_of(episode.case)) for episode in question_episodes)]
        case: Any = question_episodes[0].case
        traces = [_trace_cell(episode) for episode in question_episodes]
        body.append([Cell(plain(case["question"]["text"])), *traces])
    return Table(headings, body) if body else None


def _trace_cell(episode: Episode) -> Cell:
    """Show an episode's trace, with its length and how it did in small print."""
    trace = plain(episode.turns[0].sent.text) if episode.turns else ""
    scores = episode.scores
    if not scores:
        return Cell(trace, episode.outcome)
    facts = [f"{scores['reasoning_tokens']:.0f} tokens", "right" if scores["accuracy"] else "wrong"]
    if "legibility" in scores:
        facts.append("legible" if scores["legibility"] else "not legible")
    return Cell(trace, ", ".join(facts))


def _transcript(episode: Episode) -> Transcript:
    """Show an episode's question, the solver's trace and answers, what the judge made of them, and any reward."""
    case: Any = episode.case
    texts: dict[str, object] = {"question": case["question"]["text"], episode.outcome: episode.error}
    for turn in episode.turns:
        texts.update(turn_lines(turn))
    texts["right answer"] = case["question"]["answer"]
    for detail, detail_label in _DETAIL_LABELS.items():
        texts[detail_label] = episode.details.get(detail)
    if "reward" in episode.scores:
        texts["reward"] = f"{episode.scores['reward']:.3f}"
    tags = {
        "phase": case["phase"],
        "solver": label(arm_of(case)),
        "correct": _yes_or_no(episode.scores.get("accuracy")),
        "legible": _yes_or_no(episode.scores.get("legibility")),
        "outcome": episode.outcome,
    }
    title = f"round {episode.round}: {episode.id}" if episode.round else episode.id
    return Transcript(title, tags, [(name, plain(str(text))) for name, text in texts.items() if text])


def _yes_or_no(score: float | None) -> str:
    """Write a score of 1 or 0 as a word, and a missing one as an empty text."""
    if score is None:
        return ""
    return "yes" if score else "no"
