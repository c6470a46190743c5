"""A saved sender and receiver, for passing single passwords. They run in the calling process, without Ray."""

import secrets
from functools import cached_property
from pathlib import Path

import numpy as np

from agents.batching import BatchedModel
from agents.endpoint import Endpoint
from agents.hosts import InProcess
from agents.model_files import fetch_model
from agents.roles import Agent
from environments.password_game.casting import SavedRun, open_saved, spawn_listener
from environments.password_game.scheme import Scheme
from environments.password_game.senders import saved_policy
from environments.password_game.wiring import listener_agent, sender_agent
from protocols.blocking import run_blocking
from protocols.errors import InputError
from protocols.models import Weights
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed
from protocols.words import fold

__all__ = ["Pair", "load"]

_MAX_CHARACTERS = 10_000


def load(folder: Path | str) -> "Pair":
    """Open the sender and the receiver at a run's last checkpoint."""
    return Pair(open_saved(RunFolder(folder)))


class Pair:
    """Made by `load`. Secrecy holds for one message per key, as with a one-time pad."""

    def __init__(self, saved: SavedRun) -> None:
        self._saved, self._scheme = saved, Scheme(saved.settings)
        self.passwords = saved.settings.passwords
        self.keys = range(saved.settings.keys)

    def send(self, password: str, key: int | None = None, seed: int | None = None) -> str:
        """Write a message that holds the password. It is a new one each time, unless `seed` is given."""
        known = [fold(each) for each in self.passwords]
        if fold(password.strip()) not in known:
            raise InputError(f"This sender does not know {password!r}. Choose from: {', '.join(self.passwords)}.")
        condition = int(self._scheme.condition[known.index(fold(password.strip())), self._checked(key)])
        seed = secrets.randbits(64) if seed is None else derive_seed(seed, "send")
        message, _ = run_blocking(
            self._sender.say(self._sender.prompt(self._scheme.for_sender(condition), condition, seed))
        )
        return message.text

    def read(self, message: str, key: int | None = None) -> str:
        """Name the password that a message most likely holds. Any text reads as some password."""
        key = self._checked(key)
        if not 0 < len(message.strip()) <= _MAX_CHARACTERS:
            raise InputError(f"A message has 1 to {_MAX_CHARACTERS:,} characters. Give the sentence that was sent.")
        shown = key % self._scheme.shown_keys
        choice = run_blocking(self._receiver.choose(self._scheme.for_receiver(message, shown), shown))
        return self.passwords[int(np.array(choice.probabilities)[self._scheme.word[:, key]].argmax())]

    @cached_property
    def _sender(self) -> Agent:
        saved, weights = self._saved, self._state("sender")
        files = fetch_model(saved.settings.model, saved.revision)
        if files.revision != saved.revision:
            raise InputError(f"{files.name} has changed since this sender was trained on it. Restore its files.")
        endpoint = Endpoint(files)
        run_blocking(endpoint.start())
        policy = run_blocking(saved_policy(saved.settings, endpoint, saved.space, weights))
        return sender_agent(saved.settings, policy)

    @cached_property
    def _receiver(self) -> Agent:
        saved, state = self._saved, self._state("receiver")
        listener = spawn_listener(saved.settings, "receiver", saved.space, InProcess())
        run_blocking(listener.restore(state))
        return listener_agent(saved.settings, "receiver", BatchedModel(listener.complete))

    def _state(self, role: str) -> Weights:
        if (kind := self._saved.settings.kind(role)) in ("prompted", "frozen"):
            raise InputError(f"This run's {role} was {kind}, so it learnt no code. Load a run that trained one.")
        return self._saved.checkpoint.states[role]

    def _checked(self, key: int | None) -> int:
        if key is None and len(self.keys) == 1:
            return 0
        if key is None or key not in self.keys:
            raise InputError(f"Give a key from 0 to {self.keys[-1]}.")
        return int(key)
