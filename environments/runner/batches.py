"""The order of a run: its training rounds, and then the batches of its evaluation."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from environments.game import Game
from protocols.errors import InputError
from protocols.games import Case

__all__ = ["Batch", "RunLength", "batches_of", "measure_run", "trains"]

# Only this many ids are remembered to find a repeated one, so that memory does not grow with a run.
_IDS_KEPT = 100_000


class Batch(NamedTuple):
    """Cases that are played at the same time. A batch with a `round` ends in one update of each learner."""

    cases: Sequence[Case]
    round: int | None = None


class RunLength(NamedTuple):
    """How much a run has to play."""

    rounds: int
    evaluation_cases: int


def batches_of(game: Game[Any, Any]) -> Iterator[Batch]:
    """Yield every batch of a run, in the order in which they are recorded."""
    rounds = itertools.islice(game.rounds(game.config.seed), getattr(game.config, "rounds", None))
    try:
        for number, cases in enumerate(rounds, 1):
            yield Batch([*cases], number)
        for cases in game.evaluation():
            yield Batch([*cases])
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise InputError(f"{game.name} makes a bad {error.title}: {field}: {problem['msg']}.") from error


def trains(game: Game[Any, Any]) -> bool:
    """Whether a game has learners or training rounds."""
    if game.learners():
        return True
    first = next(batches_of(game), None)
    return first is not None and first.round is not None


def measure_run(game: Game[Any, Any]) -> RunLength:
    """Count a run's rounds and evaluation cases, and refuse a game whose cases could not be told apart."""
    rounds = 0
    evaluation_cases = 0
    seen_ids: set[str] = set()
    for batch in batches_of(game):
        new_ids = {case.id for case in batch.cases if isinstance(case, Case)} - seen_ids
        if len(new_ids) < len(batch.cases):
            raise InputError(f"The cases of {game.name} must be protocols.games.Case, with different ids.")
        if len(seen_ids) < _IDS_KEPT:
            seen_ids |= new_ids
        if batch.round:
            rounds = batch.round
        else:
            evaluation_cases += len(batch.cases)
    if not evaluation_cases:
        raise InputError(f"{game.name} has no cases. Have its method cases yield some.")
    return RunLength(rounds, evaluation_cases)
