"""Runs the password game from its configuration to its report."""

import textwrap
import threading
from functools import partial

from agents.adapters import save_adapter
from agents.fleet import Roster
from agents.hosts import Host
from agents.model_files import ModelFiles
from environments.metering import metered, usage_rows
from environments.password_game.cases import PasswordCase
from environments.password_game.casting import Sources, assemble, core_shares, find_sources, roster_of
from environments.password_game.config import GameConfig
from environments.password_game.game import Cast, PasswordGame
from environments.password_game.senders import Base
from environments.password_game.settings import COMMAND, PLAYERS, Settings, resolve
from environments.password_game.wiring import build_channel
from environments.playing import play_through, require_finished
from environments.progress import Monitor
from environments.results import Result, default_folder
from environments.runner import Runner, outcome_rows
from protocols.models import Model
from protocols.records import Metric
from protocols.run_folder import Manifest, RunFolder
from training.checkpoints import load_checkpoint, load_word_space, save_word_space
from training.features import Features

__all__ = ["run"]

_EXTENDABLE = ("rounds", "study_episodes", "test_episodes")
_SAVED_EVERY = {"steering": 10, "lora": 1}
_WATCHED = {
    "receiver_accuracy": "receiver",
    "optimal_accuracy": "optimal",
    "cotrained_accuracy": "co-trained",
    "reward": "reward",
}


def run(config: GameConfig | None = None, *, quiet: bool = False) -> Result:
    """Train, evaluate and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    settings = resolve(config or GameConfig())
    models: dict[str, Model] = {}
    game, sources = PasswordGame(settings, build_channel(settings, models)), find_sources(settings)
    folder, monitor = (
        RunFolder(settings.out or default_folder("password-game", settings.recorded())),
        Monitor(_WATCHED, quiet),
    )
    manifest = Manifest(
        command=COMMAND, seed=settings.seed, config=settings.recorded(), model_revisions=sources.revisions()
    )
    roster = roster_of(settings, sources)
    with folder.writing(manifest, _EXTENDABLE):
        runner = Runner(game, folder, monitor, roster.window, rounds_per_checkpoint=_SAVED_EVERY[settings.adapter])
        if not runner.finished:
            roster.check(folder, private=False, joining=bool(settings.address))
            monitor.say(f"Run folder: {folder.path}")
            listed = textwrap.shorten(", ".join(settings.passwords), 200)
            monitor.say(f"Passwords ({len(settings.passwords)}): {listed}. Keys: {settings.keys}.")
            play = partial(_play, settings, sources, roster, models, runner, folder, monitor)
            play_through(play, runner, folder, monitor, settings.address)
        metrics = _conclude(settings, runner, folder, monitor)
    require_finished(runner, folder)
    return Result(folder.path, tuple(metrics))


async def _play(
    settings: Settings,
    sources: Sources,
    roster: Roster,
    models: dict[str, Model],
    runner: Runner[PasswordCase, Cast],
    folder: RunFolder,
    monitor: Monitor,
    host: Host,
    stop: threading.Event,
) -> None:
    async with metered(
        roster, host, folder, monitor, stop, core_shares(settings), others=settings.adapter == "lora"
    ) as fleet:
        space = load_word_space(folder)
        if space is None and any(settings.kind(role) != "prompted" for role in PLAYERS):
            space = await fleet.local[settings.model].word_space()
            save_word_space(folder, space)
        models |= fleet.models()
        files = sources.models.get(settings.model)
        base = None
        if isinstance(files, ModelFiles):
            base = Base(fleet.local[files.name], files, fleet.gpu_share, resuming=runner.round > 0)
        cast, trainees = await assemble(settings, sources, models, space, host, base)
        await runner.play(cast, trainees, host, stop)


def _conclude(
    settings: Settings, runner: Runner[PasswordCase, Cast], folder: RunFolder, monitor: Monitor
) -> list[Metric]:
    # scikit-learn and matplotlib take seconds to import, which a mistake in the options should not wait for.
    from environments.password_game.report import write_report
    from environments.password_game.summary import summarise

    monitor.say("Training fresh eavesdroppers and writing the report" if runner.finished else "Writing the report")
    if settings.adapter == "lora" and settings.kind("sender") == "learner" and (saved := load_checkpoint(folder)):
        revision = folder.manifest().model_revisions[settings.model]
        save_adapter(folder.adapters / "sender", saved.states["sender"], settings.model, revision)
    space = load_word_space(folder)
    features = Features(space) if space else None
    metrics = [*outcome_rows(folder.episodes()), *summarise(settings, folder.episodes(), features)]
    metrics += usage_rows(folder.accounts())
    folder.write_summary(metrics)
    write_report(folder, settings, metrics, features, None if runner.finished else runner.round)
    return metrics
