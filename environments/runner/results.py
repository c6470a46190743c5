"""The end of a run: its adapters, its summary and its report."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

from agents.adapters import save_adapter
from agents.catalog import ModelSpec
from environments.game import Game
from environments.report.middleware import MiddlewareCounts, blocking_notes, middleware_sections
from environments.report.page import write_report
from environments.report.plot_files import save_plots
from environments.report.rows import Rows, usage_sections
from environments.runner.loop import Runner
from environments.runner.usage import usage_rows
from protocols.errors import InputError
from protocols.metrics import exact
from protocols.records import Episode, Metric, Outcome
from protocols.report.results import Result
from protocols.run_folder import RunFolder
from training.checkpoints import load_checkpoint

__all__ = ["outcome_rows", "stopped_at", "training_failure", "write_results"]


def write_results(game: Game[Any, Any], models: Mapping[str, ModelSpec], folder: RunFolder, runner: Runner) -> Result:
    """Write the adapters, the summary and the report of a run, finished or not, and return its result."""
    runner.display.say("Writing the summary and the report")
    _save_adapters(game, models, folder)
    metrics = _summarise(game, folder, runner.unplayed)
    folder.write_summary(metrics)

    rows = Rows(metrics)
    report = game.report(rows, folder)
    if runner.finished:
        warnings = [_nothing_learned(game, name) for name in runner.feedback.untaught]
    else:
        warnings = [f"{stopped_at(runner)}, before its end. The same command finishes this run."]
    notes = [*warnings, *blocking_notes(rows), *report.notes, *game.notes]
    sections = [*report.sections, *middleware_sections(rows), *usage_sections(folder.accounts())]
    report = replace(report, notes=notes, sections=sections)
    write_report(folder, report, episodes=metrics[0].n)
    save_plots(report, folder.path, game.config.plots)
    return Result(folder.path, tuple(metrics), report=report)


def training_failure(game: Game[Any, Any], runner: Runner) -> str | None:
    """Say which role of a finished run never had anything to learn from, if there is one.

    Where several learners play one role, they are arms of an experiment, and one that did not move is a result.
    """
    learners = game.learners()
    for name in runner.feedback.untaught:
        if learners[name].role_for(name) == name:
            return _nothing_learned(game, name)
    return None


def stopped_at(runner: Runner) -> str:
    """Return the first words of a sentence about a run that was stopped."""
    return f"Stopped after round {runner.round}" if runner.rounds else "Stopped"


def outcome_rows(episodes: Iterable[Episode]) -> list[Metric]:
    """Count all episodes by outcome."""
    counts = Counter(episode.outcome for episode in episodes)
    return [exact("episodes", {"outcome": outcome}, counts[outcome], counts.total()) for outcome in get_args(Outcome)]


def _summarise(game: Game[Any, Any], folder: RunFolder, unplayed: int) -> list[Metric]:
    """Return all the rows of summary.json: the counts of episodes, the game's own rows, the middleware's, and usage."""
    game_rows = [*game.summarise(folder.episodes())]
    if not all(isinstance(row, Metric) for row in game_rows):
        raise InputError(f"{game.name} must return protocols.records.Metric rows from summarise.")
    middleware = MiddlewareCounts()
    outcomes = outcome_rows(middleware.count(folder.episodes()))
    unplayed_row = exact("unplayed_episodes", {}, unplayed, unplayed)
    return [*outcomes, unplayed_row, *game_rows, *middleware.rows(), *usage_rows(folder.accounts())]


def _save_adapters(game: Game[Any, Any], models: Mapping[str, ModelSpec], folder: RunFolder) -> None:
    """Write each LoRA adapter of the last checkpoint as a folder that `hf/FOLDER` can name."""
    adapted = {name: learner for name, learner in game.learners().items() if learner.adapts}
    checkpoint = load_checkpoint(folder) if adapted else None
    if checkpoint is None:
        return
    for name, learner in adapted.items():
        base = models[learner.role_for(name)]
        save_adapter(folder.adapters / name, checkpoint.states[name], base.name, base.revision or "")


def _nothing_learned(game: Game[Any, Any], name: str) -> str:
    """Say that a learner is as it was before training, and why that happens."""
    learner = game.learners()[name]
    if learner.adapts:
        cause = f"no two of its samples of one case ever differed in the score {learner.reward}"
    else:
        cause = "it was not asked in any training episode that was scored"
    return f"The learner {name} got nothing to learn from, and is as it was before training: {cause}."
