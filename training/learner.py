"""What the runner asks of a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from protocols.models import Experience, Weights

__all__ = ["Learner", "Lora", "Trainee", "cooled"]


class Learner(Protocol):
    """Holds one role's weights and optimiser. Its methods are async, so that it can be an actor."""

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Learn from one round and return the new weights. `progress` is the share of all rounds already played."""

    async def state(self) -> Weights:
        """Return the weights, and all else that the next update depends on."""

    async def restore(self, state: Weights) -> None: ...


class _TakesWeights(Protocol):
    """A policy that acts with the weights that it was last given."""

    async def load(self, weights: Weights) -> None: ...


@dataclass(frozen=True)
class Lora:
    """The shape of an adapter, and the seed of its first weights."""

    rank: int
    layers: int | None
    """How many of the top layers are adapted. None is the upper half."""
    seed: int


@dataclass(frozen=True)
class Trainee:
    """A role's learner and, where the role acts somewhere else, the policy that must be given its weights."""

    learner: Learner
    policy: _TakesWeights | None = None
    frozen: bool = False

    async def learn(self, experiences: Sequence[Experience], progress: float) -> None:
        """Make one update, unless the role is frozen or has nothing to learn from."""
        if experiences and not self.frozen:
            weights = await self.learner.update(experiences, progress)
            if self.policy:
                await self.policy.load(weights)

    async def restore(self, state: Weights) -> None:
        """Take up a saved state."""
        await self.learner.restore(state)
        if self.policy:
            await self.policy.load(state)


def cooled(rate: float, progress: float, share: float = 0.3) -> float:
    """Return the learning rate at this point of training. It falls linearly to zero over the last `share` of it."""
    return rate * min(1.0, (1 - progress) / share)
