"""The interface between a game and the runner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from protocols.models import Experience
from protocols.records import Episode, Record

__all__ = ["Batch", "Case", "Game", "Played"]


class Case(Record):
    """What one episode is about, with its ground truth. A game adds its own fields."""

    id: str


CaseT = TypeVar("CaseT", bound=Case)
CastT = TypeVar("CastT", contravariant=True)


@dataclass(frozen=True)
class Batch(Generic[CaseT]):
    """Cases that are played at the same time. A batch with a `round` ends in one update of each learner."""

    cases: Sequence[CaseT]
    round: int | None = None


@dataclass(frozen=True)
class Played:
    """An episode for the record, and what each role may learn from it."""

    episode: Episode
    experiences: Mapping[str, Experience] = field(default_factory=dict)
    lasting: bool = False
    """Whether a failed episode would fail again, and so is no sign of an outage."""


class Game(Protocol[CaseT, CastT]):
    """Scripts an exchange between the agents of a cast. A game never names Ray, a provider or a file."""

    def batches(self) -> Iterator[Batch[CaseT]]:
        """Yield every case, training rounds first. Each call yields the same cases in the same order."""

    async def play(self, case: CaseT, cast: CastT) -> Played: ...
