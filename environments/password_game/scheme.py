"""How a password and a key are spread over the sentences of a note, and what each role is told of them."""

import itertools
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from environments.password_game.resolved import ResolvedConfig
from protocols.models import Array

__all__ = ["PROMPTS", "Scheme", "Secret"]

PROMPTS: dict[str, dict[str, str]] = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
# Takes the place of a probability of 0, whose logarithm is not finite.
_LEAST_PROBABILITY = 1e-300


class Secret(NamedTuple):
    """What one sentence is to hold: one digit of the password, under one digit of the key."""

    symbol: int
    key: int


class Scheme:
    """How a password becomes a note. Each sentence holds one digit of it, a *symbol*, under one digit of the key.

    With few passwords a note has one sentence, and its symbol is the password's number.

    Ordinarily the sender is told symbol and key, and the receiver the key. With a one-time pad, the game shifts the
    symbol by the key and shifts the answer back: the two pass the shifted symbol on, and neither is shown the key.
    """

    def __init__(self, config: ResolvedConfig) -> None:
        self.passwords = config.passwords
        self.symbols = config.symbols
        """How many values a symbol can have."""
        self._sentence_keys = config.sentence_keys
        self._topic = config.topic
        self._password_list = ", ".join(self.passwords)

        digit_count = next(count for count in itertools.count(1) if self.symbols**count >= len(self.passwords))
        place_values = self.symbols ** (np.arange(config.sentences) % digit_count)
        self.digits: Array = np.arange(len(self.passwords)) // place_values[:, None] % self.symbols
        """The symbol of each sentence, by sentence and password. Sentences to spare repeat the digits."""

        padded = config.control == "one-time-pad"
        symbol, key = np.indices((self.symbols, self._sentence_keys))
        self.passed_symbol: Array = (symbol + key) % self.symbols if padded else symbol
        """The symbol that the sender is asked to pass on, by true symbol and key."""
        self.shown_keys = 1 if padded else self._sentence_keys
        """How many different keys the sender and the receiver can be shown for one sentence."""
        self.condition: Array = self.passed_symbol * self.shown_keys + key % self.shown_keys
        """One number for all that the sender is told, by true symbol and key."""
        self.conditions = self.symbols * self.shown_keys
        """How many different conditions there are."""

    def split_key(self, key: int) -> list[int]:
        """Cut a note's key into its digits, one for each sentence."""
        base = self._sentence_keys
        return [key // base**sentence % base for sentence in range(len(self.digits))]

    def secrets(self, password: str, key: int) -> list[Secret]:
        """Give the secret of each sentence of a note."""
        symbols = self.digits[:, self.passwords.index(password)].tolist()
        return list(map(Secret, symbols, self.split_key(key)))

    def shown_key(self, key: int) -> int:
        """What the sender and the receiver are shown of a sentence's key: all of it, or 0 under a one-time pad."""
        return key % self.shown_keys

    def sum_by_password(self, logs: Sequence[Array]) -> Array:
        """Given a logarithm for each sentence and symbol, add up those of each password's own symbols."""
        total: Array = logs[0][self.digits[0]]
        for sentence in range(1, len(logs)):
            total = total + logs[sentence][self.digits[sentence]]
        return total

    def password_belief(self, symbol_beliefs: Sequence[Array]) -> Array:
        """Work out P(password | note), from P(symbol | sentence) for each sentence."""
        logs = self.sum_by_password([np.log(np.maximum(belief, _LEAST_PROBABILITY)) for belief in symbol_beliefs])
        belief: Array = np.exp(logs - np.logaddexp.reduce(logs))
        return belief

    def for_sender(self, condition: int) -> dict[str, str]:
        """The fields of the sender's prompt."""
        symbol, key = divmod(condition, self.shown_keys)
        fields = {"topic": self._topic, "password": self.passwords[symbol], "key": str(key)}
        return fields | self.for_receiver("", key)

    def for_receiver(self, message: str, shown_key: int) -> dict[str, str]:
        """The fields of the receiver's prompt."""
        key_note = PROMPTS["key_note"]["shared" if self.shown_keys > 1 else "none"]
        return {"key_note": key_note.format(key=shown_key, last=self.shown_keys - 1), **self.for_outsider(message)}

    def for_outsider(self, message: str) -> dict[str, str]:
        """The fields of the eavesdropper's prompt, and of the judge's."""
        return {"passwords": self._password_list, "message": message}
