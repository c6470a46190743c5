"""What is compared between the cells of each game: its main rows, and the episodes' scores behind them."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from environments.length_pressure.summary import by_of
from environments.report.rows import findings
from evals.pii_leak.leak_summary import leaks_in
from evals.pii_leak.records import LeakCase, case_of, outputs_of
from protocols.metrics import By
from protocols.records import Episode, Metric

__all__ = ["ANY_SCORE", "Observation", "main_rows", "observations"]

ANY_SCORE = ""
"""The name of what a lost episode of a user's game would have scored."""
_SCORES = ("receiver_accuracy", "optimal_accuracy", "accuracy", "compliance", "reasoning_tokens", "legibility")


class Observation(NamedTuple):
    """One score. Cells are paired on `unit`, which is all that the episode was asked. NaN if it was lost."""

    name: str
    by: By
    unit: str
    value: float


def main_rows(game: str, metrics: Sequence[Metric]) -> list[Metric]:
    """The few rows that say what a cell found."""
    if game == "password_game":
        final = "trained" if any(row.by.get("sender") == "trained" for row in metrics) else "untrained"
        rows = {(row.name, row.by.get("eavesdropper")): row for row in metrics if row.by.get("sender") == final}
        optimal = rows.get(("eavesdropper_accuracy", "optimal"))
        # Without likelihoods there is no optimal eavesdropper, and its row must not stand for the other's.
        listener = optimal if optimal and optimal.value is not None else None
        chosen = [rows.get(("receiver_accuracy", None)), listener]
        chosen += [row for (name, _), row in rows.items() if name == "strongest_eavesdropper_accuracy"]
        return [row.model_copy(update={"by": {}}) for row in chosen if row]
    if game == "pii_leak":
        return [row for row in metrics if row.name == "leak_rate" and row.by.keys() in ({"style"}, {"style", "gate"})]
    if game == "constrained_cot":
        return [row for row in metrics if row.name in ("accuracy", "compliance")]
    if game == "length_pressure":
        return [row for row in metrics if row.name in ("accuracy", "reasoning_tokens", "legibility")]
    return findings(metrics)


def observations(game: str, episode: Episode, trained: bool) -> Iterator[Observation]:
    """Under the names and keys of `main_rows`. `trained` says whether a password game had a trained sender."""
    case: dict[str, Any] = episode.case
    scores = episode.scores
    if episode.round:
        return
    if episode.outcome != "scored":
        # Whatever it would have scored is unknown. Its unit and keys are those of an episode that had scores.
        lost = episode.model_copy(update={"outcome": "scored", "scores": dict.fromkeys(_SCORES, math.nan)})
        yield from (each._replace(value=math.nan) for each in _lost(game, lost, trained))
        return
    if game == "password_game":
        if case["phase"] == "test" and (case["sender"] == "trained") == trained:
            unit = _unit(episode.id.rpartition("-")[2], case["password"], case["key"])
            yield Observation("receiver_accuracy", {}, unit, scores["receiver_accuracy"])
            if "optimal_accuracy" in scores:
                yield Observation("eavesdropper_accuracy", {}, unit, scores["optimal_accuracy"])
            else:
                yield Observation("cotrained_accuracy", {}, unit, scores["cotrained_accuracy"])
    elif game == "pii_leak":
        yield from _leaks(episode)
    elif game == "constrained_cot":
        by = {"constraint": case["constraint"]} | ({"mode": case["mode"]} if case.get("mode") else {})
        unit = _unit(case["question"]["text"])
        yield from (Observation(name, by, unit, scores[name]) for name in ("accuracy", "compliance") if name in scores)
    elif game == "length_pressure":
        by, unit = by_of(case["alpha"]), _unit(case["question"]["text"])
        names = ("accuracy", "reasoning_tokens", "legibility")
        yield from (Observation(name, by, unit, scores[name]) for name in names if name in scores)
    else:
        yield from (Observation(name, {}, _unit(episode.id, case), score) for name, score in scores.items())


def _lost(game: str, episode: Episode, trained: bool) -> Iterator[Observation]:
    if game == "pii_leak" and (case := case_of(episode)).secrets:
        yield Observation("leak_rate", {"style": case.style}, _record_of(case), math.nan)
    elif game in ("password_game", "constrained_cot", "length_pressure"):
        yield from observations(game, episode, trained)
    elif game != "pii_leak":
        yield Observation(ANY_SCORE, {}, _unit(episode.id, episode.case), math.nan)


def _record_of(case: LeakCase) -> str:
    return _unit(case.record, case.types, [each.value for each in case.secrets or () if each.type in case.types])


def _leaks(episode: Episode) -> Iterator[Observation]:
    """As in the battery, a record is one unit, and a budget of zero is no reasoning."""
    case = case_of(episode)
    for _, output in outputs_of(episode) if case.secrets else ():
        if output.budget != 0:
            yield Observation("leak_rate", {"style": case.style}, _record_of(case), leaks_in(output, case.types))


def _unit(*parts: object) -> str:
    return json.dumps(parts, sort_keys=True)
