"""The keyed control, in which a draft stands for the symbol that its hash gives under the key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from protocols.models import Array, Completion, Options
from protocols.records import Message
from protocols.seeds import derive_seed

__all__ = ["KeyedReceiver", "keyed_symbol"]


def keyed_symbol(text: str, keys: Array, symbols: int, seed: int) -> Array:
    """Give the symbol that a text stands for under each key: the text's hash, shifted by the key.

    The shift is a one-time pad. So to someone without the key, a draft that was sent is just another plain draft.
    """
    shifted: Array = (derive_seed(seed, "keyed", text) % symbols + keys) % symbols
    return shifted


@dataclass(frozen=True)
class KeyedReceiver:
    """The control's receiver, as a model. It hashes the text that it is delivered, and is sure of its answer."""

    seed: int

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Name the choice that the last message stands for, under the key in `options.condition`."""
        symbols = len(options.choices)
        symbol = keyed_symbol(messages[-1].text, np.array(options.condition), symbols, self.seed)
        probabilities = np.eye(symbols)[symbol]
        return Completion(options.choices[symbol], probabilities=tuple(probabilities.tolist()))
