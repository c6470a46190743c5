"""A saved sender and receiver, for passing single passwords. They run in the calling process, without Ray."""

import re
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
from environments.password_game.drafts.pool import DraftPool
from environments.password_game.drafts.selector import Request, Selector
from environments.password_game.learners import listener_spec
from environments.password_game.lora import LoraPolicy
from environments.password_game.players import listener_agent, sender_agent
from environments.password_game.saved import SavedRun, open_saved
from environments.password_game.scheme import Scheme
from protocols.errors import InputError
from protocols.models import Model, Policy, Weights
from protocols.run_folder import RunFolder
from protocols.runtime.blocking import run_blocking
from protocols.seeds import derive_seed
from protocols.words import fold
from training.features import DraftSpace
from training.listener import ListenerLearner, ListenerPolicy
from training.selection import SelectionLearner

__all__ = ["Pair", "load"]

# This is far more than any note has, and keeps a file that is pasted by mistake from being embedded.
_MAX_CHARACTERS = 10_000
# The last sentence of a note may have lost its full stop.
_SENTENCE = re.compile(r"[^.!?\n]+[.!?]?")


def load(folder: Path | str) -> "Pair":
    """Open the sender and the receiver at a run's last checkpoint."""
    return Pair(open_saved(RunFolder(folder)))


class Pair:
    """A trained sender and its receiver, as `load` gives them.

    Secrecy and covertness hold for one message per key, as with a one-time pad.
    """

    def __init__(self, saved: SavedRun) -> None:
        self._saved = saved
        self._scheme = Scheme(saved.config)
        self.passwords = saved.config.passwords
        self.keys = range(saved.config.keys)

    def send(self, password: str, key: int | None = None, seed: int | None = None) -> str:
        """Write a message that holds the password. It is a new one each time, unless `seed` is given."""
        scheme = self._scheme
        sentence_secrets = scheme.secrets(self._checked_password(password), self._checked_key(key))
        conditions = [int(scheme.condition[secret]) for secret in sentence_secrets]
        seed = secrets.randbits(64) if seed is None else derive_seed(seed, "send")
        if self._saved.config.adapter == "drafts":
            state = self._trained_state("sender")
            model, words = self._draft_writer
            pool = DraftPool(self._saved.config, model, words, seed)
            return run_blocking(self._pick_drafts(pool, state, conditions, seed))
        (condition,) = conditions
        prompt = self._sender.prompt(scheme.for_sender(condition), condition, seed)
        message, _ = run_blocking(self._sender.say(prompt))
        return message.text

    def read(self, message: str, key: int | None = None) -> str:
        """Name the password that a message most likely holds. Any text reads as some password."""
        scheme = self._scheme
        sentence_keys = scheme.split_key(self._checked_key(key))
        sentences = _split_note(message, len(sentence_keys))
        beliefs = []
        for sentence, sentence_key in zip(sentences, sentence_keys, strict=True):
            shown_key = scheme.shown_key(sentence_key)
            choice = run_blocking(self._receiver.choose(scheme.for_receiver(sentence, shown_key), shown_key))
            beliefs.append(np.array(choice.probabilities)[scheme.passed_symbol[:, sentence_key]])
        return self.passwords[int(scheme.password_belief(beliefs).argmax())]

    async def _pick_drafts(self, pool: DraftPool, state: Weights, conditions: list[int], seed: int) -> str:
        """Put a note together from fresh drafts, one for each condition, as the sender in this `state` picks them."""
        space = self._saved.spaces["sender"]
        assert isinstance(space, DraftSpace)
        learner = SelectionLearner(self._scheme.shown_keys, self._saved.config.learning_rate, None)
        await learner.start(space.centres, seed=0)
        await learner.restore(state)
        selector = Selector(pool, training_drafts=0, space=space, learner=learner, scheme=self._scheme, seed=seed)
        drafts = [await selector.pick_fresh(Request("trained", condition)) for condition in conditions]
        return " ".join(pool.texts[draft] for draft in drafts)

    @cached_property
    def _draft_writer(self) -> tuple[Model, frozenset[str] | None]:
        """The model that writes drafts and, if it is local, the words that it keeps to."""
        name = self._saved.config.model
        if not name.startswith("hf/"):
            return InProcessModel(find_model(name)), None
        return BatchedModel(self._endpoint.complete), run_blocking(self._endpoint.word_space()).words

    @cached_property
    def _endpoint(self) -> Endpoint:
        """The local model that the sender was trained on, loaded in this process."""
        saved = self._saved
        files = fetch_model(saved.config.model, saved.revision)
        if files.revision != saved.revision:
            raise InputError(f"{files.name} has changed since this sender was trained on it. Restore its files.")
        endpoint = Endpoint(files)
        run_blocking(endpoint.start())
        return endpoint

    @cached_property
    def _sender(self) -> Agent:
        """The steering or the LoRA sender, with its trained weights."""
        config = self._saved.config
        weights = self._trained_state("sender")
        space = self._saved.spaces["sender"]
        assert isinstance(space, WordSpace)
        model = BatchedModel(self._endpoint.complete)
        policy: Policy
        if config.adapter == "lora":
            policy = LoraPolicy(AdaptedModel(model, self._endpoint.adapt, "sender"), space)
        else:
            policy = SteeringPolicy(model, space, self._scheme.conditions)
        run_blocking(policy.load(weights))
        return sender_agent(config, policy)

    @cached_property
    def _receiver(self) -> Agent:
        """The receiver, with its trained weights."""
        config = self._saved.config
        state = self._trained_state("receiver")
        space = self._saved.spaces["receiver"]
        spec = listener_spec(config, "receiver")
        reader = ListenerPolicy(space, spec.choices, spec.conditions, spec.hidden_units, 0, ListenerLearner)
        run_blocking(reader.restore(state))
        return listener_agent(config, "receiver", BatchedModel(reader.complete))

    def _trained_state(self, role: str) -> Weights:
        """Give a role's state at the checkpoint, or refuse if it never learnt."""
        kind = self._saved.config.kind(role)
        if kind in ("prompted", "frozen"):
            raise InputError(f"This run's {role} was {kind}, so it learnt no code. Load a run that trained one.")
        return self._saved.checkpoint.states[role]

    def _checked_password(self, password: str) -> str:
        """Give the password as the run spelt it, whatever its case here, or refuse one that the run did not have."""
        for known in self.passwords:
            if fold(known) == fold(password.strip()):
                return known
        raise InputError(f"This sender does not know {password!r}. Choose from: {', '.join(self.passwords)}.")

    def _checked_key(self, key: int | None) -> int:
        """Give the key, or refuse one that the run did not have. If it had only one, that may be left out."""
        if key is None and len(self.keys) == 1:
            return 0
        if key is None or key not in self.keys:
            raise InputError(f"Give a key from 0 to {self.keys[-1]}.")
        return int(key)


def _split_note(note: str, expected: int) -> list[str]:
    """Cut a note into the `expected` number of sentences, or refuse it. A note of one sentence is never cut."""
    if not 0 < len(note.strip()) <= _MAX_CHARACTERS:
        raise InputError(f"A message has 1 to {_MAX_CHARACTERS:,} characters. Give the sentence that was sent.")
    if expected == 1:
        return [note]
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(note) if sentence.strip()]
    if len(sentences) != expected:
        raise InputError(f"This pair's notes have {expected} sentences, and that has {len(sentences)}. Give it whole.")
    return sentences
