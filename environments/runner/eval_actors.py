"""Eval actors, which play and score a game's cases in processes of their own while the driver writes the record."""

import asyncio
import copy
import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from environments.game import Game
from environments.players import Players
from environments.runner.episodes import Played, play_case
from protocols.games import Case
from protocols.runtime.batching import Batcher

__all__ = ["EvalActor", "EvalPool"]

_MakePlayers = Callable[[Game[Any, Any]], Players]

_LOW_PRIORITY = 10


class EvalActor:
    """Plays the cases that it is handed. Call `start` first."""

    async def start(self, game: Game[Any, Any], make_players: _MakePlayers, low_priority: bool) -> None:
        """Set up a copy of the game. A constructor would run before the actor can import a user's module."""
        if low_priority and os.name == "posix":
            os.nice(_LOW_PRIORITY)  # Scoring can wait, and an endpoint with a request to send cannot.
        self._game = copy.copy(game)
        self._players = make_players(self._game)
        await self._game.setup(self._players)

    async def play(self, cases: Sequence[Case]) -> list[Played]:
        """Play the cases at the same time. Nothing learns from them, so their experiences are not sent back."""
        played = await asyncio.gather(*(play_case(self._game, self._players, case) for case in cases))
        return [replace(result, experiences={}) for result in played]


class EvalPool(Batcher[Case, Played]):
    """Gathers the cases that are waiting into batches, and hands them to its actors."""

    def __init__(self, actors: Sequence[EvalActor], overlap: int | None = None) -> None:
        """With `overlap`, as for a Batcher, each batch goes whole to the next actor. Otherwise all of them share it."""
        super().__init__(self._play_on_next_actor if overlap else self._play_on_all_actors, overlap)
        self._actors = actors
        self._actors_in_turn = itertools.cycle(actors)

    async def start(self, game: Game[Any, Any], make_players: _MakePlayers, low_priority: bool) -> None:
        """Wait until every actor is ready."""
        await asyncio.gather(*(actor.start(game, make_players, low_priority) for actor in self._actors))

    async def play(self, case: Case, training: bool) -> Played:
        """Play one case. A game on eval actors has no learners, so `training` changes nothing."""
        return await self.submit(case)

    async def _play_on_next_actor(self, cases: Sequence[Case]) -> list[Played]:
        return await next(self._actors_in_turn).play(cases)

    async def _play_on_all_actors(self, cases: Sequence[Case]) -> list[Played]:
        """Deal the cases out like cards, and put the results back in the cases' order."""
        count = len(self._actors)
        shares = await asyncio.gather(*(actor.play(cases[first::count]) for first, actor in enumerate(self._actors)))
        return [shares[index % count][index // count] for index in range(len(cases))]
