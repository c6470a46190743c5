"""The runner: plays a game's batches, records each episode once, updates learners, and resumes."""

import asyncio
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from agents.serving.hosts import Host
from environments.game import Game
from environments.runner.ahead import EpisodesAhead
from environments.runner.concurrency import ordered_map
from environments.runner.episodes import Played
from environments.runner.interrupts import dropped_at
from environments.runner.progress import Monitor
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.games import Case
from protocols.metrics import exact
from protocols.models import Experience
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from training.learner import Trainee

__all__ = ["TRANSIENT", "Batch", "Runner", "batches_of", "outcome_rows", "trains"]

_Play = Callable[[Case], Coroutine[Any, Any, Played]]

# Ids are held against this many of the first, so that memory does not grow with a run.
_IDS_KEPT = 100_000
# A smaller batch may fail whole by chance, and would do so again at every resume.
_FAILURES_TO_GIVE_UP = 8
_FAILURES_IN_A_ROW = 64
TRANSIENT = "may_work_later"
"""The detail of an episode that failed by chance, and is played again at the run's next start."""


class Batch(NamedTuple):
    """Cases that are played at the same time. A batch with a `round` ends in one update of each learner."""

    cases: Sequence[Case]
    round: int | None = None


def batches_of(game: Game[Any, Any]) -> Iterator[Batch]:
    """The whole run: its training rounds, then its evaluation."""
    rounds = itertools.islice(game.rounds(game.config.seed), getattr(game.config, "rounds", None))
    try:
        yield from (Batch([*cases], number) for number, cases in enumerate(rounds, 1))
        yield from (Batch([*cases]) for cases in game.evaluation())
    except ValidationError as error:
        field, cause = error.errors()[0]["loc"], error.errors()[0]["msg"]
        raise InputError(f"{game.name} makes a bad {error.title}: {'.'.join(map(str, field))}: {cause}.") from error


def trains(game: Game[Any, Any]) -> bool:
    """Whether a game has learners or training rounds."""
    return bool(game.learners()) or any(batch.round for batch in itertools.islice(batches_of(game), 1))


