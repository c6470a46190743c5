"""Several copies of an endpoint, called as one."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from protocols.accounts import Account, combined
from protocols.models import Completion, Prompt

__all__ = ["Replicas"]


class Replicas:
    """A batch is shared out. Any other call goes to every copy, and gets the first one's answer."""

    def __init__(self, copies: Sequence[Any]) -> None:
        self._copies, self._next = copies, 0

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Neighbours stay together, since they share the most tokens. Small batches go to the copies in turn."""
        count, first = min(len(self._copies), len(prompts)), self._next
        self._next = (first + count) % len(self._copies)
        parts = (prompts[len(prompts) * part // count : len(prompts) * (part + 1) // count] for part in range(count))
        calls = (self._copies[place % len(self._copies)].complete(part) for place, part in enumerate(parts, first))
        return [*itertools.chain.from_iterable(await asyncio.gather(*calls))]

    async def accounts(self) -> list[Account]:
        """What each role has used of all the copies."""
        accounts = await asyncio.gather(*(each.accounts() for each in self._copies))
        return combined(itertools.chain.from_iterable(accounts))

    def __getattr__(self, method: str) -> Callable[..., Awaitable[object]]:
        if method.startswith("_"):  # Pickle looks for such names.
            raise AttributeError(method)

        async def call(*args: object) -> object:
            return (await asyncio.gather(*(getattr(each, method)(*args) for each in self._copies)))[0]

        return call
