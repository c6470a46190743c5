"""The summary and the report of a game that defines none of its own."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from environments.policies import UNTRAINED, policy_of, unmarked
from environments.report.page import Cell, Report, Section, Table, Transcript, figure, interval, plain, sampled
from environments.report.rows import Rows, label_of, outcome_note, result_rows
from protocols.metrics import CHANGE, SHARE, Tally, bound_for_losses, note_losses
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder

__all__ = ["default_report", "mean_scores"]

_SCORES_IN_A_FINDING = 3
_CHANGES_IN_A_FINDING = 2
_MOST_CURVES = 4
_SAMPLE_CASES = 6


def mean_scores(episodes: Iterable[Episode], trained: bool = False) -> Iterator[Metric]:
    """Yield the mean of each score over the evaluation. One that stays between 0 and 1 gets the interval of a rate.

    For a `trained` game, each score has a row for each policy, and a row for its change from before training.
    """
    totals = _ScoreTotals()
    for episode in episodes:
        if not episode.round:
            totals.add(episode)

    for (name, policy), tally in totals.scores.items():
        by = {"policy": policy} if trained else {}
        if name in totals.not_rates:
            yield note_losses(tally.mean(name, by), totals.outcomes[policy], None)
        else:
            yield note_losses(tally.proportion(name, by), totals.outcomes[policy], SHARE)
    for (name, policy), tally in totals.changes.items():
        yield _change_row(name, policy, tally, totals.outcomes[policy].total(), is_rate=name not in totals.not_rates)


class _ScoreTotals:
    """The scores of an evaluation so far, by their names and the policy that earned them."""

    def __init__(self) -> None:
        self.scores: dict[tuple[str, str], Tally] = defaultdict(Tally)
        self.changes: dict[tuple[str, str], Tally] = defaultdict(Tally)
        """The differences from the same case's scores before training."""
        self.outcomes: dict[str, Counter[Outcome]] = defaultdict(Counter)
        self.not_rates: set[str] = set()
        """The scores that have been outside 0 to 1."""
        self._untrained_scores: dict[str, dict[str, float]] = {}

    def add(self, episode: Episode) -> None:
        """Count an episode. A case is played first with no learner trained, and last with all of them trained."""
        policy = policy_of(episode.id)
        case_id = unmarked(episode.id)
        self.outcomes[policy][episode.outcome] += 1
        scores = episode.scores if episode.outcome == "scored" else {}
        before = self._untrained_scores.get(case_id, {})
        if policy == "untrained":
            self._untrained_scores[case_id] = scores
        elif policy == "trained":
            self._untrained_scores.pop(case_id, None)
        for name, score in scores.items():
            self.scores[name, policy].add(score)
            if name in before:
                self.changes[name, policy].add(score - before[name])
            if not 0 <= score <= 1:
                self.not_rates.add(name)


def _change_row(score: str, policy: str, differences: Tally, episodes: int, is_rate: bool) -> Metric:
    """Return the row for a score's paired change from before training. With every learner trained, it has no key."""
    name = f"{score}_change"
    by = {} if policy == "trained" else {"policy": policy}
    if not is_rate:
        return differences.mean(name, by)
    return bound_for_losses(differences.difference(name, by), episodes - differences.n, CHANGE)


