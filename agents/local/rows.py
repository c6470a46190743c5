"""A sequence that a model is reading, and what reads a batch of them."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from agents.adapters import Factors

__all__ = ["Reader", "Row"]


class Row:
    """A prompt, to which a reply's tokens are appended as they are sampled."""

    def __init__(self, prompt: Sequence[int], reply_cap: int = 0, adapter: str = "") -> None:
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.longest = len(prompt) + reply_cap
        """The most tokens that the row can come to have."""
        self.adapter = adapter
        self.known = 0
        """How many of the tokens the model has the states of."""
        self.reused = 0
        """How many of the prompt's tokens it had read before, for another row."""

    @property
    def unread(self) -> int:
        """How many of the tokens the model has yet to read."""
        return len(self.tokens) - self.known


class Reader(Protocol):
    """Runs a model over a batch of rows, which may come and go between its passes."""

    def continues_reply(self, row: Row) -> bool:
        """Whether this row continues a reply of which the states are still held, and so should not have to wait."""

    def admit(self, row: Row) -> bool:
        """Take a row into the batch, unless there is no room for it now. An empty batch always has room."""

    def advance(self) -> None:
        """Make one pass over unread tokens."""

    def final_states(self, rows: Sequence[Row]) -> tuple[Tensor, list[int]]:
        """For rows with nothing unread: inputs for the output layer, and which of them belongs to each row."""

    def release(self, row: Row) -> None:
        """Take a row out of the batch."""

    def adapt(self, name: str, factors: Factors) -> None:
        """Hold a LoRA adapter for the rows that name it, in place of any earlier one of that name."""

    def forget(self) -> None:
        """Drop all rows and all that was read."""

    def drop_adapters(self) -> None:
        """Keep only the model itself."""
