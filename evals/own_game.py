"""Plays a user's own game as a battery: on actors, with a record that resumes, a summary and a report."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self, cast

from pydantic import Field

from agents.catalog import ModelSpec, find_model, full_name
from agents.fleet import Fleet, Roster
from agents.hosts import Host
from agents.model_files import DEFAULT_MODEL
from environments.report.marks import plain, sampled
from environments.report.page import Cell, Page, Section, Table, Transcript, figure, interval, render
from environments.report.rows import findings, label_of
from environments.report.usage import outcome_note, usage_sections
from environments.results import Result
from evals.battery import Battery, conduct
from evals.options import BatteryOptions
from evals.pool import Pool
from protocols.errors import InputError, RunError
from protocols.games import Batch, Case, Played
from protocols.metrics import SHARE, Tally, leaving_out
from protocols.models import Model
from protocols.plugins import build_plugin
from protocols.records import Episode, Metric, Outcome
from protocols.run_folder import Manifest, RunFolder, write_atomically

__all__ = ["OwnConfig", "OwnGame", "load_game", "run"]

_CASES_PER_BATCH = 64
# Ids are held against this many of the first, so that memory does not grow with a run.
_IDS_KEPT = 100_000


class OwnGame(Protocol):
    """A class that takes no arguments. It may have `summarise(episodes)`, for rows other than the scores' means."""

    roles: Sequence[str]

    def cases(self, seed: int) -> Iterable[Case]:
        """The same cases for the same seed, each with an id of its own. There may be no end to them."""

    async def play(self, case: Any, cast: Mapping[str, Model]) -> Episode: ...


class OwnConfig(BatteryOptions):
    """Play a game of your own."""

    game: str
    """module:Class."""
    roles: dict[str, str] = {}
    """The model of each role. One that is left out is played by SmolLM2-135M-Instruct."""
    n: int = Field(100, ge=1, le=10_000_000)
    """How many cases, at most."""

    def settled(self) -> Self:
        """The same, with a model named in full for every role."""
        roles = load_game(self.game).roles
        if unknown := self.roles.keys() - {*roles}:
            raise InputError(f"{self.game} has no role {min(unknown)}. Its roles are {', '.join(roles)}.")
        return self.model_copy(
            update={"roles": {role: full_name(self.roles.get(role, DEFAULT_MODEL)) for role in roles}}
        )


def load_game(name: str) -> OwnGame:
    """Build the class, and check its shape."""
    game = build_plugin(name, "play")
    roles = getattr(game, "roles", None)
    if not (isinstance(roles, list | tuple) and all(isinstance(role, str) for role in roles)):
        raise InputError(f'{name} has no roles. List them in the class, as in roles = ("sender", "receiver").')
    if not callable(getattr(game, "cases", None)):
        raise InputError(f"{name} has no method cases. Write `def cases(self, seed)`.")
    return cast(OwnGame, game)


def run(config: OwnConfig, *, quiet: bool = False) -> Result:
    """Play the game and report, or resume doing so."""
    config = config.settled()
    roles: dict[ModelSpec, list[str]] = defaultdict(list)
    for role, name in config.roles.items():
        roles[find_model(name)].append(role)
    game, revisions = _Adapted(config), {model.name: model.revision for model in roles if model.revision}
    battery = Battery(
        name="own-game",
        options=config,
        manifest=Manifest(command=__name__, seed=config.seed, config=config.recorded(), model_revisions=revisions),
        game=game,
        roster=Roster(roles, config),
        start_pool=partial(_start_pool, config),
        summarise=game.summarise,
        write_report=_write_report,
        private=True,
    )
    result = conduct(battery, quiet)
    folder = RunFolder(result.folder)
    if all(each.outcome == "failed" for each in folder.episodes()):
        said = str(next(folder.episodes()).error).rstrip(".")
        with folder.writing(battery.manifest):  # The fault is the game's, so the mended game is to play them.
            folder.keep_first(0)
        raise RunError(f"Every episode failed: {said}. Mend that, and run the command again.")
    return result


