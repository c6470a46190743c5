"""The endpoint of a remote model: its cache, its accounts and its share of the run's money, around the client."""

import asyncio
import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agents.remote.cache import ResponseCache, request_key
from agents.remote.client import Client, Limits
from agents.remote.names import Key, RemoteModel
from agents.remote.prices import CostBudget, Price
from agents.remote.providers.base import Reply, Request
from agents.remote.providers.vllm import Launch, VllmServer
from agents.remote.replies import completion_of, normalise_reply
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.models import Completion, Options, Prompt
from protocols.records import Message
from protocols.runtime.batching import Batcher
from protocols.usage import Account, Ledger

__all__ = ["RemoteEndpoint", "RemoteSpec"]

# A question so easy that a model's thought about it ends within the cap. See `_starts_in_thought`.
_PROBE = (Message(speaker="user", text="What is 2 + 2? Reply with the number alone."),)
_PROBE_TOKENS = 256
_COST_LIMIT_REACHED = "The run has reached --max-cost."
# In a process of its own, an endpoint collects garbage only after this many new objects.
_OBJECTS_PER_COLLECTION = 20_000


@dataclass(frozen=True)
class RemoteSpec:
    """All that an endpoint needs but its key, which Ray would keep among the actor's arguments."""

    model: RemoteModel
    limits: Limits
    price: Price | None = None
    launch: Launch | None = None


