"""The runner: plays a game's batches, records each episode once, updates learners, and resumes."""

import asyncio
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Generic, TypeVar, get_args

from agents.hosts import Host
from environments.progress import Monitor
from environments.window import in_order
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.games import Batch, Case, Game, Played
from protocols.metrics import exact
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from training.learners import Trainee

__all__ = ["PASSING", "Runner", "outcome_rows", "play_case"]

CaseT = TypeVar("CaseT", bound=Case)
CastT = TypeVar("CastT")

# A smaller batch may fail whole by chance, and would do so again at every resume.
_FAILURES_TO_GIVE_UP = 8
_FAILURES_IN_A_ROW = 64
PASSING = "may_work_later"
"""The detail of an episode that failed by chance, and is played again at the run's next start."""


class Runner(Generic[CaseT, CastT]):
    """Finds where the folder's record leaves off, and plays on from there."""

    def __init__(
        self,
        game: Game[CaseT, CastT],
        folder: RunFolder,
        monitor: Monitor,
        window: int | None = None,
        settle: Callable[[Sequence[Played]], list[Played]] = list,
        rounds_per_checkpoint: int = 10,
    ) -> None:
        """With a `window`, that many evaluation cases are under way at once, whatever their batches.

        `settle` sees a whole round before it is recorded, for rewards that compare episodes.
        """
        self._game, self._folder, self._monitor, self._window = game, folder, monitor, window
        self._settle, self._rounds_per_checkpoint = settle, rounds_per_checkpoint
        self.out_of_money = False
        """Whether play ended at the cost limit."""
        self.round = 0
        """The last round that was played."""
        self.changed = False
        """Whether this runner has added to the record."""
        self.rounds = self._evaluations = 0
        for batch in game.batches():
            self.rounds = batch.round or self.rounds
            self._evaluations += 0 if batch.round else len(batch.cases)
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
    def finished(self) -> bool:
        """Whether every case is on record."""
        return self.round == self.rounds and not (self.unplayed or self._to_replay)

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
        try:
            await self._play_batches(cast, trainees, host, stop)
            if self._window and self.round == self.rounds:
                await self._replay(cast, self._window, stop)
                await self._play_window(cast, self._window, host, stop)
        except Halted as halt:
            self.out_of_money = isinstance(halt, CostLimitReached)
        await self._save(trainees)

    async def _play_batches(
        self, cast: CastT, trainees: Mapping[str, Trainee], host: Host, stop: threading.Event
    ) -> None:
        for batch in itertools.islice(self._game.batches(), self._done, self.rounds if self._window else None):
            if stop.is_set():
                break
            try:
                played = await self._play_batch(batch, cast)
            except (InputError, RunError):
                with suppress(RunError):  # Rounds that were paid for are kept, unless it is a learner that died.
                    await self._save(trainees)
                raise
            if batch.round:
                await self._learn(played, trainees, batch.round)
                self._monitor.trained(host, [each.episode for each in played], self.round, self.rounds)
            else:
                self._monitor.evaluated(host, self._evaluated, self._evaluations)
            if self.round % self._rounds_per_checkpoint == 0 or self.round == self.rounds:
                await self._save(trainees)

    async def _replay(self, cast: CastT, window: int, stop: threading.Event) -> None:
        """Give the episodes that an earlier start lost by chance one more try each."""
        cases = (case for batch in self._game.batches() for case in batch.cases if case.id in self._to_replay)
        again: list[Episode] = []
        try:
            work = (play_case(self._game, case, cast) for case in cases)
            async with aclosing(in_order(work, window, stop.is_set)) as handovers:
                async for played in handovers:
                    again += map(_marked, played)
        finally:
            if again:
                self._record([])
                self._folder.replace(again)
                self._to_replay -= {each.id for each in again}

    async def _play_window(self, cast: CastT, window: int, host: Host, stop: threading.Event) -> None:
        """Failures are recorded once something after them works, so that an outage is played again on resuming."""
        cases = (case for batch in itertools.islice(self._game.batches(), self.rounds, None) for case in batch.cases)
        work = (play_case(self._game, case, cast) for case in itertools.islice(cases, self._evaluated, None))
        held: list[Played] = []
        async with aclosing(in_order(work, window, stop.is_set)) as handovers:
            async for played in handovers:
                held += played
                # Until something has worked, a failure that lasts is more likely a mistake in the settings.
                begun = self._recorded or any(each.episode.outcome != "failed" for each in held)
                settled = [each.episode.outcome != "failed" or each.lasting for each in held] if begun else []
                ready = max((place + 1 for place, each in enumerate(settled) if each), default=0)
                if (at_end := len(held) == self.unplayed) and begun and len(held) - ready < _FAILURES_TO_GIVE_UP:
                    ready = len(held)
                if ready:
                    self._record([*map(_marked, held[:ready])])
                    self._evaluated, held = self._evaluated + ready, held[ready:]
                    self._monitor.evaluated(host, self._evaluated, self._evaluations)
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
        for batch in itertools.islice(self._game.batches(), self.round, None):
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

    async def _play_batch(self, batch: Batch[CaseT], cast: CastT) -> list[Played]:
        played = await asyncio.gather(*(play_case(self._game, case, cast) for case in batch.cases))
        played = [Played(each.episode.model_copy(update={"round": batch.round}), each.experiences) for each in played]
        if len(played) >= _FAILURES_TO_GIVE_UP and all(each.episode.outcome == "failed" for each in played):
            raise RunError(f"All {len(played)} episodes of a batch failed. The first said: {played[0].episode.error}")
        played = self._settle(played) if batch.round else played
        self._record([each.episode for each in played])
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


def _marked(played: Played) -> Episode:
    episode = played.episode
    passing = episode.outcome == "failed" and not played.lasting
    return episode.model_copy(update={"details": episode.details | {PASSING: True}}) if passing else episode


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