class _Adapted:
    """A user's game, as the runner wants it."""

    def __init__(self, config: OwnConfig) -> None:
        self._config, self._own = config, load_game(config.game)

    def batches(self) -> Iterator[Batch[Case]]:
        cases = itertools.islice(self._own.cases(self._config.seed), self._config.n)
        seen: set[str] = set()
        while batch := [*itertools.islice(cases, _CASES_PER_BATCH)]:
            if len(fresh := {case.id for case in batch if isinstance(case, Case)} - seen) < len(batch):
                raise InputError(f"The cases of {self._config.game} must be protocols.games.Case, with different ids.")
            seen |= fresh if len(seen) < _IDS_KEPT else set()
            yield Batch(batch)
        if not seen:
            raise InputError(f"{self._config.game} has no cases. Have its method cases yield some.")

    def summarise(self, episodes: Iterable[Episode]) -> list[Metric]:
        rows = [*(getattr(self._own, "summarise", _means)(episodes) or ())]
        if not all(isinstance(row, Metric) for row in rows):
            raise InputError(f"{self._config.game} must return protocols.records.Metric rows from summarise.")
        return rows

    async def play(self, case: Case, cast: Mapping[str, Model]) -> Played:
        episode = await self._own.play(case, cast)
        if not isinstance(episode, Episode) or episode.id != case.id:
            raise InputError(f"{self._config.game} must return an Episode with its case's id from play.")
        return Played(episode)


async def _start_pool(config: OwnConfig, host: Host, size: int, fleet: Fleet) -> Pool:
    pool = Pool(host, size, partial(_assemble, config, fleet), fleet.overlap)
    await pool.start()
    return pool


def _assemble(config: OwnConfig, fleet: Fleet) -> tuple[_Adapted, dict[str, Model]]:
    models = fleet.models()
    return _Adapted(config), {role: models[name] for role, name in config.roles.items()}


def _means(episodes: Iterable[Episode]) -> Iterator[Metric]:
    """A score that stays between 0 and 1 is taken for a rate."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    unbounded, outcomes = set(), Counter[Outcome]()
    for episode in episodes:
        outcomes[episode.outcome] += 1
        for name, score in episode.scores.items() if episode.outcome == "scored" else ():
            tallies[name].add(score)
            if not 0 <= score <= 1:
                unbounded.add(name)
    for name, tally in tallies.items():
        is_rate = name not in unbounded
        yield leaving_out((tally.proportion if is_rate else tally.mean)(name, {}), outcomes, SHARE if is_rate else None)


def _write_report(folder: RunFolder, metrics: Sequence[Metric], notes: Sequence[str]) -> None:
    config, total = folder.manifest().config, next(row.n for row in metrics if row.name == "episodes")
    figures = {
        label_of(row.name, row.by): (figure(row.value), row) for row in findings(metrics) if row.value is not None
    }
    rows = [[Cell(label), Cell(shown, interval(row)), Cell(f"{row.n:,}")] for label, (shown, row) in figures.items()]
    said = "; ".join(f"{label} is {shown}" for label, (shown, _) in itertools.islice(figures.items(), 3))
    page = Page(
        title=str(config["game"]),
        finding=f"Over {total:,} episodes, {said or 'nothing was scored'}.",
        notes=[outcome_note(metrics), *notes],
        sections=[
            Section("Scores", ["Small print is the 95% interval."], table=Table(["metric", "value", "n"], rows)),
            *(section for section in usage_sections(folder.accounts()) if section.table),
        ],
        transcripts=[*map(_transcript, sampled(folder.episodes(), total))],
        episodes=total,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in config.items()},
    )
    write_atomically(folder.report, render(page).encode())


def _transcript(episode: Episode) -> Transcript:
    lines = [(name, str(value)) for name, value in episode.case.items()]
    for turn in episode.turns:
        lines.append((turn.sent.speaker, turn.sent.whole))
        if turn.heard != turn.sent.text:
            lines.append(("delivered", turn.heard if turn.delivered else "(blocked)"))
    lines += [(name, str(value)) for name, value in {**episode.details, **episode.scores}.items()]
    lines += [("error", episode.error)] if episode.error else []
    return Transcript(plain(episode.id), {"outcome": episode.outcome}, [(plain(a), plain(b)) for a, b in lines])
