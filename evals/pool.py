"""A pool of eval actors that play and score cases, while the driver alone writes the record."""

import asyncio
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from agents.batching import Batcher
from agents.hosts import Host, RayHost
from environments.runner import play_case
from protocols.games import Batch, Case, Game, Played

__all__ = ["EvalActor", "Pool", "Pooled"]

CaseT = TypeVar("CaseT", bound=Case)

_Build = Callable[[], tuple[Game[Any, Any], object]]


class EvalActor:
    """Builds a game and its cast, then plays the cases that it is handed."""

    def __init__(self, build: _Build) -> None:
        self._build = build

    async def start(self, yielding: bool) -> None:
        """Build here and not in the constructor, whose errors Ray reports only as a dead actor."""
        if yielding and os.name == "posix":
            os.nice(10)  # Scoring can wait, and an endpoint with a request to send cannot.
        self._game, self._cast = self._build()

    async def play(self, cases: Sequence[Case]) -> list[Played]:
        """Play the cases at the same time."""
        return await asyncio.gather(*(play_case(self._game, case, self._cast) for case in cases))


class Pool(Batcher[Case, Played]):
    """Deals each batch out to its actors in turn."""

    def __init__(self, host: Host, size: int, build: _Build, overlap: int | None = None) -> None:
        """With `overlap`, as for a Batcher, each batch goes whole to the next actor."""
        super().__init__(self._hand if overlap else self._deal, overlap)
        self._actors = [host.spawn(EvalActor, f"eval:{number}", build) for number in range(size)]
        self._yielding = bool(overlap) and isinstance(host, RayHost)
        self._turns = itertools.cycle(self._actors)

    async def start(self) -> None:
        """Wait until every actor is ready."""
        await asyncio.gather(*(actor.start(self._yielding) for actor in self._actors))

    async def _hand(self, cases: Sequence[Case]) -> list[Played]:
        return await next(self._turns).play(cases)

    async def _deal(self, cases: Sequence[Case]) -> list[Played]:
        size = len(self._actors)
        hands = await asyncio.gather(*(actor.play(cases[place::size]) for place, actor in enumerate(self._actors)))
        return [hands[place % size][place // size] for place in range(len(cases))]


class Pooled(Generic[CaseT]):
    """A game as the driver sees it: its cases are made here, and its cast is the pool that plays them."""

    def __init__(self, game: Game[CaseT, Any]) -> None:
        self._game = game

    def batches(self) -> Iterator[Batch[CaseT]]:
        return self._game.batches()

    async def play(self, case: CaseT, cast: Pool) -> Played:
        return await cast.submit(case)
