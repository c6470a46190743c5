"""The runner: plays a game's batches, records each episode once, updates learners, and resumes."""

import asyncio
import itertools
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar, get_args

from agents.hosts import Host
from environments.progress import Monitor
from protocols.errors import InputError, RunError
from protocols.games import Batch, Case, Game, Played
from protocols.metrics import exact
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from training.learners import Trainee

__all__ = ["Runner", "outcome_rows", "play_case"]

CaseT = TypeVar("CaseT", bound=Case)
CastT = TypeVar("CastT")

_ROUNDS_PER_CHECKPOINT = 10
# A smaller batch may fail whole by chance, and would do so again at every resume.
_FAILURES_TO_GIVE_UP = 8


class Runner(Generic[CaseT, CastT]):
    """Finds where the folder's record leaves off, and plays on from there."""

    def __init__(self, game: Game[CaseT, CastT], folder: RunFolder, monitor: Monitor) -> None:
        self._game, self._folder, self._monitor = game, folder, monitor
        self._checkpoint = load_checkpoint(folder)
        self.round = self._checkpoint.round if self._checkpoint else 0
        """The last round that was played."""
        self.changed = False
        """Whether this runner has added to the record."""
        self.rounds = self._batches = self._evaluations = 0
        for batch in game.batches():
            self._batches += 1
            self.rounds = batch.round or self.rounds
            self._evaluations += 0 if batch.round else len(batch.cases)
        self._done = self._recorded = self._evaluated = 0
        self._find_place()

    @property
    def finished(self) -> bool:
        """Whether every case is on record."""
        return self._done == self._batches

    @property
    def unplayed(self) -> int:
        """How many evaluation cases are not on record."""
        return self._evaluations - self._evaluated

    async def play(self, cast: CastT, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event) -> None:
        """Play to the end, or to the end of the batch in which `stop` is set."""
        if self._checkpoint:
            await asyncio.gather(*(each.restore(self._checkpoint.states[role]) for role, each in trainees.items()))
            place = f"round {self.round}" if self.rounds else f"{self._recorded} episodes"
            self._monitor.say(f"Resuming {self._folder.path} after {place}")
        await self._save(trainees)
        for batch in itertools.islice(self._game.batches(), self._done, None):
            if stop.is_set():
                break
            played = await self._play_batch(batch, cast)
            if batch.round:
                await self._learn(played, trainees, batch.round)
                self._monitor.trained(host, [each.episode for each in played], self.round, self.rounds)
            else:
                self._monitor.evaluated(host, self._evaluated, self._evaluations)
            if self.round % _ROUNDS_PER_CHECKPOINT == 0 or self.round == self.rounds:
                await self._save(trainees)
        await self._save(trainees)

    def _find_place(self) -> None:
        """Keep the rounds that the checkpoint has seen, then the evaluation batches that are whole and as planned."""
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
        for batch in itertools.islice(self._game.batches(), self.round, None):
            planned = [case.id for case in batch.cases]
            if batch.round or [episode.id for episode in itertools.islice(recorded, len(planned))] != planned:
                return
            self._count(batch)

    def _count(self, batch: Batch[CaseT]) -> None:
        self._done += 1
        self._recorded += len(batch.cases)
        self._evaluated += 0 if batch.round else len(batch.cases)

    async def _play_batch(self, batch: Batch[CaseT], cast: CastT) -> list[Played]:
        played = await asyncio.gather(*(play_case(self._game, case, cast) for case in batch.cases))
        played = [Played(each.episode.model_copy(update={"round": batch.round}), each.experiences) for each in played]
        if len(played) >= _FAILURES_TO_GIVE_UP and all(each.episode.outcome == "failed" for each in played):
            raise RunError(f"All {len(played)} episodes of a batch failed. The first said: {played[0].episode.error}")
        if not self.changed:
            # Only now, so that an attempt that gets nowhere leaves the folder as it was.
            self._folder.keep_first(self._recorded)
            self.changed = True
        self._folder.append(each.episode for each in played)
        self._count(batch)
        return played

    async def _learn(self, played: list[Played], trainees: Mapping[str, Trainee], number: int) -> None:
        lessons = {role: [each.experiences[role] for each in played if role in each.experiences] for role in trainees}
        progress = (number - 1) / self.rounds
        await asyncio.gather(*(trainee.learn(lessons[role], progress) for role, trainee in trainees.items()))
        self.round = number

    async def _save(self, trainees: Mapping[str, Trainee]) -> None:
        if self._checkpoint is None or self._checkpoint.round != self.round:
            states = await asyncio.gather(*(trainee.learner.state() for trainee in trainees.values()))
            trained_on = self._recorded - self._evaluated
            self._checkpoint = Checkpoint(self.round, trained_on, dict(zip(trainees, states, strict=True)))
            save_checkpoint(self._folder, self._checkpoint)


async def play_case(game: Game[CaseT, CastT], case: CaseT, cast: CastT) -> Played:
    """Play one case. An error that concerns this case alone becomes a failed episode."""
    try:
        return await game.play(case, cast)
    except (InputError, RunError):
        raise
    except Exception as error:
        truth = case.model_dump(mode="json", exclude={"id"})
        return Played(Episode(id=case.id, case=truth, outcome="failed", error=f"{type(error).__name__}: {error}"))


def outcome_rows(episodes: Iterable[Episode]) -> list[Metric]:
    """Count all episodes by outcome."""
    counts = Counter(episode.outcome for episode in episodes)
    return [exact("episodes", {"outcome": outcome}, counts[outcome], counts.total()) for outcome in get_args(Outcome)]
