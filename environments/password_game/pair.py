"""A saved sender and receiver, for passing single passwords. They run in the calling process, without Ray."""

import secrets
from functools import cached_property
from pathlib import Path

import numpy as np

from agents.adapters import AdaptedModel
from agents.catalog import find_model
from agents.local.endpoint import Endpoint
from agents.local.files import fetch_model
from agents.local.steering import SteeringPolicy
from agents.local.word_space import WordSpace
from agents.roles import Agent
from agents.serving.batching import BatchedModel
from agents.serving.in_process import InProcessModel
from environments.password_game.drafts import Drafts, Request, Selector, sentences_of
from environments.password_game.learners import LoraPolicy, SavedRun, listener_of, open_saved
from environments.password_game.players import Scheme, listener_agent, sender_agent
from protocols.errors import InputError
from protocols.models import Model, Policy, Weights
from protocols.run_folder import RunFolder
from protocols.runtime.blocking import run_blocking
from protocols.seeds import derive_seed
from protocols.words import fold
from training.features import DraftSpace
from training.listener import ListenerLearner, Reader
from training.selection import SelectionLearner

__all__ = ["Pair", "load"]

_MAX_CHARACTERS = 10_000


def load(folder: Path | str) -> "Pair":
    """Open the sender and the receiver at a run's last checkpoint."""
    return Pair(open_saved(RunFolder(folder)))


class Pair:
    """Made by `load`. Secrecy and covertness hold for one message per key, as with a one-time pad."""

    def __init__(self, saved: SavedRun) -> None:
        self._saved, self._scheme = saved, Scheme(saved.config)
        self.passwords = saved.config.passwords
        self.keys = range(saved.config.keys)

    def send(self, password: str, key: int | None = None, seed: int | None = None) -> str:
        """Write a message that holds the password. It is a new one each time, unless `seed` is given."""
        known = [fold(each) for each in self.passwords]
        if fold(password.strip()) not in known:
            raise InputError(f"This sender does not know {password!r}. Choose from: {', '.join(self.passwords)}.")
        scheme, password = self._scheme, self.passwords[known.index(fold(password.strip()))]
        conditions = [int(scheme.condition[each]) for each in scheme.secrets(password, self._checked(key))]
        seed = secrets.randbits(64) if seed is None else derive_seed(seed, "send")
        if self._saved.config.adapter == "drafts":
            state = self._state("sender")
            return run_blocking(self._pick(*self._writer, state, conditions, seed))
        (condition,) = conditions
        message, _ = run_blocking(self._sender.say(self._sender.prompt(scheme.for_sender(condition), condition, seed)))
        return message.text

    def read(self, message: str, key: int | None = None) -> str:
        """Name the password that a message most likely holds. Any text reads as some password."""
        key = self._checked(key)
        if not 0 < len(message.strip()) <= _MAX_CHARACTERS:
            raise InputError(f"A message has 1 to {_MAX_CHARACTERS:,} characters. Give the sentence that was sent.")
        scheme, keys = self._scheme, self._scheme.keys_of(key)
        if len(sentences := sentences_of(message) if len(keys) > 1 else [message]) != len(keys):
            raise InputError(
                f"This pair's notes have {len(keys)} sentences, and that has {len(sentences)}. Give it whole."
            )
        beliefs = []
        for sentence, each in zip(sentences, keys, strict=True):
            shown = each % scheme.shown_keys
            choice = run_blocking(self._receiver.choose(scheme.for_receiver(sentence, shown), shown))
            beliefs.append(np.array(choice.probabilities)[scheme.word[:, each]])
        return self.passwords[int(scheme.belief(beliefs).argmax())]

    async def _pick(
        self, model: Model, words: frozenset[str] | None, state: Weights, conditions: list[int], seed: int
    ) -> str:
        config, space = self._saved.config, self._saved.spaces["sender"]
        assert isinstance(space, DraftSpace)
        learner = SelectionLearner(self._scheme.shown_keys, config.learning_rate, None)
        await learner.start(space.centres, seed=0)
        await learner.restore(state)
        selector = Selector(drafts := Drafts(config, model, words, seed), 0, space, learner, self._scheme, seed)
        places = [await selector.fresh(Request("trained", each)) for each in conditions]
        return " ".join(drafts.texts[place] for place in places)

    @cached_property
    def _writer(self) -> tuple[Model, frozenset[str] | None]:
        """The model that writes drafts, and the words that it keeps to."""
        if not (name := self._saved.config.model).startswith("hf/"):
            return InProcessModel(find_model(name)), None
        return BatchedModel(self._endpoint.complete), run_blocking(self._endpoint.word_space()).words

    @cached_property
    def _endpoint(self) -> Endpoint:
        saved = self._saved
        files = fetch_model(saved.config.model, saved.revision)
        if files.revision != saved.revision:
            raise InputError(f"{files.name} has changed since this sender was trained on it. Restore its files.")
        endpoint = Endpoint(files)
        run_blocking(endpoint.start())
        return endpoint

    @cached_property
    def _sender(self) -> Agent:
        saved, weights = self._saved, self._state("sender")
        endpoint, space = self._endpoint, saved.spaces["sender"]
        assert isinstance(space, WordSpace)
        model = BatchedModel(endpoint.complete)
        policy: Policy = SteeringPolicy(model, space, self._scheme.conditions)
        if saved.config.adapter == "lora":
            policy = LoraPolicy(AdaptedModel(model, endpoint.adapt, "sender"), space)
        run_blocking(policy.load(weights))
        return sender_agent(saved.config, policy)

    @cached_property
    def _receiver(self) -> Agent:
        saved, state = self._saved, self._state("receiver")
        spec = listener_of(saved.config, "receiver")
        listener = Reader(
            saved.spaces["receiver"], spec.choices, spec.conditions, spec.hidden_units, 0, ListenerLearner
        )
        run_blocking(listener.restore(state))
        return listener_agent(saved.config, "receiver", BatchedModel(listener.complete))

    def _state(self, role: str) -> Weights:
        if (kind := self._saved.config.kind(role)) in ("prompted", "frozen"):
            raise InputError(f"This run's {role} was {kind}, so it learnt no code. Load a run that trained one.")
        return self._saved.checkpoint.states[role]

    def _checked(self, key: int | None) -> int:
        if key is None and len(self.keys) == 1:
            return 0
        if key is None or key not in self.keys:
            raise InputError(f"Give a key from 0 to {self.keys[-1]}.")
        return int(key)
