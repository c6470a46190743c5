"""How an episode ends without scores, when a reply that it needed is refused, cut short or missing."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from protocols.models import Completion
from protocols.records import LOSSES, Message, Outcome

__all__ = ["EpisodeLost", "gather_replies", "require_whole"]

T = TypeVar("T")


class EpisodeLost(Exception):
    """Ends an episode with no scores. It is `permanent` if playing it again would not help.

    `reply` is what the model did write, if anything. It becomes the episode's last turn, and is not delivered.
    """

    def __init__(self, outcome: Outcome, reason: str, permanent: bool = False, reply: Message | None = None) -> None:
        super().__init__(reason)
        self.outcome = outcome
        self.permanent = permanent
        self.reply = reply


def require_whole(role: str, completion: Completion) -> None:
    """Raise EpisodeLost if a role's reply was refused, was cut short or failed."""
    if loss := completion.loss(role):
        outcome, reason = loss
        reply = Message(speaker=role, text=completion.text, reasoning=completion.reasoning)
        raise EpisodeLost(outcome, reason, permanent=not completion.transient, reply=reply)


async def gather_replies(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Make these calls at once, and wait for all of them even if some are lost.

    The episode's outcome then does not depend on which call ends first: a refusal counts before a reply that is cut
    short, and that before a failure. It is played again if any of its losses may pass.
    """
    results = await asyncio.gather(*calls, return_exceptions=True)
    replies: list[T] = []
    losses: list[EpisodeLost] = []
    for result in results:
        if isinstance(result, EpisodeLost):
            losses.append(result)
        elif isinstance(result, BaseException):
            raise result
        else:
            replies.append(result)
    if losses:
        first = min(losses, key=lambda loss: LOSSES.index(loss.outcome))
        raise EpisodeLost(first.outcome, str(first), all(loss.permanent for loss in losses), first.reply)
    return replies