class Runner:
    """Finds where the folder's record leaves off, and plays on from there."""

    def __init__(
        self, game: Game[Any, Any], folder: RunFolder, monitor: Monitor, window: int | None = None, remote: bool = False
    ) -> None:
        """With a `remote` model, an episode can fail by chance, and work in flight has been paid for."""
        self._game, self._folder, self.monitor, self._remote = game, folder, monitor, remote
        self.window = window
        """How many evaluation cases are under way at once, whatever their batches. None plays batch by batch."""
        self._rounds_per_checkpoint = 1 if any(spec.adapts for spec in game.learners().values()) else 10
        self.out_of_money = False
        """Whether play ended at the cost limit."""
        self.round = 0
        """The last round that was played."""
        self.changed = False
        """Whether this runner has added to the record."""
        self.rounds = self._evaluations = 0
        seen: set[str] = set()
        for batch in batches_of(game):
            if len(fresh := {case.id for case in batch.cases if isinstance(case, Case)} - seen) < len(batch.cases):
                raise InputError(f"The cases of {game.name} must be protocols.games.Case, with different ids.")
            seen |= fresh if len(seen) < _IDS_KEPT else set()
            self.rounds = batch.round or self.rounds
            self._evaluations += 0 if batch.round else len(batch.cases)
        if not self._evaluations:
            raise InputError(f"{game.name} has no cases. Have its method cases yield some.")
        self.rewind()

    def rewind(self) -> None:
        """Go back to what the folder holds, so that `play` can go on with a new cast."""
        self._checkpoint = load_checkpoint(self._folder)
        self.round = self._checkpoint.round if self._checkpoint else 0
        self._done = self._recorded = self._evaluated = 0
        self._appending = False
        self._find_place()
        kept = itertools.islice(self._folder.episodes(), self._recorded if self._remote else 0)
        self._to_replay = {each.id for each in kept if each.details.get(TRANSIENT)}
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
        return self._evaluations - self._evaluated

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
            await asyncio.gather(*(each.restore(self._checkpoint.states[role]) for role, each in trainees.items()))
            place = f"round {self.round}" if self.rounds else f"{self.evaluated} episodes"
            self.monitor.say(f"Resuming {self._folder.path} after {place}")
        await self._save(trainees)
        if not self._remote:
            play = partial(_play_unless_stopped, play, stop)
        try:
            await self._play_batches(play, trainees, host, stop)
            if self.window and self.round == self.rounds:
                await self._replay(play, self.window, stop)
                await self._play_window(play, self.window, host, stop)
        except Halted as halt:
            self.out_of_money = isinstance(halt, CostLimitReached)
        await self._save(trainees)

    async def _play_batches(
        self, play: _Play, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event
    ) -> None:
        for batch in itertools.islice(batches_of(self._game), self._done, self.rounds if self.window else None):
            if stop.is_set():
                break
            if batch.round:
                self.monitor.begin("Round", self.round, self.rounds, under_way=1)
            else:
                self.monitor.begin("Evaluation", self._evaluated, self._evaluations, under_way=len(batch.cases))
            try:
                async with nullcontext() if self._remote else dropped_at(stop):
                    played = await self._play_batch(batch, play)
            except (InputError, RunError):
                with suppress(RunError):  # Rounds that were paid for are kept, unless it is a learner that died.
                    await self._save(trainees)
                raise
            episodes = [each.episode for each in played]
            if batch.round:
                await self._learn(played, trainees, stop)
                self._record(episodes)
                self.round = batch.round
                self.monitor.trained(host, episodes, self.round, self.rounds)
            else:
                self._record(episodes)
                self._evaluated += len(episodes)
                self.monitor.evaluated(host, self._evaluated, self._evaluations)
            if self.round % self._rounds_per_checkpoint == 0 or self.round == self.rounds:
                await self._save(trainees)

    async def _replay(self, play: _Play, window: int, stop: threading.Event) -> None:
        """Give the episodes that an earlier start lost by chance one more try each."""
        if not self._to_replay:
            return
        cases = (case for batch in batches_of(self._game) for case in batch.cases if case.id in self._to_replay)
        again: list[Episode] = []
        try:
            work = (play(case) for case in cases)
            async with aclosing(ordered_map(work, window, stop.is_set)) as handovers:
                async for handover in handovers:
                    again += map(self._marked, handover.in_turn + handover.ahead)
        finally:
            if again:
                self._record([])
                self._folder.replace(again)
                self._to_replay -= {each.id for each in again}

    async def _play_window(self, play: _Play, window: int, host: Host, stop: threading.Event) -> None:
        """Save each episode when it ends: in the record if it is its turn, and otherwise beside it."""

        async def play_once(case: Case) -> Played:
            if saved := self._ahead.get(case.id):
                return Played(saved)
            return await play(case)

        cases = (case for batch in itertools.islice(batches_of(self._game), self.rounds, None) for case in batch.cases)
        work = map(play_once, itertools.islice(cases, self._evaluated, None))
        failures: list[Played] = []
        self.monitor.begin("Evaluation", self.evaluated, self._evaluations, under_way=0)
        async with aclosing(ordered_map(work, window, stop.is_set, patient=self._remote)) as handovers:
            async for handover in handovers:
                if ahead := [played.episode for played in handover.ahead if played.episode.outcome != "failed"]:
                    self._record([])
                    self._ahead.add(ahead)
                failures = self._record_in_turn(failures + handover.in_turn)
                self.monitor.evaluated(host, self.evaluated, self._evaluations, handover.running)

    def _record_in_turn(self, in_turn: Sequence[Played]) -> list[Played]:
        """Record all but the failures at the end, and return those.

        They are recorded once something after them works, so that an outage is played again on resuming.
        """
        settled: list[Played] = []
        failures: list[Played] = []
        for played in in_turn:
            failures.append(played)
            # Until something has worked, a failure that lasts is more likely a mistake in the settings.
            if played.episode.outcome != "failed" or (played.permanent and (self._recorded or settled)):
                settled += failures
                failures = []
            elif len(failures) == _FAILURES_IN_A_ROW:
                break
        at_end = len(settled) + len(failures) == self.unplayed
        too_many = _FAILURES_TO_GIVE_UP if self._remote and at_end else _FAILURES_IN_A_ROW
        if at_end and (self._recorded or settled) and len(failures) < too_many:
            settled += failures
            failures = []
        if settled:
            self._record([*map(self._marked, settled)])
            self._evaluated += len(settled)
            self._ahead.discard(played.episode.id for played in settled)
        if failures and (at_end or len(failures) >= too_many):
            said = str(failures[0].episode.error).rstrip(".")
            raise RunError(f"{len(failures)} episodes in a row failed: {said}. Mend that, and run the command again.")
        return failures

    def _marked(self, played: Played) -> Episode:
        """With local models alone nothing fails by chance, so a failure stays as it is at every start."""
        episode = played.episode
        if self._remote and episode.outcome == "failed" and not played.permanent:
            return episode.model_copy(update={"details": episode.details | {TRANSIENT: True}})
        return episode

    def _find_place(self) -> None:
        """Keep the rounds that the checkpoint has seen, then the evaluation as far as it is as planned.

        Without a window only whole batches are kept, since a learner's answers depend on their batch.
        """
        recorded, seen = self._folder.episodes(), self._checkpoint.episodes if self._checkpoint else 0
        if self._checkpoint is None and next(recorded, None):
            raise InputError(f"{self._folder.path} has episodes but no checkpoint. Restore it, or change --out.")
        self._done = self.round
        self._recorded = sum(episode.round is not None for episode in itertools.islice(recorded, seen))
        if self._recorded != seen:
            raise InputError(
                f"The record in {self._folder.path} lacks episodes that its checkpoint has seen. "
                "Restore episodes.jsonl, or change --out."
            )
        for batch in itertools.islice(batches_of(self._game), self.round, None):
            if batch.round:
                return
            pairs = zip(batch.cases, recorded, strict=False)
            kept = sum(1 for _ in itertools.takewhile(lambda pair: pair[0].id == pair[1].id, pairs))
            if kept == len(batch.cases) or self.window:
                self._done, self._recorded, self._evaluated = (
                    self._done + 1,
                    self._recorded + kept,
                    self._evaluated + kept,
                )
            if kept < len(batch.cases):
                return

    async def _play_batch(self, batch: Batch, play: _Play) -> list[Played]:
        played = await asyncio.gather(*map(play, batch.cases))
        episodes: Sequence[Episode] = [each.episode.model_copy(update={"round": batch.round}) for each in played]
        telling = len(played) >= _FAILURES_TO_GIVE_UP or (not self.rounds and len(played) == self._evaluations)
        if telling and all(each.outcome == "failed" for each in episodes):
            raise RunError(f"All {len(played)} episodes of a batch failed. The first said: {episodes[0].error}")
        if batch.round:
            episodes = [*self._game.reward(episodes)]
            if [each.id for each in episodes] != [case.id for case in batch.cases]:
                raise InputError(
                    f"{self._game.name} must return all of a round's episodes from reward, in their order."
                )
        return [replace(each, episode=episode) for each, episode in zip(played, episodes, strict=True)]

    def _record(self, episodes: Sequence[Episode]) -> None:
        if not self._appending:
            # Only now, so that an attempt that gets nowhere leaves the folder as it was.
            self._ahead.rewrite()
            self._folder.keep_first(self._recorded)
            self.changed = self._appending = True
        self._folder.append(episodes)
        self._recorded += len(episodes)

    async def _learn(self, played: list[Played], trainees: Mapping[str, Trainee], stop: threading.Event) -> None:
        """A stop drops the slow update of an adapter, whose last round has a checkpoint. It waits for a quick one."""
        progress = self.round / self.rounds
        try:
            async with dropped_at(stop) if self._rounds_per_checkpoint == 1 else nullcontext():
                await asyncio.gather(
                    *(trainee.learn([*_experiences(played, role)], progress) for role, trainee in trainees.items())
                )
        except Halted:
            self.rewind()  # Some learners may have had their update, so none may be saved.
            raise

    async def _save(self, trainees: Mapping[str, Trainee]) -> None:
        if self._checkpoint is None or self._checkpoint.round != self.round:
            states = await asyncio.gather(*(trainee.learner.state() for trainee in trainees.values()))
            trained_on = self._recorded - self._evaluated
            self._checkpoint = Checkpoint(self.round, trained_on, dict(zip(trainees, states, strict=True)))
            save_checkpoint(self._folder, self._checkpoint)


async def _play_unless_stopped(play: _Play, stop: threading.Event, case: Case) -> Played:
    """An episode that ends after the stop is dropped, since its game may have caught the model's Halted."""
    played = await play(case)
    if stop.is_set():
        raise Halted("The run was stopped.")
    return played


def _experiences(played: Sequence[Played], role: str) -> Iterator[Experience]:
    """What has no feedback of its own takes the episode's reward, and is dropped if there is none."""
    for each in (each for each in played if each.episode.outcome == "scored"):
        for experience in each.experiences.get(role, ()):
            if experience.label is not None or experience.rewards is not None:
                yield experience
            elif "reward" in each.episode.scores:
                yield replace(experience, reward=each.episode.scores["reward"])


def outcome_rows(episodes: Iterable[Episode]) -> list[Metric]:
    """Count all episodes by outcome."""
    counts = Counter(episode.outcome for episode in episodes)
    return [exact("episodes", {"outcome": outcome}, counts[outcome], counts.total()) for outcome in get_args(Outcome)]
