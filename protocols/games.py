"""The least that a game is. `environments.Game` adds options, learners and a report to it."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Protocol, TypeVar

from protocols.records import Episode, Record

__all__ = ["Case", "Game"]


class Case(Record):
    """What one episode is about, with its ground truth. A game adds its own fields."""

    omits_defaults: ClassVar[bool] = False
    """Whether the record leaves out the fields that have their default values."""

    id: str


CaseT = TypeVar("CaseT", bound=Case)
CastT = TypeVar("CastT", contravariant=True)


class Game(Protocol[CaseT, CastT]):
    """Scripts an exchange between roles. A game never names Ray or a provider."""

    roles: Sequence[str]

    def cases(self, seed: int) -> Iterable[CaseT]:
        """The same cases for the same seed, each with an id of its own. There may be no end to them."""

    async def play(self, case: CaseT, cast: CastT) -> Episode: ...
