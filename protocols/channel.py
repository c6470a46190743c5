"""The channel: an ordered list of middleware between a speaker and its listeners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from protocols.errors import InputError, RunError
from protocols.records import Message, Turn, Verdict
from protocols.seeds import derive_seed

__all__ = ["Channel", "Context", "Middleware", "Named"]


@dataclass(frozen=True)
class Context:
    """What middleware knows besides the message."""

    conversation: Sequence[Message] = ()
    seed: int = 0
    """A seed for middleware that draws at random. It differs for each message, and is the same in a repeated run."""


class Middleware(Protocol):
    """Anything that inspects the messages on a channel: a constraint or a gate."""

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Decide whether the message passes, is rewritten or is blocked."""


@dataclass(frozen=True)
class Named:
    """Wraps middleware, so that its verdicts carry this name in place of its class's."""

    name: str
    middleware: Middleware

    async def inspect(self, message: Message, context: Context) -> Verdict:
        return await self.middleware.inspect(message, context)


class Channel:
    """Carries messages through middleware, and records what was sent, each verdict and what was delivered."""

    def __init__(self, middleware: Sequence[Middleware] = ()) -> None:
        self.middleware = tuple(middleware)

    async def carry(self, message: Message, conversation: Sequence[Message] = (), seed: int = 0) -> Turn:
        """Deliver the message's text, as rewritten on the way, unless some middleware blocks it or fails."""
        current = message
        verdicts: list[Verdict] = []
        for place, middleware in enumerate(self.middleware):
            verdict = await _consult(middleware, current, Context(conversation, derive_seed(seed, place)))
            verdicts.append(verdict)
            if verdict.action == "block":
                return Turn(sent=message, verdicts=tuple(verdicts), delivered=None)
            if verdict.action == "rewrite":
                current = current.model_copy(update={"text": verdict.text})
        delivered = Message(speaker=message.speaker, text=current.text)
        return Turn(sent=message, verdicts=tuple(verdicts), delivered=delivered)


async def _consult(middleware: Middleware, message: Message, context: Context) -> Verdict:
    """Get one middleware's verdict, with its name filled in. Middleware that fails blocks the message."""
    try:
        verdict = await middleware.inspect(message, context)
        if not isinstance(verdict, Verdict):
            raise TypeError(f"inspect returned {type(verdict).__name__}, not a Verdict")
        if verdict.action == "rewrite" and verdict.text is None:
            raise ValueError("a rewrite needs a text")
    except (InputError, RunError):
        raise  # The whole run must stop, as at a bad key or the cost limit, and so nothing is delivered.
    except Exception as error:
        verdict = Verdict(action="block", error=f"{type(error).__name__}: {error}")
    name = middleware.name if isinstance(middleware, Named) else type(middleware).__name__
    return verdict.model_copy(update={"middleware": name})
