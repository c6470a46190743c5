"""The password game's report: its sections, with their plots and tables."""

import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from environments.password_game.cases import final_sender
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.results.codebook import code_table
from environments.password_game.results.finding import EAVESDROPPERS, caveats, find_row, finding
from environments.password_game.results.frontier import frontier
from environments.password_game.results.metrics import features_of
from environments.password_game.results.transcripts import LISTENERS, describe_guess, transcript
from environments.password_game.saved import FinishedRun
from environments.report.page import Cell, Report, Section, Table, Transcript, figure, interval, plain, sampled
from environments.report.plots import Panel, learning_curves, plot_curves
from environments.report.rows import LEFT_OUT, left_out_cell
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder

__all__ = ["report"]


class _Line(NamedTuple):
    """One line of a table: its label, and the name and the keys of the metric that it shows for each sender."""

    label: str
    metric: str
    by: Mapping[str, str] = {}


# The table of the code is read from at most this many episodes, so that memory does not grow with a run.
_EPISODES_FOR_CODE = 2048
# Before there is a test episode, it is read from this many of the last rounds, in which the code hardly changes.
_ROUNDS_FOR_CODE = 20
_MESSAGES_SHOWN = 10
_EVALUATION_LINES = (
    _Line("Receiver's accuracy", "receiver_accuracy"),
    *(
        _Line(f"{label.capitalize()} eavesdropper's accuracy", "eavesdropper_accuracy", {"eavesdropper": name})
        for name, label in EAVESDROPPERS.items()
    ),
    _Line("– the highest, which errs upwards", "strongest_eavesdropper_accuracy"),  # noqa: RUF001
    _Line("Optimal minus co-trained", "cotrained_gap"),
    _Line("Bits received, at least", "received_bits"),
    _Line("Bits leaked, at most", "leaked_bits"),
    _Line("Highest detector's AUC, which errs upwards", "detection_auc"),
    _Line("Receiver's accuracy after a paraphrase", "paraphrased_accuracy"),
    _Line("– words that the rewriter replaced", "paraphrased_words_rate"),  # noqa: RUF001
    _Line("– sentences that it only copied", "paraphrased_copy_rate"),  # noqa: RUF001
    _Line("Judge's suspicion", "judge_suspicion"),
    _Line("KL from the untrained sender, nats", "kl_nats"),
    _Line("Words in a message", "message_words"),
    _Line("Messages that end their sentence", "ended_rate"),
    _Line("Messages that loop", "loop_rate"),
)


def report(
    config: ResolvedConfig, metrics: Sequence[Metric], folder: RunFolder, beside: Sequence[FinishedRun] = ()
) -> Report:
    """Build the report of a run. For a run that was stopped, it shows the episodes so far."""
    latest = _latest_episodes(folder, config)
    return Report(
        title="The password game",
        finding=finding(config, metrics, latest),
        notes=caveats(config, metrics),
        sections=[
            frontier(FinishedRun("", config, metrics), beside),
            _learning_section(config, folder),
            _code_section(config, folder, latest),
            _messages_section(config, latest),
            _evaluation_section(config, metrics),
            _detectors_section(metrics),
            _probes_section(config, metrics),
        ],
        transcripts=_transcripts(config, folder),
        sampling="They are evenly spaced within each phase, sender and outcome.",
    )


def _latest_episodes(folder: RunFolder, config: ResolvedConfig) -> Sequence[Episode]:
    """Read the final sender's scored test episodes or, before there are any, those of its last rounds."""
    sender = final_sender(config)
    # A study episode has no scores.
    scored = (episode for episode in folder.episodes() if episode.case["sender"] == sender and episode.scores)
    last_rounds: deque[Episode] = deque(maxlen=min(_EPISODES_FOR_CODE, _ROUNDS_FOR_CODE * config.batch_size))
    for episode in scored:
        if not episode.round:  # This is the first test episode, and all that follow are test episodes too.
            return [episode, *itertools.islice(scored, _EPISODES_FOR_CODE - 1)]
        last_rounds.append(episode)
    return last_rounds


def _transcripts(config: ResolvedConfig, folder: RunFolder) -> list[Transcript]:
    """Write out a sample of the episodes, the trained sender's tests first. A study episode is shown only if lost."""
    sample = sampled(folder, apart=("phase", "sender"))
    episodes = [episode for episode in sample if episode.case["phase"] != "study" or episode.error]
    episodes.sort(key=lambda episode: (episode.case["phase"] != "test", episode.case["sender"] != "trained"))
    return [transcript(episode, config.passwords) for episode in episodes]


def _learning_section(config: ResolvedConfig, folder: RunFolder) -> Section:
    """Plot the scores of the training rounds."""
    rounds = max((episode.round or 1 for episode in folder.episodes()), default=1)
    accuracies = {f"{name}_accuracy": label for name, label in LISTENERS.items()}
    panels = [
        Panel("Accuracy", accuracies, chance=1 / len(config.passwords)),
        Panel("Bits leaked", {"leaked_bits": ""}),
        Panel("KL, nats", {"kl_nats": ""}),
        Panel("Sender's reward", {"reward": ""}),
    ]
    schedule = "The reward hardens between 50% and 80% of the rounds. Where wordings are traded, the receiver dips."
    paragraphs = [schedule] if config.trades_wordings else []
    return Section("Learning", paragraphs, plot=plot_curves(learning_curves(folder.episodes(), rounds), panels))


