"""The summary, the report and the transcripts of a game that defines none of its own."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from environments.cast import UNTRAINED
from environments.report.page import (
    Cell,
    Report,
    Section,
    Table,
    Transcript,
    figure,
    interval,
    plain,
    sampled,
    turn_lines,
)
from environments.report.rows import Rows, findings, label_of, outcome_note
from protocols.metrics import CHANGE, SHARE, Tally, bounded, leaving_out
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder

__all__ = ["default_report", "default_transcript", "mean_scores"]

_IN_A_FINDING, _MOST_CURVES, _SAMPLES = 3, 4, 6


def mean_scores(episodes: Iterable[Episode], trained: bool = False) -> Iterator[Metric]:
    """A score that stays between 0 and 1 is taken for a rate. A `trained` game has each before and after training."""
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    outcomes: dict[str, Counter[Outcome]] = defaultdict(Counter)
    changes: dict[str, Tally] = defaultdict(Tally)
    before, unbounded = dict[str, dict[str, float]](), set[str]()
    for episode in (each for each in episodes if not each.round):
        policy = "untrained" if episode.id.startswith(UNTRAINED) else "trained"
        outcomes[policy][episode.outcome] += 1
        scores, earlier = episode.scores if episode.outcome == "scored" else {}, before.pop(episode.id, {})
        if policy == "untrained":
            before[episode.id.removeprefix(UNTRAINED)] = scores
        for name, score in scores.items():
            tallies[name, policy].add(score)
            if name in earlier:
                changes[name].add(score - earlier[name])
            if not 0 <= score <= 1:
                unbounded.add(name)
    for (name, policy), tally in tallies.items():
        by, is_rate = {"policy": policy} if trained else {}, name not in unbounded
        row = tally.proportion(name, by) if is_rate else tally.mean(name, by)
        yield leaving_out(row, outcomes[policy], SHARE if is_rate else None)
    for name, tally in changes.items():
        lost = outcomes["trained"].total() - tally.n
        row = (tally.mean if name in unbounded else tally.difference)(f"{name}_change", {})
        yield row if name in unbounded else bounded(row, lost, CHANGE)


def default_report(title: str, rows: Rows, folder: RunFolder, transcript: Callable[[Episode], Transcript]) -> Report:
    """The scores, any learning curves, and what was said."""
    measured = [row for row in findings(rows.metrics) if row.value is not None]
    body = [[Cell(label_of(row.name, row.by)), rows.cell(row.name, row.by), Cell(f"{row.n:,}")] for row in measured]
    sections = [
        Section("Scores", ["Small print is the 95% interval."], None, Table(["metric", "value", "n"], body), True)
    ]
    total, notes = rows.metrics[0].n, [outcome_note(rows.metrics)]
    said = "; ".join(f"{label_of(row.name, row.by)} is {figure(row.value or 0)}" for row in measured[:_IN_A_FINDING])
    finding = f"Over {total:,} episodes, {said or 'nothing was scored'}."
    if rounds := max((each.round or 0 for each in folder.episodes()), default=0):
        from environments.report.plots import Panel, learning_curves, plot_curves  # matplotlib is slow to import

        curves = learning_curves(folder.episodes(), rounds)
        names = sorted(curves, key=lambda name: name != "reward")[:_MOST_CURVES]
        plot = plot_curves(curves, [Panel(label_of(name, {}), {name: ""}) for name in names])
        sections = [Section("Learning", plot=plot), _before_and_after(folder), *sections]
        finding, notes = " ".join(_changes(rows, names)) or finding, [*notes, *_overlap(folder)]
    return Report(title, finding, notes, sections, [*map(transcript, sampled(folder))])


def default_transcript(episode: Episode) -> Transcript:
    """The case, every turn with what middleware made of it, the details and the scores."""
    lines = [(name, str(value)) for name, value in episode.case.items()]
    for turn in episode.turns:
        lines += [("reasoning", turn.sent.reasoning), *turn_lines(turn)] if turn.sent.reasoning else turn_lines(turn)
    lines += [(name, str(value)) for name, value in {**episode.details, **episode.scores}.items()]
    lines += [("error", episode.error)] if episode.error else []
    phase = "training" if episode.round else "untrained" if episode.id.startswith(UNTRAINED) else "evaluation"
    tags = {"phase": phase, "outcome": episode.outcome}
    return Transcript(plain(episode.id), tags, [(plain(label), plain(text)) for label, text in lines])


def _changes(rows: Rows, names: Iterable[str]) -> Iterator[str]:
    for name in itertools.islice(names, 2):
        before, after = (rows.value(name, policy=policy) for policy in ("untrained", "trained"))
        if before is not None and after is not None and (change := rows.get(f"{name}_change")):
            spread = f" ({interval(change)})" if interval(change) else ""
            yield (
                f"Training took {label_of(name, {})} from {figure(before)} to {figure(after)}, "
                f"a change of {figure(change.value or 0)}{spread}."
            )


def _before_and_after(folder: RunFolder) -> Section:
    first = itertools.islice((each for each in folder.episodes() if each.id.startswith(UNTRAINED)), _SAMPLES)
    before = {each.id.removeprefix(UNTRAINED): each for each in first}
    pairs = ((before[each.id], each) for each in folder.episodes() if each.id in before)
    body = [
        [Cell(plain(pair[1].id)), *(Cell(plain(each.turns[0].sent.text if each.turns else "")) for each in pair)]
        for pair in pairs
    ]
    table = Table(["case", "before training", "after training"], body).trimmed()
    return Section("The first message of the first cases", table=table, printed=True)


def _overlap(folder: RunFolder) -> list[str]:
    """A game whose cases are few, or ignore their seed, is tested on what it was trained on."""
    trained, seen, tested = set[int](), 0, 0
    for episode in (each for each in folder.episodes() if not each.id.startswith(UNTRAINED)):
        key = hash(json.dumps(episode.case, sort_keys=True))
        if episode.round:
            trained.add(key)
        else:
            seen, tested = seen + (key in trained), tested + 1
    return [f"{seen:,} of the {tested:,} test cases were also trained on, which flatters the result."] if seen else []
