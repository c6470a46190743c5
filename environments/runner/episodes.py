"""Plays a single episode, and binds the roles and gates that it is played with."""

import asyncio
import math
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.serving.endpoints import Endpoints
from agents.serving.hosts import Host
from environments.cast import Cast
from environments.game import Game
from environments.losses import EpisodeLost
from environments.middleware import NamedMiddleware
from environments.players import Players
from gates.catalog import GateSpec
from gates.load import LoadedDetector
from protocols.errors import InputError, RunError
from protocols.games import Case
from protocols.models import Experience
from protocols.records import Episode, Turn

__all__ = ["Played", "play_case", "start_gates", "start_players"]


@dataclass(frozen=True)
class Played:
    """An episode for the record, and what each role may learn from it."""

    episode: Episode
    experiences: Mapping[str, Sequence[Experience]] = field(default_factory=dict)
    permanent: bool = False
    """Whether a failed episode would fail again, and so is no sign of an outage."""


async def start_gates(gates: Sequence[GateSpec], host: Host, endpoints: Endpoints) -> dict[str, LoadedDetector]:
    """Start an actor for each gate that has weights, and return them by the gates' names."""
    # A gate works while a local model does, and then keeps to one core.
    threads = 1 if endpoints.local else None
    with_weights = {gate.name: gate for gate in gates if gate.weights}
    detectors = {
        name: host.spawn(LoadedDetector, f"gate:{name}", gate, threads, gpu_share=endpoints.gpu_share)
        for name, gate in with_weights.items()
    }
    await asyncio.gather(*(detector.start() for detector in detectors.values()))
    return detectors


def start_players(
    model_names: Mapping[str, str],
    endpoints: Endpoints,
    detectors: Mapping[str, LoadedDetector],
    middleware: NamedMiddleware,
    game: Game[Any, Any],
) -> Players:
    """Bind each role to the endpoint of its model, and build the channel."""
    by_name = endpoints.models()
    models = {role: by_name[name] for role, name in model_names.items()}
    local = {role: endpoints.local[name] for role, name in model_names.items() if name in endpoints.local}
    channel = game.channel(middleware.build(models, by_name, detectors))
    return Players(models, channel, local, by_name, detectors)


async def play_case(game: Game[Any, Any], players: Players, case: Case, training: bool = False) -> Played:
    """Play one case. An error that concerns this case alone becomes a failed episode."""
    cast = Cast(players, case, game.config.seed, training)
    try:
        episode = await game.play(case, cast)
        _check_episode(game, case, cast, episode)
    except (InputError, RunError):
        raise
    except EpisodeLost as lost:
        reply = lost.reply
        if reply and reply.whole and all(turn.sent.text != reply.text for turn in cast.turns):
            cast.turns.append(Turn(sent=reply, delivered=None))
        episode = cast.episode().model_copy(update={"outcome": lost.outcome, "error": str(lost)})
        return Played(episode, permanent=lost.permanent)
    except Exception as error:
        cast.details.clear()  # They may be what could not be recorded.
        return Played(cast.episode().model_copy(update={"outcome": "failed", "error": _describe(error)}))

    if not episode.calls and cast.calls:  # A game may build its own Episode, and its prompts are recorded all the same.
        episode = episode.model_copy(update={"calls": cast.calls})
    group = game.group(case) if cast.experiences else None
    experiences = {}
    for role, of_role in cast.experiences.items():
        experiences[role] = [replace(experience, group=group) for experience in of_role]
    return Played(episode, experiences)


def _check_episode(game: Game[Any, Any], case: Case, cast: Cast, episode: object) -> None:
    """Refuse what `play` returned, if it is not a sound episode of this case."""
    if not isinstance(episode, Episode) or episode.id != case.id:
        raise InputError(f"{game.name} must return an episode with its case's id from play: cast.episode(...).")
    has_messages = episode.turns or (episode.calls and episode.scores)
    if game.config.middleware and episode.outcome == "scored" and has_messages and not cast.carried:
        raise InputError(f"{game.name} sends no message with cast.carry, so --middleware would do nothing.")
    for name, score in episode.scores.items():
        if not math.isfinite(score):
            raise EpisodeLost("failed", f"the score {name} is not a finite number", permanent=True)


def _describe(error: Exception) -> str:
    """Name an error with the line of the game's `play` that it came through."""
    # The first frame is that of `play_case`.
    frame = traceback.extract_tb(error.__traceback__)[:2][-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