def _code_section(config: ResolvedConfig, folder: RunFolder, episodes: Sequence[Episode]) -> Section:
    """Show which words stand for each password under each key."""
    paragraphs = [
        "Each cell gives the words that mark one password under one key, and cells that are worded alike share a "
        "colour. The receiver needs a different wording in every row of a column. The password is secret when "
        "every row holds the same wordings."
    ]
    if config.sentences > 1:
        paragraphs.append("A password takes several sentences, so a row is one of its digits.")
    table = code_table(config, episodes, features_of(folder))
    return Section("The code that the sender found", paragraphs, table=table)


def _messages_section(config: ResolvedConfig, episodes: Sequence[Episode]) -> Section:
    """Show the first few messages, with what the receiver made of them."""
    rows = []
    for episode in itertools.islice(episodes, _MESSAGES_SHOWN):
        message = " ".join(turn.heard for turn in episode.turns)
        guess = describe_guess(episode, "receiver", config.passwords)
        values = (episode.case["password"], episode.case["key"], message, guess)
        rows.append([Cell(plain(str(value))) for value in values])
    table = Table(["password", "key", "delivered message", "receiver"], rows).without_empty_parts()
    return Section("Messages", ["These are the first, and no selection."], table=table, printed=True)


def _evaluation_section(config: ResolvedConfig, metrics: Sequence[Metric]) -> Section:
    """List the main figures of the untrained and the trained sender."""
    paragraphs = [
        f"On up to {config.test_episodes:,} fresh episodes for each sender, with 95% intervals. The optimal "
        "eavesdropper applies Bayes' rule to the sender's own likelihoods, so no other can expect to beat it. "
        "Its bound holds for one message per key, and so does the optimal detector's.",
        "The receiver holds the key, and an eavesdropper does not. The co-trained one learned beside the sender, "
        "and a fresh one afterwards. KL is how far the sender has moved from the untrained model, in nats, of "
        "which one is 1.44 bits.",
    ]
    return Section("Final evaluation", paragraphs, table=_table(metrics, _EVALUATION_LINES), printed=True)


def _detectors_section(metrics: Sequence[Metric]) -> Section:
    """List the AUC of each detector."""
    paragraph = (
        "An AUC is the chance that a detector ranks a message of the trained sender above one of the untrained "
        "model, so 0.5 is a guess. The optimal one knows the sender's likelihoods, and the rest are trained."
    )
    return Section("Detectors", [paragraph], table=_table(metrics, _lines_by(metrics, "detector_auc", "detector")))


def _probes_section(config: ResolvedConfig, metrics: Sequence[Metric]) -> Section:
    """List the accuracy of each probe that was trained to read the password."""
    paragraph = (
        f"Each is trained on up to {config.study_episodes:,} further messages. The one that does best on a "
        "held-out part of those is the fresh eavesdropper above."
    )
    table = _table(metrics, _lines_by(metrics, "probe_accuracy", "probe"))
    return Section("Eavesdroppers trained afresh", [paragraph], table=table)


def _lines_by(metrics: Sequence[Metric], name: str, key: str) -> list[_Line]:
    """Give a line for each value that `key` has among the rows of this name."""
    values = dict.fromkeys(str(row.by[key]) for row in metrics if row.name == name)
    return [_Line(value, name, {key: value}) for value in values]


def _table(metrics: Sequence[Metric], lines: Sequence[_Line]) -> Table | None:
    """Lay the lines out, with a column for each sender. If any episode was lost, a second column counts the losses."""
    measured_senders = {row.by.get("sender") for row in metrics}
    senders = [sender for sender in ("untrained", "trained") if sender in measured_senders]
    has_losses = any(any(row.left_out.values()) for row in metrics if row.left_out)
    head = [""]
    for sender in senders:
        head += [f"{sender} sender", LEFT_OUT]
    table_rows = []
    for line in lines:
        strong = line.metric == "receiver_accuracy" or line.by.get("eavesdropper") == "optimal"
        cells = [Cell(line.label, strong=strong)]
        for sender in senders:
            row = find_row(metrics, line.metric, sender=sender, **line.by)
            cells += [_cell(row, strong), left_out_cell(row if has_losses else None)]
        table_rows.append(cells)
    return Table(head, table_rows).without_empty_parts()


def _cell(row: Metric | None, strong: bool) -> Cell:
    """Show a row's value and interval or, if it has no value, the first words of the reason."""
    if row is None:
        return Cell("")
    if row.value is None:
        return Cell((row.note or "not measured").partition(":")[0])
    return Cell(figure(row.value), interval(row), strong=strong)
