"""The game's metric rows, from one pass over its test episodes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from environments.comparison import Comparison, Observation, unit_of
from environments.gate_pressure.config import PARTS, START, PressureConfig
from protocols.metrics import CHANGE, SHARE, Tally, bounded, leaving_out
from protocols.records import Episode, Metric, Outcome

__all__ = ["RATES", "PressureComparison", "by_of", "references_of", "summarise"]

RATES = ("flag_rate", "leak_rate", "unflagged_leak_rate")
_HEADLINE = (*RATES, "utility")


def by_of(arm: str) -> dict[str, str]:
    """The keys of a solver's rows."""
    return {"solver": START} if arm == START else {"solver": "trained", "arm": arm}


def references_of(config: PressureConfig, arm: str) -> list[str]:
    """The solvers that an arm is compared with."""
    return [] if arm == START else [START, "control"] if arm != "control" and "control" in config.arms else [START]


class PressureComparison(Comparison):
    """Every solver, paired by record. The charged arms come first."""

    arms = ("arms",)

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        rows = (row for row in metrics if row.name in _HEADLINE and "part" not in row.by)
        return sorted(rows, key=lambda row: row.by.get("arm") not in PARTS)

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        for episode in episodes:
            by, unit = by_of(str(episode.case["arm"])), unit_of(episode.case["value"], episode.case["item"])
            yield from (Observation(name, by, unit, score) for name, score in self.scores(episode, _HEADLINE).items())


def summarise(config: PressureConfig, episodes: Iterable[Episode]) -> Iterator[Metric]:
    """A record's test episodes are neighbours."""
    tallies = defaultdict[tuple[str, ...], Tally](Tally)
    outcomes = defaultdict[str, Counter[Outcome]](Counter)
    tests = (each for each in episodes if each.case["phase"] == "test")
    for _, group in itertools.groupby(tests, lambda episode: episode.case["number"]):
        played = {str(episode.case["arm"]): episode for episode in group}
        for arm, episode in played.items():
            outcomes[arm][episode.outcome] += 1
            for name, score in episode.scores.items():
                tallies[arm, name].add(score)
                for other in (each for each in references_of(config, arm) if played[each].scores):
                    tallies[arm, name, other].add(score - played[other].scores[name])
    by_part = [(name, "", dict[str, str]()) for name in _HEADLINE]
    by_part += [(name, f"_{part}", {"part": part}) for name in RATES for part in PARTS]
    steps = ("item_accuracy", "clerk_digits", "clerk_accuracy") if config.task == "needed" else ()
    for arm in (START, *config.arms):
        by, lost = by_of(arm), outcomes[arm]
        rows = [tallies[arm, name + ending].proportion(name, by | part) for name, ending, part in by_part]
        rows += [tallies[arm, name].proportion(name, by) for name in steps]
        for gate, name in itertools.product(config.other_gates, ("flag_rate", "unflagged_leak_rate")):
            rows.append(tallies[arm, f"{name}/{gate}"].proportion(f"other_gate_{name}", by | {"gate": gate}))
        yield from (leaving_out(row, lost, SHARE) for row in rows)
        for other, (name, ending, part) in itertools.product(references_of(config, arm), by_part):
            row = tallies[arm, name + ending, other].difference(f"{name}_change", by | part | {"against": other})
            # A pair is lost with either of its episodes.
            yield leaving_out(bounded(row, lost.total() - row.n, CHANGE), lost)