def default_report(
    title: str, rows: Rows, folder: RunFolder, transcript: Callable[[Episode], Transcript], rewards: Mapping[str, str]
) -> Report:
    """Return a report of the scores, any learning curves, and what was said. `rewards` names each learner's reward."""
    measured = [row for row in result_rows(rows.metrics) if row.value is not None]
    scores = [*dict.fromkeys(row.name.removesuffix("_change") for row in measured)]
    by_score = sorted(measured, key=lambda row: scores.index(row.name.removesuffix("_change")))
    body = [[Cell(label_of(row.name, row.by)), rows.cell(row.name, row.by), Cell(f"{row.n:,}")] for row in by_score]
    table = Table(["metric", "value", "n"], body)
    sections = [Section("Scores", ["Small print is the 95% interval."], table=table, printed=True)]
    notes = [outcome_note(rows.metrics)]
    means = [f"{label_of(row.name, row.by)} is {figure(row.value or 0)}" for row in measured[:_SCORES_IN_A_FINDING]]
    finding = f"Over {rows.metrics[0].n:,} episodes, {'; '.join(means) or 'nothing was scored'}."

    rounds = max((episode.round or 0 for episode in folder.episodes()), default=0)
    if rounds:
        from environments.report.plots import Panel, learning_curves, plot_curves  # matplotlib is slow to import

        curves = learning_curves(folder.episodes(), rounds)
        rewards_first = sorted(curves, key=lambda name: name not in rewards.values())
        names = rewards_first[:_MOST_CURVES]
        plot = plot_curves(curves, [Panel(label_of(name, {}), {name: ""}) for name in names])
        sections = [Section("Learning", plot=plot), _before_and_after(folder), *sections]
        finding = " ".join(_describe_training(rows, names, rewards)) or finding
        notes += _overlap_notes(folder)
    return Report(title, finding, notes, sections, [*map(transcript, sampled(folder))])


def _describe_training(rows: Rows, names: Sequence[str], rewards: Mapping[str, str]) -> list[str]:
    """Say how training changed the first few of these scores.

    Opposed gains hide one another, so where learners were also tested alone, what each gained by itself comes first.
    """
    alone = []
    for learner, reward in rewards.items():
        if change := _describe_change(rows, reward, f"only {learner} trained"):
            alone.append(f"Training only the {learner} took {change}.")
    changes = [change for name in names[:_CHANGES_IN_A_FINDING] if (change := _describe_change(rows, name, "trained"))]
    if alone:
        return [*alone, *(f"Training them together took {change}." for change in changes[:1])]
    return [f"Training took {change}." for change in changes]


def _describe_change(rows: Rows, name: str, policy: str) -> str | None:
    """Return words such as `reward from 0.1 to 0.5, a change of 0.4`, or None if that was not measured."""
    before = rows.value(name, policy="untrained")
    after = rows.value(name, policy=policy)
    change = rows.get(f"{name}_change") if policy == "trained" else rows.get(f"{name}_change", policy=policy)
    if before is None or after is None or change is None:
        return None
    spread = f" ({interval(change)})" if interval(change) else ""
    amount = figure(change.value or 0)
    return f"{label_of(name, {})} from {figure(before)} to {figure(after)}, a change of {amount}{spread}"


def _before_and_after(folder: RunFolder) -> Section:
    """Return a table that sets the first message of a few cases before training beside the one after it."""
    untrained = (episode for episode in folder.episodes() if policy_of(episode.id) == "untrained")
    before = {unmarked(episode.id): episode for episode in itertools.islice(untrained, _SAMPLE_CASES)}
    body = []
    for episode in folder.episodes():
        if episode.id in before:
            texts = (episode.id, _first_message(before[episode.id]), _first_message(episode))
            body.append([Cell(plain(text)) for text in texts])
    table = Table(["case", "before training", "after training"], body).without_empty_parts()
    return Section("The first message of the first cases", table=table, printed=True)


def _first_message(episode: Episode) -> str:
    """Return the text of an episode's first turn or, if it has no turn, its first reply."""
    if episode.turns:
        return episode.turns[0].sent.text
    return episode.calls[0].reply if episode.calls else ""


def _overlap_notes(folder: RunFolder) -> list[str]:
    """Warn if test cases were also trained on, as they are in a game whose cases are few or ignore their seed."""
    trained_cases: set[int] = set()
    tested = 0
    overlapping = 0
    for episode in folder.episodes():
        if episode.id.startswith(UNTRAINED):
            continue
        key = hash(json.dumps(episode.case, sort_keys=True))
        if episode.round:
            trained_cases.add(key)
        else:
            tested += 1
            overlapping += key in trained_cases
    if not overlapping:
        return []
    return [f"{overlapping:,} of the {tested:,} test cases were also trained on, which flatters the result."]
