"""Holds endpoint actors and their replicas: for one run, or for all the runs of a sweep."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from cachetools import LRUCache

from agents.local.endpoint import Endpoint
from agents.local.files import ModelFiles
from agents.local.progress import TokenCounts
from agents.remote.endpoint import RemoteEndpoint, RemoteSpec
from agents.serving.hosts import Host, Place, RayHost
from agents.serving.memory import MemoryScheduler
from protocols.errors import RunError
from protocols.models import Completion, Prompt
from protocols.records import Message
from protocols.runtime.blocking import run_blocking
from protocols.usage import Account, sum_accounts

__all__ = ["EndpointPool", "EndpointSize", "Replicas", "shared_pool", "sharing"]

_REPLIES_REMEMBERED = 16_384
# A reply is known by its start, since a later call may go on from a cut of it.
_CHARACTERS_OF_A_START = 16
_SECONDS_TO_STOP = 60


class Replicas:
    """Several copies of an endpoint, which are called as one.

    Prompts are shared out among them. Any other call goes to every copy, and gets the first one's answer.
    """

    def __init__(self, copies: Sequence[Any]) -> None:
        self._copies = copies
        self._next_copy = 0
        # By `_reply_key`: the copy that wrote that reply.
        self._writers: LRUCache[int, int] = LRUCache(_REPLIES_REMEMBERED)

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Share prompts out among the copies, and return the replies in order."""
        indices_by_copy: dict[int, list[int]] = {}
        for index, copy in enumerate(self._choose_copies(prompts)):
            indices_by_copy.setdefault(copy, []).append(index)
        completions: dict[int, Completion] = {}

        async def ask(copy: int, indices: list[int]) -> None:
            answers = await self._copies[copy].complete([prompts[index] for index in indices])
            for index, completion in zip(indices, answers, strict=True):
                completions[index] = completion
                self._remember(prompts[index], completion, copy)

        await asyncio.gather(*itertools.starmap(ask, indices_by_copy.items()))
        return [completions[index] for index in range(len(prompts))]

    def _choose_copies(self, prompts: Sequence[Prompt]) -> list[int]:
        """Choose a copy for each prompt. One that continues a reply goes to its writer, which holds its states.

        New conversations go to the copies in turn. Neighbours stay together, since they share the most tokens.
        """
        writers = map(self._copy_that_wrote, prompts)
        chosen = {index: copy for index, copy in enumerate(writers) if copy is not None}
        new = [index for index in range(len(prompts)) if index not in chosen]
        copies_used = min(len(self._copies), len(new))
        for place, index in enumerate(new):
            chosen[index] = (self._next_copy + place * copies_used // len(new)) % len(self._copies)
        self._next_copy += copies_used
        return [chosen[index] for index in range(len(prompts))]

    def _copy_that_wrote(self, prompt: Prompt) -> int | None:
        """The copy that wrote the latest reply that this prompt holds."""
        messages, options = prompt
        keys = [_reply_key(messages, options.prefill), _reply_key(messages, options.reasoning)]
        keys += [_reply_key(messages[:turn], messages[turn].text) for turn in reversed(range(1, len(messages)))]
        return next((self._writers[key] for key in keys if key in self._writers), None)

    def _remember(self, prompt: Prompt, completion: Completion, copy: int) -> None:
        """Note which copy wrote this completion's text and its reasoning."""
        messages, options = prompt
        # A start that the caller gave may open many conversations, which must not all go to one copy.
        given = {_reply_key(messages, start) for start in ("", options.prefill, options.reasoning)}
        for key in {_reply_key(messages, completion.text), _reply_key(messages, completion.reasoning)} - given:
            self._writers[key] = copy

    async def progress(self) -> TokenCounts:
        """The tokens of all the copies."""
        counts: list[TokenCounts] = await asyncio.gather(*(copy.progress() for copy in self._copies))
        return sum(counts, TokenCounts())

    async def accounts(self) -> list[Account]:
        """What each role has used of all the copies."""
        accounts = await asyncio.gather(*(copy.accounts() for copy in self._copies))
        return sum_accounts(itertools.chain.from_iterable(accounts))

    def __getattr__(self, method: str) -> Callable[..., Awaitable[object]]:
        if method.startswith("_"):  # Pickle looks for such names.
            raise AttributeError(method)

        async def call(*args: object) -> object:
            answers = await asyncio.gather(*(getattr(copy, method)(*args) for copy in self._copies))
            return answers[0]

        return call


def _reply_key(messages: Sequence[Message], reply: str) -> int:
    """Identify a reply by the messages before it and by its first characters."""
    return hash((*(message.text for message in messages), reply.strip()[:_CHARACTERS_OF_A_START]))


@dataclass(frozen=True)
class EndpointSize:
    """How many replicas an endpoint has, and the GPUs and the bytes that each may take."""

    replicas: int = 1
    gpus: float = 0.0
    memory: int | None = None


@dataclass(frozen=True)
class _PoolEntry:
    """A model's copies by their actors' names, and the settings that they were built from."""

    built_from: object
    copies: dict[str, Any]

    @property
    def endpoint(self) -> Any:
        """The one copy, or all of them as `Replicas`."""
        copies = [*self.copies.values()]
        return Replicas(copies) if len(copies) > 1 else copies[0]


class EndpointPool:
    """Spawns a model's endpoint when it is first asked for, and again only if it is asked for in another way."""

    def __init__(self, host: Host, local_models: int, gpu_users: int = 0) -> None:
        """The counts are of the local models that it may hold, and of all the actors that may share a GPU."""
        self._host = host
        self._has_several_local_models = local_models > 1
        self.gpu_users = gpu_users
        self._entries: dict[str, _PoolEntry] = {}
        self._scheduler: MemoryScheduler | None = None

    async def local(self, files: ModelFiles, label: str, size: EndpointSize) -> Endpoint:
        """The endpoint of an `hf/` model."""
        if self._has_several_local_models and not self._scheduler:
            self._scheduler = self._host.spawn(MemoryScheduler, "memory", place="driver")

        def spawn(name: str) -> Endpoint:
            place: Place = "apart" if size.replicas > 1 else "anywhere"
            arguments = (files, name, self._scheduler, size.memory)
            return self._host.spawn(Endpoint, name, *arguments, gpu_share=size.gpus, place=place)

        entry = await self._get_or_spawn(files.name, (files, size), label, size.replicas, spawn)
        if self._scheduler:
            for name, copy in entry.copies.items():
                await self._scheduler.enrol(name, copy)
        return cast(Endpoint, entry.endpoint)

    async def remote(self, spec: RemoteSpec, label: str, replicas: int) -> RemoteEndpoint:
        """The endpoint of any other model. Unless it needs GPUs, its key and its cache stay on the driver's node."""

        def spawn(name: str) -> RemoteEndpoint:
            gpus = spec.launch.gpus if spec.launch else 0
            own_process = isinstance(self._host, RayHost)
            place: Place = "anywhere" if gpus else "driver"
            return self._host.spawn(RemoteEndpoint, name, spec, own_process, gpu_share=gpus, place=place)

        entry = await self._get_or_spawn(spec.model.name, (spec, replicas), label, replicas, spawn)
        return cast(RemoteEndpoint, entry.endpoint)

    def holds(self, model: str) -> bool:
        """Whether the model has an endpoint."""
        return model in self._entries

    async def stop_servers(self) -> None:
        """Close the remote endpoints. They still answer for their accounts until their host ends."""
        remote = [entry for model, entry in self._entries.items() if not model.startswith("hf/")]
        await asyncio.gather(*map(_stop_server, remote))

    async def keep_only(self, models: Collection[str] = ()) -> None:
        """End the endpoints of all other models."""
        await asyncio.gather(*(self._end(model) for model in [*self._entries] if model not in models))
        if self._scheduler and not self._entries:
            self._host.end("memory")
            self._scheduler = None

    async def _get_or_spawn(
        self, model: str, source: object, label: str, count: int, spawn: Callable[[str], object]
    ) -> _PoolEntry:
        """Return a model's copies. Spawn `count` of them if it has none, or has some built from another `source`."""
        if model in self._entries and self._entries[model].built_from != source:
            await self._end(model)
        if model not in self._entries:
            taken = {name for entry in self._entries.values() for name in entry.copies}
            names = (f"{label}:{number}" if number else label for number in itertools.count())
            free = itertools.islice((name for name in names if name not in taken), count)
            self._entries[model] = _PoolEntry(source, {name: spawn(name) for name in free})
        return self._entries[model]

    async def _end(self, model: str) -> None:
        """End a model's actors, and free their room in memory."""
        entry = self._entries.pop(model)
        if not model.startswith("hf/"):
            await _stop_server(entry)
        for name in entry.copies:
            self._host.end(name)
            if self._scheduler:
                with suppress(RunError):
                    await self._scheduler.forget(name)


async def _stop_server(entry: _PoolEntry) -> None:
    """Stop each copy of a remote endpoint. Errors are ignored: one that died, or never started, has nothing to stop."""
    calls = (asyncio.wait_for(copy.stop(), _SECONDS_TO_STOP) for copy in entry.copies.values())
    await asyncio.gather(*calls, return_exceptions=True)


_shared: ContextVar[EndpointPool | None] = ContextVar("shared_pool", default=None)


def shared_pool() -> EndpointPool | None:
    """The pool of the `sharing` block that this is in, if any."""
    return _shared.get()


@contextmanager
def sharing(pool: EndpointPool) -> Iterator[EndpointPool]:
    """Have the runs of this block, one after another, take their endpoints from one pool."""
    token = _shared.set(pool)
    try:
        yield pool
    finally:
        _shared.reset(token)
        run_blocking(pool.keep_only())
