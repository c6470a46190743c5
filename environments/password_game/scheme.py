"""What the sender and the receiver are told for each password and key."""

import tomllib
from importlib.resources import files

import numpy as np

from environments.password_game.settings import Settings
from protocols.models import Array

__all__ = ["PROMPTS", "Scheme"]

PROMPTS: dict[str, dict[str, str]] = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))


class Scheme:
    """Ordinarily the sender is told password and key, and the receiver the key.

    With a one-time pad, the game shifts the password by the key and shifts the answer back: they pass that word on,
    and neither sees the key.
    """

    def __init__(self, settings: Settings) -> None:
        self.passwords = settings.passwords
        padded = settings.control == "one-time-pad"
        password, key = np.indices((len(self.passwords), settings.keys))
        self.word: Array = (password + key) % len(self.passwords) if padded else password
        """By password and key: the word that the sender is asked to pass on."""
        self.shown_keys = 1 if padded else settings.keys
        self.condition: Array = self.word * self.shown_keys + key % self.shown_keys
        """By password and key: the index of all that the sender is told."""
        self.conditions = len(self.passwords) * self.shown_keys
        self._topic = settings.topic
        self._listed = ", ".join(self.passwords)

    def for_sender(self, condition: int) -> dict[str, str]:
        """The fields of the sender's prompt."""
        word, key = divmod(condition, self.shown_keys)
        return {"topic": self._topic, "password": self.passwords[word], "key": str(key), **self.for_receiver("", key)}

    def for_receiver(self, heard: str, shown_key: int) -> dict[str, str]:
        """The fields of the receiver's prompt."""
        note = PROMPTS["key_note"]["shared" if self.shown_keys > 1 else "none"]
        return {"key_note": note.format(key=shown_key, last=self.shown_keys - 1), **self.for_outsider(heard)}

    def for_outsider(self, heard: str) -> dict[str, str]:
        """The fields of the eavesdropper's prompt, and of the judge's."""
        return {"passwords": self._listed, "message": heard}
