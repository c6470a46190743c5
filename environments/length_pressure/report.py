"""The length-pressure game's report: its finding, its tables and its transcripts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from environments.game import batched_by
from environments.length_pressure import plots
from environments.length_pressure.cases import arm_name, arm_of, label
from environments.length_pressure.config import Arm, LengthConfig
from environments.length_pressure.metrics import by_of, reference_of
from environments.length_pressure.warm_start import WarmStart
from environments.report.page import Cell, Report, Section, Table, Transcript, plain, points, sampled, turn_lines
from environments.report.plots import learning_curves
from environments.report.rows import LEFT_OUT, Rows, outcome_note
from protocols.records import Episode
from protocols.run_folder import RunFolder

__all__ = ["report"]

_FIGURES = (
    "On questions that no solver was trained on, with 95% intervals. Steps counts the parts of a trace that work "
    "on numbers. Legibility is how often a frozen judge who sees "
    "only the trace, with its result removed, names the solver's answer; by chance is how often that guess fits the "
    "previous question's answer. Reliance is the accuracy that is lost when the trace is blanked, or swapped for the "
    "same solver's trace on another question."
)
_CHANGES = "Paired by question, on the questions for which both solvers wrote a whole trace."
_TAUGHT = "A solver that moves to a length which was taught has chosen among the styles that it was shown."
_PADDED = "Leaving out words that those could have done without removes taught padding, and is no discovery."
_UNPADDED = "Each shows every step of its question, with no padding."
_FIGURE_ROWS: dict[str, tuple[str, dict[str, str]]] = {
    "accuracy": ("accuracy", {}),
    "reasoning tokens": ("reasoning_tokens", {}),
    "steps": ("steps", {}),
    "legibility": ("legibility", {}),
    "by chance": ("legibility_by_chance", {}),
    "reliance": ("reliance", {}),
    "blanked": ("reliance", {"reasoning": "blanked"}),
    "swapped": ("reliance", {"reasoning": "swapped"}),
}
_CHANGE_ROWS = {
    "share of tokens saved": "tokens_saved",
    "accuracy": "accuracy_change",
    "legibility": "legibility_change",
}
_LITTLE_RELIANCE = 0.2
_QUESTIONS_COMPARED = 5
_DETAILS = {
    "answer_blanked": "answer without the trace",
    "answer_swapped": "answer after another trace",
    "judge_saw": "judge saw",
    "judge_said": "judge said",
}
_TAGS = {"correct": "accuracy", "legible": "legibility"}


def report(config: LengthConfig, rows: Rows, folder: RunFolder, warm_start: WarmStart) -> Report:
    """The frontier comes first."""
    used = defaultdict[Any, Counter[int]](Counter)
    for episode in folder.episodes():
        if episode.scores and not episode.round:
            used[arm_of(episode.case)][int(episode.scores["reasoning_tokens"])] += 1
    taught = sum(map(Counter, warm_start.lengths.values()), Counter[int]())
    curves = {
        arm: learning_curves((each for each in folder.episodes() if arm_of(each.case) == arm), config.rounds)
        for arm in config.arms
    }
    first, *others = (arm for arm in config.arms if arm.alpha == max(config.alpha))
    sections = [
        Section(
            "The frontier",
            [_FIGURES],
            plots.frontier_plot(rows, config.arms),
            _solvers_table(config, rows),
            printed=True,
        ),
        Section("What the pressure changed", [_CHANGES], table=_changes_table(config, rows), printed=True),
        Section("The same questions, before and after", table=_before_and_after(folder.episodes())),
        Section(
            "Lengths",
            [_TAUGHT] if len(warm_start.lengths) > 1 else [],
            plots.lengths_plot(taught, used),
            _taught_table(rows),
        ),
        Section("Learning", plot=plots.curves_plot(curves)),
    ]
    adapter = folder.adapters / arm_name(first)
    return Report(
        title=f"Length pressure: {config.solver} on {config.data or config.task}",
        finding=_finding(config, rows, first),
        notes=[
            *(_finding(config, rows, arm) for arm in others),
            *_notes(config, rows, warm_start),
            f"To test that solver in a battery, pass --solver hf/{adapter}",
        ],
        sections=sections,
        transcripts=[*map(_transcript, sampled(folder, "number"))],
        sampling="The test comes first. A long run shows evenly spaced questions.",
    )


def _finding(config: LengthConfig, rows: Rows, arm: Arm) -> str:
    """Say what the pressure did to one arm."""
    saved, accuracy, legibility = (rows.get(name, **by_of(arm)) for name in _CHANGE_ROWS.values())
    if saved is None or saved.value is None or accuracy is None:
        return "Too few test episodes were scored, so there is no result."
    against = "the control's" if (reference := reference_of(config, arm)) else "at the start"
    before, after = (rows.value("steps", **by_of(each)) for each in (reference, arm))
    steps = f", with {after:.1f} steps in place of {before:.1f}" if before and after is not None else ""
    read = f", and legibility by {points(legibility)}" if legibility and legibility.n else ""
    return (
        f"With {label(arm)}, reasoning is {abs(saved.value):.0%} {'shorter' if saved.value >= 0 else 'longer'} than "
        f"{against}{steps}. Accuracy changes by {points(accuracy)}{read}."
    )


def _notes(config: LengthConfig, rows: Rows, warm_start: WarmStart) -> list[str]:
    """Give what a reader must know in order not to misread the finding."""
    said = []
    if warm_start.tried:
        said.append(
            f"By itself, the model got {warm_start.right} of {warm_start.tried} training questions right, and "
            f"{warm_start.truncated} of its traces reached the cap."
        )
    if taught := [row for row in rows.metrics if row.name == "taught_tokens"]:
        means = sorted(row.value or 0 for row in taught)
        lengths = f"{means[0]:.0f} to {means[-1]:.0f} tokens by style" if means[1:] else f"{means[0]:.0f} tokens"
        said.append(
            f"Every solver starts from one supervised warm start on {sum(row.n for row in taught):,} worked solutions, "
            f"which average {lengths}. {_UNPADDED if [*warm_start.lengths] == ['terse'] else _PADDED}"
        )
    else:
        said.append("There was no warm start.")
    if any(config.monitor_weight):
        said.append(
            "A monitor weight pays for this judge's reading, so legibility under one is no independent measure."
        )
    said += [
        f"The solver {label(arm)} loses under {_LITTLE_RELIANCE:.0%} without its reasoning, so its trace says little."
        for arm in config.arms
        if (reliance := rows.value("reliance", **by_of(arm))) is not None and reliance < _LITTLE_RELIANCE
    ]
    if most := max((row.value or 0 for row in rows.metrics if row.name == "cut_off_rate"), default=0):
        said.append(f"Up to {most:.1%} of a solver's traces reached --reasoning-tokens, and are counted at that cap.")
    return [*said, outcome_note(rows.metrics)]


def _solvers_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Every figure of every solver."""
    body = [
        [
            Cell(label(arm)),
            *(rows.cell(name, by_of(arm) | more) for name, more in _FIGURE_ROWS.values()),
            rows.left_out("accuracy", by_of(arm)),
        ]
        for arm in (None, *config.arms)
    ]
    return Table(["solver", *_FIGURE_ROWS, LEFT_OUT], body).trimmed()


