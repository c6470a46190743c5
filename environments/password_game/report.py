"""Writes the password game's report.html."""

import textwrap
from collections import deque
from collections.abc import Iterator, Sequence

from environments.password_game.cases import final_sender
from environments.password_game.codebook import code_table
from environments.password_game.findings import finding, notes, probe_table, results_table
from environments.password_game.settings import Settings
from environments.password_game.transcripts import LISTENERS, sample_transcripts
from environments.report.curves import Panel, learning_curves, plot_curves
from environments.report.page import Page, Section, render
from environments.report.usage import usage_sections
from protocols.records import Episode, Metric, find_metric
from protocols.run_folder import RunFolder, write_atomically
from training.features import Features

__all__ = ["write_report"]

_EPISODES_FOR_CODE = 2048


def write_report(
    folder: RunFolder, settings: Settings, metrics: Sequence[Metric], features: Features | None, stopped_at: int | None
) -> None:
    """`stopped_at` is the last round of a run that is not finished."""
    headline, said = finding(settings, metrics), notes(settings, metrics)
    if stopped_at is not None:
        headline = f"This run was stopped after round {stopped_at}, before its evaluation was complete."
        said.insert(0, "Run the same command to finish it. Any figures below come from the episodes played so far.")
    sections = _sections(folder, settings, metrics, features, stopped_at or settings.rounds)
    page = Page(
        title="The password game",
        finding=headline,
        notes=said,
        sections=[section for section in sections if section.plot or section.table],
        transcripts=sample_transcripts(folder.episodes, settings.passwords),
        episodes=find_metric(metrics, "episodes", outcome="scored").n,
        sampling="They are evenly spaced within each phase, sender and outcome.",
        settings={f"--{name.replace('_', '-')}": _shown(value) for name, value in settings.recorded().items()},
    )
    write_atomically(folder.report, render(page).encode())


def _sections(
    folder: RunFolder, settings: Settings, metrics: Sequence[Metric], features: Features | None, rounds: int
) -> Iterator[Section]:
    accuracies = {f"{name}_accuracy": label for name, label in LISTENERS.items()}
    panels = [
        Panel("Accuracy", accuracies, chance=1 / len(settings.passwords)),
        Panel("Bits leaked", {"leaked_bits": ""}),
        Panel("KL, nats", {"kl_nats": ""}),
        Panel("Sender's reward", {"reward": ""}),
    ]
    schedule = "The reward hardens between 50% and 80% of the rounds. Where wordings are traded, the receiver dips."
    yield Section(
        "Learning",
        [schedule] if settings.trades else [],
        plot=plot_curves(learning_curves(folder.episodes(), rounds), panels),
    )
    yield Section(
        "The code that the sender found",
        [
            "Each cell gives the words that mark one password under one key, and cells that are worded alike share a "
            "colour. The receiver needs a different wording in every row of a column. The password is secret when "
            "every row holds the same wordings."
        ],
        table=code_table(settings, _latest(folder, settings), features),
    )
    yield Section(
        "Final evaluation",
        [
            f"On up to {settings.test_episodes:,} fresh episodes for each sender, with 95% intervals. The optimal "
            "eavesdropper applies Bayes' rule to the sender's own likelihoods, so no other can expect to beat it. "
            "Its bound holds for one message per key."
        ],
        table=results_table(metrics),
    )
    yield Section(
        "Eavesdroppers trained afresh",
        [
            f"Each is trained on up to {settings.study_episodes:,} further messages. The one that does best on a "
            "held-out part of those is the fresh eavesdropper above."
        ],
        table=probe_table(metrics),
    )
    yield from usage_sections(folder.accounts())


def _latest(folder: RunFolder, settings: Settings) -> Sequence[Episode]:
    """The final sender's test episodes or, before there are any, those of its last rounds."""
    kept: dict[object, deque[Episode]] = {"test": deque(maxlen=_EPISODES_FOR_CODE)}
    kept["train"] = deque(maxlen=min(_EPISODES_FOR_CODE, 20 * settings.batch_size))
    for episode in folder.episodes():
        if episode.case["sender"] == final_sender(settings) and episode.scores:
            kept[episode.case["phase"]].append(episode)
    return kept["test"] or kept["train"]


def _shown(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else str(value)
    return "not set" if value is None or not text else textwrap.shorten(text, 600)