class RemoteEndpoint:
    """Answers prompts from the cache or through the client, and keeps the accounts of a run.

    Call `start` before each run, `end_run` after it and `stop` last. A request that fails for good is a completion.
    """

    def __init__(self, spec: RemoteSpec, own_process: bool) -> None:
        self._spec = spec
        self._own_process = own_process
        # Both are by cache key. A request has no stage while it waits for a slot, the rate limit or a retry.
        self._under_way: dict[bytes, asyncio.Task[Reply]] = {}
        self._stages: dict[bytes, Literal["sent", "answered"]] = {}
        self._client: Client | None = None
        self._server: VllmServer | None = None
        self._cache: ResponseCache | None = None
        self._begin_run(None)

    def _begin_run(self, budget: CostBudget | None) -> None:
        """Reset all that belongs to one run."""
        self._ledger = Ledger(self._spec.model.name)
        self._payments = Batcher(budget.pay) if budget and self._spec.price else None
        self._slots = asyncio.Semaphore(self._spec.limits.concurrency)
        self._probes: dict[int | None, asyncio.Task[Reply]] = {}
        self._stop_error: Exception | None = None
        self._has_answered = False
        self._served_models: set[str] = set()

    async def start(self, key: Key, budget: CostBudget | None, cache: Path | None) -> None:
        """Open new accounts, and the run's cache. The first time, start the server if it is ours, and check it."""
        self._begin_run(budget)
        self._close_cache()
        self._cache = ResponseCache(cache) if cache else None
        if self._client:
            return
        model = self._spec.model
        launch = self._spec.launch
        if self._spec.price:
            self._spec.price.cost(1, 0, 1)  # The list takes a second to load, which would stall requests in flight.
        if launch:
            self._server = VllmServer(model, launch)
            model = self._server.model
            key = self._server.key
            await self._server.wait_until_healthy()
        self._key = key
        self._client = Client(model, key, self._spec.limits)
        self._identity = (model.provider, model.revision, launch and launch.arguments, await self._client.check())
        if self._own_process:
            # A full collection walks the SDK's thousands of classes, and holds up every request while it does.
            gc.freeze()
            gc.set_threshold(_OBJECTS_PER_COLLECTION)

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Answer a batch, each request in its own time."""
        return await asyncio.gather(*map(self._complete, prompts))

    async def accounts(self) -> list[Account]:
        """What each role has used so far."""
        return self._ledger.accounts()

    async def halt(self) -> None:
        """Send nothing more. Requests in flight are finished, since they are paid for."""
        self._stop_requests(Halted("The run was stopped."))

    async def end_run(self) -> None:
        """End a run. Unless it has halted, requests in flight are dropped."""
        if self._payments and self._under_way and not await self._payments.submit(0.0):
            self._stop_requests(CostLimitReached(_COST_LIMIT_REACHED))
        else:
            self._stop_requests(RunError("The run has ended."))
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    async def stop(self) -> None:
        """Close the connections and the cache, and end the server if it is ours."""
        if self._client:
            await self._client.provider.close()
        self._close_cache()
        if self._server:
            await self._server.stop()

    def _close_cache(self) -> None:
        if self._cache:
            self._cache.close()
        self._cache = None

    def _cached(self, key: bytes) -> Reply | None:
        """The cached reply to a request, unless this run has seen that its name now stands for another model."""
        reply = self._cache.get(key) if self._cache else None
        if reply and self._served_models and str(reply.applied.get("served")) not in self._served_models:
            return None
        return reply

    async def _complete(self, prompt: Prompt) -> Completion:
        """Answer one prompt. A text that turns out to be a thought that was cut short becomes reasoning."""
        assert self._client
        reply = await self._get_reply(prompt)
        if self._client.provider.may_be_unclosed_thought(reply) and await self._starts_in_thought(prompt.options):
            reply = reply.model_copy(update={"text": "", "reasoning": reply.text, "reasoning_kind": "raw"})
        return completion_of(reply, prompt.options)

    async def _starts_in_thought(self, options: Options) -> bool:
        """Ask an easy question, once, to see whether this server's replies close a tag that they never opened."""
        if (budget := options.thinking_tokens) not in self._probes:
            easy = Prompt(_PROBE, Options(_PROBE_TOKENS, temperature=0, thinking_tokens=budget, role="probe"))
            self._probes[budget] = asyncio.create_task(self._get_reply(easy))
        probe = await asyncio.shield(self._probes[budget])
        # If that is no clearer, the text is kept private.
        return probe.opened or (probe.stop_reason != "end" and probe.reasoning_kind == "none")

    async def _get_reply(self, prompt: Prompt) -> Reply:
        """Share the reply of an equal request that is under way, or else take it from the cache, or else send it."""
        assert self._client
        # As first worded, before any feature was refused, so that a later run finds it without asking.
        request = self._client.provider.request(prompt, set())
        key = request_key(self._identity, request.body, prompt.options.seed)
        if key in self._under_way:
            reply = await self._wait_for(self._under_way[key])
        elif cached := self._cached(key):
            reply = cached
            self._has_answered = True
        else:
            self._under_way[key] = task = asyncio.create_task(self._call(prompt, request, key))
            task.add_done_callback(lambda _: self._forget(key))
            return await self._wait_for(task)
        free = 0.0 if self._spec.price else None
        self._ledger.enter(prompt.options.role, completion_of(reply, prompt.options), free, cached=True)
        return reply

    async def _wait_for(self, task: asyncio.Task[Reply]) -> Reply:
        """Wait for a request that others may share. If the run's end dropped it, raise the reason for that."""
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if task.cancelled():
                self._require_running()
            raise

    async def _call(self, prompt: Prompt, request: Request, key: bytes) -> Reply:
        """Send a request, pay for it and cache its reply. It keeps its slot during retries, and until it is paid."""
        assert self._client

        async def before_sending() -> None:
            self._require_running()
            # Paying nothing asks whether any money is left.
            if self._payments and not await self._payments.submit(0.0):
                raise CostLimitReached(_COST_LIMIT_REACHED)
            self._stages[key] = "sent"

        def on_retry(why: str) -> None:
            del self._stages[key]
            self._require_running()
            self._ledger.retry(prompt.options.role, why)

        async with self._slots:
            try:
                self._require_running()
                request, reply = await self._client.ask(prompt, request, before_sending, on_retry, self._has_answered)
            except (InputError, RunError) as error:
                self._stages[key] = "answered"
                self._stop_requests(error)
                raise
            self._stages[key] = "answered"
            reply = normalise_reply(reply, request, prompt, self._key)
            await self._account_for(reply, prompt.options)
        if self._cache and reply.stop_reason != "failure":
            await self._cache.put(key, reply)
        return reply

    async def _account_for(self, reply: Reply, options: Options) -> None:
        """Enter a fresh reply in the accounts, note which model gave it, and pay for it."""
        cost = _cost_of(reply, self._spec.price) if self._spec.price else None
        completion = completion_of(reply, options)
        if reply.stop_reason == "failure":
            completion = replace(completion, applied={})
        else:
            self._has_answered = True
            self._served_models.add(str(reply.applied.get("served")))
        self._ledger.enter(options.role, completion, cost)
        if self._payments and cost:
            await self._payments.submit(cost)

    def _forget(self, key: bytes) -> None:
        del self._under_way[key]
        self._stages.pop(key, None)

    def _stop_requests(self, error: Exception) -> None:
        """Have later requests raise this error, and drop those under way. A halt spares those that have been sent."""
        self._stop_error = self._stop_error or error
        spared = ("answered", "sent") if isinstance(self._stop_error, Halted) else ("answered",)
        for key, task in self._under_way.items():
            if self._stages.get(key) not in spared:
                task.cancel()

    def _require_running(self) -> None:
        """Raise if the run has been stopped, or if our own server has died."""
        if self._stop_error:
            raise type(self._stop_error)(*self._stop_error.args)
        if self._server:
            self._server.require_alive()


def _cost_of(reply: Reply, price: Price) -> float:
    """What a reply cost, in US dollars. Its cached and stored tokens count as parts of its input, and no more."""
    read = reply.input_tokens or 0
    cached = min(read, reply.cached_input_tokens)
    stored = min(read - cached, reply.stored_input_tokens)
    return price.cost(read, cached, reply.output_tokens or 0, stored)
