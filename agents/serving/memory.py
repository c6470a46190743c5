"""Lets local models that do not fit in memory together take turns."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

__all__ = ["Claim", "MemoryScheduler"]


@dataclass(frozen=True)
class Claim:
    """The bytes that a model takes on one device of one machine, and those that all models there may take."""

    device: str
    size: int
    room: int


class _Holder(Protocol):
    async def unload(self) -> None: ...


class MemoryScheduler:
    """Decides which local models are in memory. When room is needed, the one that has been idle longest is unloaded."""

    def __init__(self) -> None:
        self._holders: dict[str, _Holder] = {}
        self._loaded: dict[str, Claim] = {}
        self._rooms: dict[str, int] = {}
        self._busy: Counter[str] = Counter()
        self._changed = asyncio.Condition()

    async def enrol(self, name: str, holder: _Holder) -> None:
        """Learn whom to ask when this name's room is needed."""
        self._holders[name] = holder

    async def forget(self, name: str) -> None:
        """Note that a holder has ended."""
        async with self._changed:
            self._loaded.pop(name, None)
            self._busy.pop(name, None)
            self._holders.pop(name, None)
            self._changed.notify_all()

    async def take(self, name: str, claim: Claim) -> None:
        """Wait until the model may be in memory. It stays there at least until `give_back`."""
        # The first claim on a device was measured before any of these models took some of it.
        room = self._rooms.setdefault(claim.device, claim.room)
        async with self._changed:
            while name not in self._loaded:
                others = {other: held.size for other, held in self._loaded.items() if held.device == claim.device}
                if not others or sum(others.values()) + claim.size <= room:
                    break
                if idle := next((other for other in others if not self._busy[other]), None):
                    await self._holders[idle].unload()
                    del self._loaded[idle]
                else:
                    await self._changed.wait()
            # Entering it again keeps `_loaded` in the order of last use.
            self._loaded[name] = self._loaded.pop(name, claim)
            self._busy[name] += 1

    async def give_back(self, name: str) -> None:
        """End one `take`."""
        async with self._changed:
            self._busy[name] -= 1
            self._changed.notify_all()
