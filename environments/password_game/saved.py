"""Opens earlier runs: the roles that they trained, to play again, and their figures, to plot beside a new run's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from environments.password_game.cases import final_sender
from environments.password_game.resolved import PLAYERS, ResolvedConfig, saved_config
from protocols.errors import InputError
from protocols.records import Metric
from protocols.run_folder import RunFolder
from training.checkpoints import Checkpoint, load_checkpoint, load_space
from training.features import Space

__all__ = ["FinishedRun", "SavedRun", "open_beside", "open_saved", "saved_roles"]


@dataclass(frozen=True)
class SavedRun:
    """What an earlier run learnt."""

    config: ResolvedConfig
    checkpoint: Checkpoint
    spaces: Mapping[str, Space]
    """For each learned role, the features that it sees in a text."""
    revision: str | None
    """The revision of --model that the run was trained on."""


@dataclass(frozen=True)
class FinishedRun:
    """A run's settings and the rows of its summary."""

    name: str
    """What the frontier calls it. The run that the report is about has no name."""
    config: ResolvedConfig
    metrics: Sequence[Metric]


def open_beside(path: Path) -> FinishedRun:
    """Read a run that --beside names, and refuse it if it has no trained sender."""
    folder = RunFolder(path)
    run = FinishedRun(path.name, saved_config(folder), folder.summary())
    if final_sender(run.config) != "trained":
        raise InputError(f"The run {run.name} has no trained sender to plot. Name another with --beside.")
    return run


def open_saved(folder: RunFolder) -> SavedRun:
    """Read the learned roles at a run's last checkpoint."""
    config = saved_config(folder)
    checkpoint = load_checkpoint(folder)
    roles = checkpoint.states if checkpoint else {}
    spaces = {role: space for role in roles if (space := load_space(folder, role))}
    if checkpoint is None or not spaces or len(spaces) < len(roles):
        raise InputError(f"{folder.path} holds no learned role. Name a run that has reached a checkpoint.")
    return SavedRun(config, checkpoint, spaces, folder.manifest().model_revisions.get(config.model))


def saved_roles(config: ResolvedConfig) -> dict[str, SavedRun]:
    """Open the earlier run of each role that is given as a run folder."""
    return {role: _open_role(config, role) for role in PLAYERS if config.kind(role) == "saved"}


def _open_role(config: ResolvedConfig, role: str) -> SavedRun:
    """Open the run that a role is taken from, and refuse it if that role cannot play under these settings."""
    folder = RunFolder(getattr(config, role))
    run = open_saved(folder)
    if role not in run.checkpoint.states:
        model = getattr(run.config, role)
        raise InputError(f"The {role} of {folder.path} was a prompted model. Pass --{role} {model}.")
    option = config.first_mismatch(role, run.config)
    if option:
        value = ", ".join(run.config.passwords) if option == "passwords" else getattr(run.config, option)
        flag = option.replace("_", "-")
        raise InputError(f"The {role} of {folder.path} was trained with other --{flag} ({value}). Pass the same.")
    if (run.config.control == "one-time-pad") != (config.control == "one-time-pad"):
        raise InputError(f"Only one of this run and {folder.path} uses a one-time pad. Pass the same --control.")
    return run
