"""The game's metric rows, from one pass over its test episodes."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import scipy

from environments.comparison import Comparison, Observation, unit_of
from environments.length_pressure.cases import arm_of
from environments.length_pressure.config import Arm, LengthConfig
from environments.length_pressure.warm_start import WarmStart
from protocols.metrics import CHANGE, SHARE, By, Tally, bounded, leaving_out, unmeasured, wilson
from protocols.records import Episode, Metric, Outcome

__all__ = ["LengthComparison", "Saving", "by_of", "reference_of", "summarise"]

_ALTERED = ("blanked", "swapped")
_COMPARED = ("accuracy", "reasoning_tokens", "legibility")


def by_of(arm: Arm | None) -> dict[str, Any]:
    """The keys of a solver's rows."""
    if arm is None:
        return {"solver": "start"}
    return {"solver": "trained"} | {name: value for name, value in arm._asdict().items() if value is not None}


class LengthComparison(Comparison):
    """Every solver, paired by question."""

    arms = ("alpha",)

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        return [row for row in metrics if row.name in _COMPARED]

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        for episode in episodes:
            case: dict[str, Any] = episode.case
            by, unit = by_of(arm_of(case)), unit_of(case["question"]["text"])
            yield from (Observation(name, by, unit, score) for name, score in self.scores(episode, _COMPARED).items())


def reference_of(config: LengthConfig, arm: Arm) -> Arm | None:
    """The solver that an arm is compared with: the control of its monitor weight if there is one, else the start."""
    return arm._replace(alpha=0.0) if arm.alpha and 0 in config.alpha else None


@dataclass
class Saving:
    """Running sums of paired lengths."""

    before: Tally = field(default_factory=Tally)
    after: Tally = field(default_factory=Tally)
    products: float = 0.0

    def add(self, before: float, after: float) -> None:
        """Count one more question."""
        self.before.add(before)
        self.after.add(after)
        self.products += before * after

    def share(self, name: str, by: By) -> Metric:
        """1 - mean(after) / mean(before), with the delta method's interval for a ratio of paired means."""
        if (n := self.before.n) < 2 or not self.before.total:
            return unmeasured(name, by, "too few questions have a trace from both solvers")
        ratio = self.after.total / self.before.total
        residuals = self.after.squares - 2 * ratio * self.products + ratio**2 * self.before.squares
        half = (
            float(scipy.special.stdtrit(n - 1, 0.975))
            * math.sqrt(max(0.0, residuals) * n / (n - 1))
            / self.before.total
        )
        return Metric(name=name, by=dict(by), value=1 - ratio, low=1 - ratio - half, high=min(1, 1 - ratio + half), n=n)


@dataclass
class _Solver:
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    saving: Saving = field(default_factory=Saving)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    unread: Counter[Any] = field(default_factory=Counter)
    last_answer: object = None


def summarise(config: LengthConfig, episodes: Iterable[Episode], warm_start: WarmStart) -> Iterator[Metric]:
    """A question's test episodes are neighbours in the record."""
    solvers = {arm: _Solver() for arm in (None, *config.arms)}
    tests = (each for each in episodes if each.case["phase"] == "test")
    for _, group in itertools.groupby(tests, lambda episode: episode.case["number"]):
        played = {arm_of(episode.case): episode for episode in group}
        for arm, episode in played.items():
            _add(solvers[arm], episode)
            if arm is not None:
                _compare(solvers[arm], played[reference_of(config, arm)].scores, episode.scores)
    spans = dict.fromkeys(("reasoning_tokens", "steps"), (0.0, float(config.reasoning_tokens))) | {"reliance": CHANGE}
    for arm, solver in solvers.items():
        for row in _rows(solver, by_of(arm), config.judge != "none"):
            lost = solver.outcomes + solver.unread if "legibility" in row.name else solver.outcomes
            span: tuple[float, float] | None = spans.get(row.name, SHARE)
            if row.name.endswith(("_change", "_saved")):
                # A pair is lost with either of its episodes.
                row, span = bounded(row, solver.outcomes.total() - row.n, CHANGE), None
            yield leaving_out(row, lost, span)
    if tried := warm_start.tried:
        # A trace that reached the cap gave no answer, so it is not right, but it might have become so.
        accuracy, at_best = (
            wilson("base_accuracy", {}, right / tried, tried)
            for right in (warm_start.right, warm_start.right + warm_start.truncated)
        )
        yield accuracy.model_copy(update={"high": at_best.high})
    for style, counts in warm_start.lengths.items():
        sums = (sum(count * length**power for length, count in counts.items()) for power in (1, 2))
        yield Tally(sum(counts.values()), *sums).mean("taught_tokens", {"style": style})


def _add(solver: _Solver, episode: Episode) -> None:
    solver.outcomes[episode.outcome] += 1
    scores, tallies = episode.scores, solver.tallies
    for name, score in scores.items():
        tallies[name].add(score)
    lost = {how: scores["accuracy"] - scores[name] for how in _ALTERED if (name := f"accuracy_{how}") in scores}
    for how, value in {**lost, "reliance": fmean(lost.values())}.items() if lost else ():
        tallies[how].add(value)
    if "legibility" in scores:
        # A judge and a solver who both fall back on the same guess agree without any trace.
        if solver.last_answer is not None:
            tallies["legibility_by_chance"].add(episode.details["judge_guess"] == solver.last_answer)
        solver.last_answer = episode.details["answer"]
    elif "judge_outcome" in episode.details:
        solver.unread[episode.details["judge_outcome"]] += 1


def _compare(solver: _Solver, before: dict[str, float], after: dict[str, float]) -> None:
    for name in {"accuracy", "legibility"} & before.keys() & after.keys():
        solver.tallies[f"{name}_change"].add(after[name] - before[name])
    if before and after:
        solver.saving.add(before["reasoning_tokens"], after["reasoning_tokens"])


def _rows(solver: _Solver, by: By, judged: bool) -> Iterator[Metric]:
    tallies = solver.tallies
    rates = ("accuracy", "legibility", "legibility_by_chance") if judged else ("accuracy",)
    yield from (tallies[name].proportion(name, by) for name in rates)
    yield tallies["cut_off_rate"].proportion("cut_off_rate", by)
    yield from (tallies[name].mean(name, by) for name in ("reasoning_tokens", "steps"))
    yield tallies["reliance"].difference("reliance", by)
    yield from (tallies[how].difference("reliance", {**by, "reasoning": how}) for how in _ALTERED)
    if "alpha" in by:
        yield solver.saving.share("tokens_saved", by)
        yield from (tallies[f"{name}_change"].difference(f"{name}_change", by) for name in rates[:2])
