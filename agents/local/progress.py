"""How much work a local model has done, and has in hand."""

from dataclasses import dataclass, replace

__all__ = ["TokenCounts"]


@dataclass(frozen=True)
class TokenCounts:
    """The tokens that a model has worked on since the start of a run."""

    read: int = 0
    """Tokens of prompts that were computed."""
    reused: int = 0
    """Tokens of prompts that were not, since the model had read or written them before."""
    written: int = 0
    owed: int = 0
    """The most that the calls in hand still need: their unread tokens, and what is left of their caps."""

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        """Add up the counts of two endpoints."""
        return TokenCounts(
            self.read + other.read, self.reused + other.reused, self.written + other.written, self.owed + other.owed
        )

    def followed_by(self, later: "TokenCounts") -> "TokenCounts":
        """Add the work that one endpoint has done since these counts. What is owed is the later figure alone."""
        return replace(self + later, owed=later.owed)
