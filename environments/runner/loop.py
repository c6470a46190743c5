"""The runner: plays a game's batches, records each episode once, updates learners, and resumes."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from agents.serving.hosts import Host
from environments.game import Game
from environments.runner.ahead import EpisodesAhead
from environments.runner.batches import Batch, batches_of, measure_run
from environments.runner.concurrency import ordered_map
from environments.runner.episodes import Played
from environments.runner.feedback import Feedback
from environments.runner.interrupts import dropped_at
from environments.runner.outages import require_no_outage, require_some_success, split_settled
from environments.runner.progress import ProgressDisplay
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.games import Case
from protocols.records import Episode
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from training.learner import Trainee

__all__ = ["TRANSIENT", "Runner"]

_Play = Callable[[Case, bool], Coroutine[Any, Any, Played]]
"""Plays a case. The second argument says whether it belongs to a training round."""

TRANSIENT = "may_work_later"
"""The detail of an episode that failed by chance, and is played again at the run's next start."""

# A round of a small learner takes less time than saving it. An adapter's round is slow, and is always saved.
_QUICK_ROUNDS_PER_CHECKPOINT = 10
# Rewards may be equal by chance for a round or two.
_ROUNDS_BEFORE_WARNING = 4


class Runner:
    """Finds where the folder's record leaves off, and plays on from there."""

    def __init__(
        self,
        game: Game[Any, Any],
        folder: RunFolder,
        display: ProgressDisplay,
        window: int | None = None,
        remote: bool = False,
    ) -> None:
        """With a `remote` model, an episode can fail by chance, and work in flight has been paid for."""
        self._game = game
        self._folder = folder
        self._remote = remote
        self._trains_adapters = any(learner.adapts for learner in game.learners().values())
        self.display = display
        self.window = window
        """How many evaluation cases are under way at once, whatever their batches. None plays batch by batch."""
        self.out_of_money = False
        """Whether play ended at the cost limit."""
        self.round = 0
        """The last round that was played."""
        self.changed = False
        """Whether this runner has added to the record."""
        self.rounds, self._evaluation_cases = measure_run(game)
        self.rewind()

    def rewind(self) -> None:
        """Go back to what the folder holds, so that `play` can go on with new players."""
        self._checkpoint = load_checkpoint(self._folder)
        self.round = self._checkpoint.round if self._checkpoint else 0
        self.feedback = Feedback(self._game.learners(), self._folder, self.round)
        self._batches_done = self.round
        self._recorded = 0
        self._evaluated = 0
        self._appending = False
        self._find_place()
        self._to_replay: set[str] = set()
        if self._remote:
            kept = itertools.islice(self._folder.episodes(), self._recorded)
            self._to_replay = {episode.id for episode in kept if episode.details.get(TRANSIENT)}
        # More rounds replace the evaluation, and with it the episodes that were ahead.
        self._ahead = EpisodesAhead(self._folder, still_valid=bool(self.window) and self.round == self.rounds)

    @property
    def resuming(self) -> bool:
        """Whether the folder has a checkpoint."""
        return self._checkpoint is not None

    @property
    def finished(self) -> bool:
        """Whether every case is on record."""
        return self.round == self.rounds and not (self.unplayed or self._to_replay)

    @property
    def unplayed(self) -> int:
        """How many evaluation cases are not on record."""
        return self._evaluation_cases - self._evaluated

    @property
    def evaluated(self) -> int:
        """How many evaluation episodes are saved, in the record or ahead of their turn."""
        return self._evaluated + len(self._ahead)

    @property
    def recorded(self) -> int:
        """How many episodes are in the record."""
        return self._recorded

    async def play(self, play: _Play, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event) -> None:
        """Play to the end, or until `stop` is set."""
        if self._checkpoint:
            states = self._checkpoint.states
            await asyncio.gather(*(trainee.restore(states[name]) for name, trainee in trainees.items()))
            place = f"round {self.round}" if self.rounds else f"{self.evaluated} episodes"
            self.display.say(f"Resuming {self._folder.path} after {place}")
        await self._save_checkpoint(trainees)
        if not self._remote:
            play = partial(_play_unless_stopped, play, stop)
        try:
            await self._play_batches(play, trainees, host, stop)
            if self.window and self.round == self.rounds:
                await self._replay(play, self.window, stop)
                await self._play_window(play, self.window, host, stop)
        except Halted as halt:
            self.out_of_money = isinstance(halt, CostLimitReached)
        await self._save_checkpoint(trainees)

    def _find_place(self) -> None:
        """Count what can be kept of the record: the rounds that the checkpoint has seen, and the evaluation after them.

        The evaluation is kept as far as its ids are the planned ones. Without a window only whole batches are kept,
        since a learner's answers depend on their batch.
        """
        episodes = self._folder.episodes()
        if self._checkpoint is None and next(episodes, None):
            raise InputError(f"{self._folder.path} has episodes but no checkpoint. Restore it, or change --out.")
        trained_on = self._checkpoint.episodes if self._checkpoint else 0
        self._recorded = sum(episode.round is not None for episode in itertools.islice(episodes, trained_on))
        if self._recorded != trained_on:
            raise InputError(
                f"The record in {self._folder.path} lacks episodes that its checkpoint has seen. "
                "Restore episodes.jsonl, or change --out."
            )
        for batch in itertools.islice(batches_of(self._game), self.round, None):
            if batch.round:
                return
            matching = 0
            for case, episode in zip(batch.cases, episodes, strict=False):
                if case.id != episode.id:
                    break
                matching += 1
            if matching == len(batch.cases) or self.window:
                self._batches_done += 1
                self._recorded += matching
                self._evaluated += matching
            if matching < len(batch.cases):
                return

    # Batch by batch

    async def _play_batches(
        self, play: _Play, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event
    ) -> None:
        """Play the training rounds that are left and, unless there is a window for it, the evaluation."""
        last_batch = self.rounds if self.window else None
        for batch in itertools.islice(batches_of(self._game), self._batches_done, last_batch):
            if stop.is_set():
                break
            if batch.round:
                self.display.begin("Round", self.round, self.rounds, under_way=1)
            else:
                self.display.begin("Evaluation", self._evaluated, self._evaluation_cases, under_way=len(batch.cases))
            try:
                async with nullcontext() if self._remote else dropped_at(stop):
                    played = await self._play_batch(batch, play)
            except (InputError, RunError):
                with suppress(RunError):  # Rounds that were paid for are kept, unless it is a learner that died.
                    await self._save_checkpoint(trainees)
                raise
            episodes = [result.episode for result in played]
            if batch.round:
                await self._learn(played, trainees, stop)
                self._record(episodes)
                self.round = batch.round
                self.display.trained(host, episodes, self.round, self.rounds)
            else:
                self._record(episodes)
                self._evaluated += len(episodes)
                self.display.evaluated(host, self._evaluated, self._evaluation_cases)
            if self._trains_adapters or self.round % _QUICK_ROUNDS_PER_CHECKPOINT == 0 or self.round == self.rounds:
                await self._save_checkpoint(trainees)

    async def _play_batch(self, batch: Batch, play: _Play) -> list[Played]:
        """Play a batch's cases at the same time. A training round's episodes come back with their rewards."""
        played = await asyncio.gather(*(play(case, batch.round is not None) for case in batch.cases))
        episodes = [result.episode.model_copy(update={"round": batch.round}) for result in played]
        require_some_success(episodes, is_whole_run=not self.rounds and len(played) == self._evaluation_cases)
        if batch.round:
            episodes = [*self._game.reward(episodes)]
            if [episode.id for episode in episodes] != [case.id for case in batch.cases]:
                raise InputError(
                    f"{self._game.name} must return all of a round's episodes from reward, in their order."
                )
        return [replace(result, episode=episode) for result, episode in zip(played, episodes, strict=True)]

    async def _learn(self, played: Sequence[Played], trainees: Mapping[str, Trainee], stop: threading.Event) -> None:
        """Update every learner on a round. A stop drops an adapter's slow update, and waits for a quick one."""
        progress = self.round / self.rounds
        experiences = self.feedback.of_round(played)
        if self.round + 1 == _ROUNDS_BEFORE_WARNING:
            for name in self.feedback.untaught:
                self.display.say(
                    f"The learner {name} has had nothing to learn from in {_ROUNDS_BEFORE_WARNING} rounds."
                )
        try:
            async with dropped_at(stop) if self._trains_adapters else nullcontext():
                await asyncio.gather(
                    *(trainee.learn(experiences[name], progress) for name, trainee in trainees.items())
                )
        except Halted:
            self.rewind()  # Some learners may have had their update, so none may be saved.
            raise

    # With a window of cases under way

    async def _replay(self, play: _Play, window: int, stop: threading.Event) -> None:
        """Give the episodes that an earlier start lost by chance one more try each."""
        if not self._to_replay:
            return
        cases = (case for batch in batches_of(self._game) for case in batch.cases if case.id in self._to_replay)
        work = (play(case, False) for case in cases)
        replayed: list[Episode] = []
        try:
            async with aclosing(ordered_map(work, window, stop.is_set)) as handovers:
                async for handover in handovers:
                    replayed += map(self._mark_if_transient, handover.in_turn + handover.ahead)
        finally:
            if replayed:
                self._start_appending()
                self._folder.replace(replayed)
                self._to_replay -= {episode.id for episode in replayed}

    async def _play_window(self, play: _Play, window: int, host: Host, stop: threading.Event) -> None:
        """Play the evaluation. Each episode is saved as it ends: in the record if it is its turn, or else beside it."""

        async def play_unless_saved(case: Case) -> Played:
            if saved := self._ahead.get(case.id):
                return Played(saved)
            return await play(case, False)

        batches = itertools.islice(batches_of(self._game), self.rounds, None)
        cases = (case for batch in batches for case in batch.cases)
        work = map(play_unless_saved, itertools.islice(cases, self._evaluated, None))
        failures: list[Played] = []
        self.display.begin("Evaluation", self.evaluated, self._evaluation_cases, under_way=0)
        async with aclosing(ordered_map(work, window, stop.is_set, patient=self._remote)) as handovers:
            async for handover in handovers:
                if ahead := [played.episode for played in handover.ahead if played.episode.outcome != "failed"]:
                    self._start_appending()
                    self._ahead.add(ahead)
                failures = self._record_in_turn(failures + handover.in_turn)
                self.display.evaluated(host, self.evaluated, self._evaluation_cases, handover.running)

    def _record_in_turn(self, in_turn: Sequence[Played]) -> list[Played]:
        """Record the next episodes of the evaluation, but for any failures at their end, which are returned."""
        settled, failures = split_settled(in_turn, self.unplayed, bool(self._recorded), self._remote)
        if settled:
            self._record([self._mark_if_transient(played) for played in settled])
            self._evaluated += len(settled)
            self._ahead.discard(played.episode.id for played in settled)
        require_no_outage(failures, self.unplayed)
        return failures

    def _mark_if_transient(self, played: Played) -> Episode:
        """Return the episode, marked to be played again if it failed by chance. Only remote models fail by chance."""
        episode = played.episode
        if self._remote and episode.outcome == "failed" and not played.permanent:
            return episode.model_copy(update={"details": episode.details | {TRANSIENT: True}})
        return episode

    # The folder

    def _start_appending(self) -> None:
        """Drop from the folder what is not kept. This waits for a result, so that a vain attempt changes nothing."""
        if not self._appending:
            self._ahead.rewrite()
            self._folder.keep_first(self._recorded)
            self._folder.append([])  # The folder now holds work, even if none of it is in turn yet.
            self._appending = True
            self.changed = True

    def _record(self, episodes: Sequence[Episode]) -> None:
        self._start_appending()
        self._folder.append(episodes)
        self._recorded += len(episodes)

    async def _save_checkpoint(self, trainees: Mapping[str, Trainee]) -> None:
        """Save every learner's state, unless this round has been saved."""
        if self._checkpoint and self._checkpoint.round == self.round:
            return
        states = await asyncio.gather(*(trainee.learner.state() for trainee in trainees.values()))
        trained_on = self._recorded - self._evaluated
        self._checkpoint = Checkpoint(self.round, trained_on, dict(zip(trainees, states, strict=True)))
        self.feedback.save()
        save_checkpoint(self._folder, self._checkpoint)


async def _play_unless_stopped(play: _Play, stop: threading.Event, case: Case, training: bool) -> Played:
    """Play a case, and drop an episode that ends after the stop, since its game may have caught the model's Halted."""
    played = await play(case, training)
    if stop.is_set():
        raise Halted("The run was stopped.")
    return played