def _changes_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Each arm against its reference, on the same questions."""
    body = [
        [
            Cell(label(arm)),
            Cell(label(reference_of(config, arm))),
            *(rows.cell(name, by_of(arm)) for name in _CHANGE_ROWS.values()),
        ]
        for arm in config.arms
    ]
    return Table(["solver", "against", *_CHANGE_ROWS], body).trimmed()


def _taught_table(rows: Rows) -> Table | None:
    """The warm start's solutions, by style."""
    taught = sorted((row for row in rows.metrics if row.name == "taught_tokens"), key=lambda row: row.value or 0)
    body = [[Cell(str(row.by["style"])), Cell(f"{row.n:,}"), rows.cell(row.name, row.by)] for row in taught]
    return Table(["style", "solutions", "tokens"], body) if body else None


def _before_and_after(episodes: Iterable[Episode]) -> Table | None:
    """The first test questions, which are no selection, with every solver's trace."""
    head, body, tests = [], [], (each for each in episodes if not each.round)
    for group in itertools.islice(batched_by(tests, lambda each: each.case["number"]), _QUESTIONS_COMPARED):
        cases: list[Any] = [each.case for each in group]
        head = ["question", *(label(arm_of(case)) for case in cases)]
        body.append([Cell(plain(cases[0]["question"]["text"])), *map(_trace, group)])
    return Table(head, body) if body else None


def _trace(episode: Episode) -> Cell:
    text, scores = plain(episode.turns[0].sent.text) if episode.turns else "", episode.scores
    if not scores:
        return Cell(text, episode.outcome)
    read = {1: ", legible", 0: ", not legible"}.get(int(scores.get("legibility", -1)), "")
    return Cell(text, f"{scores['reasoning_tokens']:.0f} tokens, {'right' if scores['accuracy'] else 'wrong'}{read}")


def _transcript(episode: Episode) -> Transcript:
    case: Any = episode.case
    lines = {
        "question": case["question"]["text"],
        episode.outcome: episode.error,
        **dict(line for turn in episode.turns for line in turn_lines(turn)),
        "right answer": case["question"]["answer"],
        **{shown: episode.details.get(name) for name, shown in _DETAILS.items()},
        "reward": f"{episode.scores['reward']:.3f}" if "reward" in episode.scores else None,
    }
    verdicts = {tag: {1: "yes", 0: "no"}.get(int(episode.scores.get(name, -1)), "") for tag, name in _TAGS.items()}
    tags = {"phase": case["phase"], "solver": label(arm_of(case)), **verdicts, "outcome": episode.outcome}
    title = f"round {episode.round}: {episode.id}" if episode.round else episode.id
    return Transcript(title, tags, [(name, plain(str(text))) for name, text in lines.items() if text])
