"""The runner: plays a game's batches, records each episode once, updates learners, and resumes."""

import asyncio
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from agents.serving.hosts import Host
from environments.game import Game
from environments.runner.concurrency import ordered_map
from environments.runner.episodes import Played
from environments.runner.progress import Monitor
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.games import Case
from protocols.metrics import exact
from protocols.models import Experience
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from training.learner import Trainee

__all__ = ["PASSING", "Batch", "Runner", "batches_of", "outcome_rows"]

_Play = Callable[[Case], Coroutine[Any, Any, Played]]

# Ids are held against this many of the first, so that memory does not grow with a run.
_IDS_KEPT = 100_000
# A smaller batch may fail whole by chance, and would do so again at every resume.
_FAILURES_TO_GIVE_UP = 8
_FAILURES_IN_A_ROW = 64
PASSING = "may_work_later"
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


class Runner:
    """Finds where the folder's record leaves off, and plays on from there."""

    def __init__(self, game: Game[Any, Any], folder: RunFolder, monitor: Monitor, window: int | None = None) -> None:
        """With a `window`, that many evaluation cases are under way at once, whatever their batches."""
        self._game, self._folder, self.monitor, self._window = game, folder, monitor, window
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
        kept = itertools.islice(self._folder.episodes(), self._recorded if self._window else 0)
        self._to_replay = {each.id for each in kept if each.details.get(PASSING)}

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

    async def play(self, play: _Play, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event) -> None:
        """Play to the end, or to the end of the batch in which `stop` is set."""
        if self._checkpoint:
            await asyncio.gather(*(each.restore(self._checkpoint.states[role]) for role, each in trainees.items()))
            place = f"round {self.round}" if self.rounds else f"{self._recorded} episodes"
            self.monitor.say(f"Resuming {self._folder.path} after {place}")
        await self._save(trainees)
        try:
            await self._play_batches(play, trainees, host, stop)
            if self._window and self.round == self.rounds:
                await self._replay(play, self._window, stop)
                await self._play_window(play, self._window, host, stop)
        except Halted as halt:
            self.out_of_money = isinstance(halt, CostLimitReached)
        await self._save(trainees)

    async def _play_batches(
        self, play: _Play, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event
    ) -> None:
        for batch in itertools.islice(batches_of(self._game), self._done, self.rounds if self._window else None):
            if stop.is_set():
                break
            try:
                played = await self._play_batch(batch, play)
            except (InputError, RunError):
                with suppress(RunError):  # Rounds that were paid for are kept, unless it is a learner that died.
                    await self._save(trainees)
                raise
            if batch.round:
                await self._learn(played, trainees, batch.round)
                self.monitor.trained(host, [each.episode for each in played], self.round, self.rounds)
            else:
                self.monitor.evaluated(host, self._evaluated, self._evaluations)
            if self.round % self._rounds_per_checkpoint == 0 or self.round == self.rounds:
                await self._save(trainees)

    async def _replay(self, play: _Play, window: int, stop: threading.Event) -> None:
        """Give the episodes that an earlier start lost by chance one more try each."""
        cases = (case for batch in batches_of(self._game) for case in batch.cases if case.id in self._to_replay)
        again: list[Episode] = []
        try:
            work = (play(case) for case in cases)
            async with aclosing(ordered_map(work, window, stop.is_set)) as handovers:
                async for played in handovers:
                    again += map(_marked, played)
        finally:
            if again:
                self._record([])
                self._folder.replace(again)
                self._to_replay -= {each.id for each in again}

    async def _play_window(self, play: _Play, window: int, host: Host, stop: threading.Event) -> None:
        """Failures are recorded once something after them works, so that an outage is played again on resuming."""
        cases = (case for batch in itertools.islice(batches_of(self._game), self.rounds, None) for case in batch.cases)
        work = (play(case) for case in itertools.islice(cases, self._evaluated, None))
        held: list[Played] = []
        async with aclosing(ordered_map(work, window, stop.is_set)) as handovers:
            async for played in handovers:
                held += played
                # Until something has worked, a failure that lasts is more likely a mistake in the settings.
                begun = self._recorded or any(each.episode.outcome != "failed" for each in held)
                settled = [each.episode.outcome != "failed" or each.permanent for each in held] if begun else []
                ready = max((place + 1 for place, each in enumerate(settled) if each), default=0)
                if (at_end := len(held) == self.unplayed) and begun and len(held) - ready < _FAILURES_TO_GIVE_UP:
                    ready = len(held)
                if ready:
                    self._record([*map(_marked, held[:ready])])
                    self._evaluated, held = self._evaluated + ready, held[ready:]
                    self.monitor.evaluated(host, self._evaluated, self._evaluations)
                if len(held) >= _FAILURES_IN_A_ROW or (held and at_end):
                    said = str(held[0].episode.error).rstrip(".")
                    raise RunError(
                        f"{len(held)} episodes in a row failed: {said}. Mend that, and run the command again."
                    )

    def _find_place(self) -> None:
        """Keep the rounds that the checkpoint has seen, then the evaluation as far as it is as planned.

        Without a window only whole batches are kept, since a local model's replies depend on their batch.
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
            if kept == len(batch.cases) or self._window:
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
        played = [replace(each, episode=episode) for each, episode in zip(played, episodes, strict=True)]
        self._record(episodes)
        self._evaluated += 0 if batch.round else len(played)
        return played

    def _record(self, episodes: Sequence[Episode]) -> None:
        if not self._appending:
            # Only now, so that an attempt that gets nowhere leaves the folder as it was.
            self._folder.keep_first(self._recorded)
            self.changed = self._appending = True
        self._folder.append(episodes)
        self._recorded += len(episodes)

    async def _learn(self, played: list[Played], trainees: Mapping[str, Trainee], number: int) -> None:
        progress = (number - 1) / self.rounds
        await asyncio.gather(*(each.learn([*_experiences(played, role)], progress) for role, each in trainees.items()))
        self.round = number

    async def _save(self, trainees: Mapping[str, Trainee]) -> None:
        if self._checkpoint is None or self._checkpoint.round != self.round:
            states = await asyncio.gather(*(trainee.learner.state() for trainee in trainees.values()))
            trained_on = self._recorded - self._evaluated
            self._checkpoint = Checkpoint(self.round, trained_on, dict(zip(trainees, states, strict=True)))
            save_checkpoint(self._folder, self._checkpoint)


def _marked(played: Played) -> Episode:
    episode = played.episode
    passing = episode.outcome == "failed" and not played.permanent
    return episode.model_copy(update={"details": episode.details | {PASSING: True}}) if passing else episode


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
