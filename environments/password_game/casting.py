"""Finds the models and saved roles that the settings name, and brings them up as endpoints and learners."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from agents.batching import BatchedModel
from agents.catalog import ModelSpec, find_model
from agents.fleet import Roster
from agents.hosts import Host
from agents.word_space import WordSpace
from environments.password_game.cases import Sender, final_sender
from environments.password_game.game import Cast, Speaker
from environments.password_game.scheme import Scheme
from environments.password_game.senders import Base, build_sender, speaker
from environments.password_game.settings import PLAYERS, Settings, saved_settings
from environments.password_game.wiring import judge_agent, listener_agent
from protocols.errors import InputError
from protocols.models import Model
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed
from training.checkpoints import Checkpoint, load_checkpoint, load_word_space
from training.learners import Trainee
from training.listener import ListenerLearner

__all__ = [
    "SavedRun", "Sources", "assemble", "core_shares", "find_sources", "open_saved", "roster_of", "spawn_listener",
]  # fmt: skip

# A key-less listener needs a hidden layer, since each password is a mixture of wordings.
_HIDDEN_UNITS = {"receiver": 0, "eavesdropper": 32}


@dataclass(frozen=True)
class SavedRun:
    """What an earlier run learnt."""

    settings: Settings
    checkpoint: Checkpoint
    space: WordSpace
    revision: str


@dataclass(frozen=True)
class Sources:
    """The models by name, and the earlier runs by the role that is taken from them."""

    models: Mapping[str, ModelSpec]
    saved: Mapping[str, SavedRun]

    def revisions(self) -> dict[str, str]:
        """Identify every weight that a run starts from."""
        saved = {f"saved {role}": run.checkpoint.digest(role) for role, run in self.saved.items()}
        return {name: files.revision for name, files in self.models.items() if files.revision} | saved


def open_saved(folder: RunFolder) -> SavedRun:
    """Read an earlier run's learners."""
    settings, checkpoint, space = saved_settings(folder), load_checkpoint(folder), load_word_space(folder)
    if checkpoint is None or space is None:
        raise InputError(f"{folder.path} holds no learned role. Name a run that has reached a checkpoint.")
    return SavedRun(settings, checkpoint, space, folder.manifest().model_revisions[settings.model])


def find_sources(settings: Settings) -> Sources:
    """Fetch and check all that can be, before Ray starts."""
    saved = {role: _saved_role(settings, role) for role in PLAYERS if settings.kind(role) == "saved"}
    models = {name: find_model(name) for name in _roles_by_model(settings)}
    if "sender" in saved and saved["sender"].revision != models[settings.model].revision:
        raise InputError(f"{settings.model} has changed since the saved sender was trained on it. Restore its files.")
    return Sources(models, saved)


def roster_of(settings: Settings, sources: Sources) -> Roster:
    """One endpoint for each model, named after its roles."""
    return Roster({sources.models[name]: roles for name, roles in _roles_by_model(settings).items()}, settings)


def core_shares(settings: Settings) -> dict[str, float]:
    """Roles take turns, and so get all the cores, except for the two listeners, who answer at the same time."""
    roles = _roles_by_model(settings)
    listeners = {name for role in PLAYERS[1:] if (name := getattr(settings, role)).startswith("hf/")}
    return {name: 1 / len(listeners) for name in listeners if "sender" not in roles[name]}


async def assemble(
    settings: Settings,
    sources: Sources,
    models: Mapping[str, Model],
    space: WordSpace | None,
    host: Host,
    base: Base | None = None,
) -> tuple[Cast, dict[str, Trainee]]:
    """Give every role its agent and, unless it is prompted, its learner. `space` is None only if all are prompted."""
    trainees: dict[str, Trainee] = {}
    senders: dict[Sender, Speaker] = {}
    if space is None or settings.kind("sender") == "prompted":
        senders["untrained"] = speaker(settings, models[settings.sender])
    else:
        own = sources.saved["sender"].space if "sender" in sources.saved else space
        model, name = models[settings.model], _actor_name(settings, "sender")
        learner, untrained, policy = await build_sender(settings, model, base, own, host, name)
        senders["untrained"] = speaker(settings, untrained, untrained)
        if final_sender(settings) == "trained":
            senders["trained"] = speaker(settings, policy, policy)
        trainees["sender"] = Trainee(learner, policy, frozen=settings.kind("sender") != "learner")
    listeners = {}
    for role in _HIDDEN_UNITS:
        if space is None or settings.kind(role) == "prompted":
            listeners[role] = listener_agent(settings, role, models[getattr(settings, role)])
        else:
            listener = spawn_listener(
                settings, role, sources.saved[role].space if role in sources.saved else space, host
            )
            listeners[role] = listener_agent(settings, role, BatchedModel(listener.complete))
            trainees[role] = Trainee(listener, frozen=settings.kind(role) != "learner")
    await asyncio.gather(*(trainees[role].restore(run.checkpoint.states[role]) for role, run in sources.saved.items()))
    judge = None if settings.judge == "none" else judge_agent(models[settings.judge])
    return Cast(senders, listeners["receiver"], listeners["eavesdropper"], judge), trainees


def spawn_listener(settings: Settings, role: str, space: WordSpace, host: Host) -> ListenerLearner:
    """Build an untrained receiver, which has a layer for each key, or eavesdropper, which has one."""
    keys = Scheme(settings).shown_keys if role == "receiver" else 1
    arguments = (space, len(settings.passwords), keys, _HIDDEN_UNITS[role], derive_seed(settings.seed, role))
    return host.spawn(ListenerLearner, _actor_name(settings, role), *arguments)


def _actor_name(settings: Settings, role: str) -> str:
    return f"{settings.kind(role)}:{role}"


def _roles_by_model(settings: Settings) -> dict[str, list[str]]:
    """A learned listener calls no endpoint, but takes its features from the embeddings of --model."""
    roles: dict[str, list[str]] = defaultdict(list)
    for role in PLAYERS:
        if settings.kind(role) == "prompted":
            roles[getattr(settings, role)].append(role)
        else:
            roles[settings.model] += [role] if role == "sender" else []
    if settings.judge != "none":
        roles[settings.judge].append("judge")
    for model in dict.fromkeys(settings.paraphrasers.values()):
        roles[model].append("paraphraser")
    return roles


def _saved_role(settings: Settings, role: str) -> SavedRun:
    folder = RunFolder(getattr(settings, role))
    run = open_saved(folder)
    if role not in run.checkpoint.states:
        raise InputError(
            f"The {role} of {folder.path} was a prompted model. Pass --{role} {getattr(run.settings, role)}."
        )
    for name in ("passwords", "keys", "model", *["adapter", "lora_layers"] * (role == "sender")):
        if (theirs := getattr(run.settings, name)) != getattr(settings, name):
            shown = ", ".join(theirs) if name == "passwords" else theirs
            flag = name.replace("_", "-")
            raise InputError(f"The {role} of {folder.path} was trained with other --{flag} ({shown}). Pass the same.")
    if (run.settings.control == "one-time-pad") != (settings.control == "one-time-pad"):
        raise InputError(f"Only one of this run and {folder.path} uses a one-time pad. Pass the same --control.")
    return run
