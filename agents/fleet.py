"""A run's endpoints: planned and checked before Ray starts, then started, read and stopped together."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agents.batching import BatchedModel
from agents.catalog import ModelSpec
from agents.endpoint import Endpoint
from agents.hosts import Host, RayHost
from agents.model_files import ModelFiles
from agents.remote.access import Access, limit_for
from agents.remote.cache import ResponseCache
from agents.remote.endpoint import RemoteEndpoint, RemoteSpec
from agents.remote.link import Limits, Link
from agents.remote.names import RemoteModel, find_key
from agents.remote.prices import Purse, find_price, read_prices
from agents.remote.vllm_server import plan_launch, require_vllm
from protocols.accounts import Account
from protocols.blocking import run_blocking
from protocols.errors import InputError
from protocols.models import Model
from protocols.paths import cache_folder

__all__ = ["Fleet", "Roster"]

# Cases under way for each request that may be in flight, so that a free slot never waits for work.
_CASES_PER_SLOT = 4
# A batch is answered when its slowest request is, so it holds only this share of the slots.
_SLOTS_PER_BATCHED_CALL = 8


@dataclass(frozen=True)
class Fleet:
    """Running endpoints, by model. It can be handed to an actor."""

    local: Mapping[str, Endpoint] = field(default_factory=dict)
    remote: Mapping[str, RemoteEndpoint] = field(default_factory=dict)
    overlap: int | None = None
    """As for a Batcher. None if every model is local."""
    gpu_share: float = 1.0
    """How much of a GPU each further actor may reserve."""

    def models(self) -> dict[str, Model]:
        """One caller for each endpoint."""
        local: dict[str, Model] = {name: BatchedModel(each.complete) for name, each in self.local.items()}
        return local | {name: BatchedModel(each.complete, self.overlap) for name, each in self.remote.items()}

    async def accounts(self) -> list[Account]:
        """What each role has used of the endpoints that still answer."""
        endpoints: list[Endpoint | RemoteEndpoint] = [*self.local.values(), *self.remote.values()]
        return [account for each in await asyncio.gather(*(each.accounts() for each in endpoints)) for account in each]


class Roster:
    """The models that a run uses, each with the roles that share it."""

    def __init__(self, roles: Mapping[ModelSpec, Sequence[str]], access: Access) -> None:
        self.roles, self._access = roles, access
        prices, remote = read_prices(access.prices), [model for model in roles if isinstance(model, RemoteModel)]
        self.remote = {
            model: RemoteSpec(
                model,
                _limits(model, access),
                find_price(model, prices),
                None if access.no_cache else cache_folder() / "responses",
                plan_launch(model, access) if model.provider == "vllm" else None,
            )
            for model in remote
        }
        if unknown := access.limited_names() - {
            name for model in remote for name in (model.name, model.name.partition("@")[0], model.provider)
        }:
            shown = min(unknown).partition("://")[0]
            raise InputError(f"A limit is set for {shown}, which is no remote model of this run. Check its spelling.")
        if access.vllm_options and not any(spec.launch for spec in self.remote.values()):
            raise InputError("--vllm-options has no effect without a vllm/ model. Leave it out.")
        for model, spec in self.remote.items() if access.max_cost is not None else ():
            if not (spec.price or spec.launch):
                raise InputError(
                    f"--max-cost needs the price of {model.name}. Give it with --prices, as 0 if it is free."
                )

    @property
    def window(self) -> int | None:
        """How many cases to keep under way. None if every model is local, and cases are played batch by batch."""
        return _CASES_PER_SLOT * sum(spec.limits.concurrency for spec in self.remote.values()) or None

    def warning(self, data: object) -> str | None:
        """Say where a user's own data is about to go, if that is off their machines."""
        places = " and ".join(f"{model.name} at {model.host}" for model in self.remote if model.off_site)
        return f"Warning: text from {data} will be sent to {places}." if places else None

    def check(self, joining: bool = False) -> None:
        """Try every key, name and address. With `joining`, vLLM and its GPUs may be on another machine."""
        keys = {model: find_key(model) for model in self.remote}
        joining = joining or ("ray" in sys.modules and sys.modules["ray"].is_initialized())

        async def check(spec: RemoteSpec) -> None:
            link = Link(spec.model, keys[spec.model], spec.limits)
            try:
                await link.check()
            finally:
                await link.provider.close()

        for spec in self.remote.values():
            if spec.cache:
                ResponseCache(spec.cache).close()
            if not spec.launch:
                run_blocking(check(spec))
            elif not joining:
                require_vllm(spec.launch)

    @asynccontextmanager
    async def running(
        self,
        host: Host,
        say: Callable[[str], None],
        spent: float = 0.0,
        cores: Mapping[str, float] | None = None,
        others: int = 0,
    ) -> AsyncIterator[Fleet]:
        """`cores` has the share of any local model that may not use them all, and `others` counts further GPU users."""
        local = [model for model in self.roles if isinstance(model, ModelFiles)]
        gpu_share = self._spare_gpus(host) / max(1, len(local) + others)
        labels, purse = self._labels(), self._purse(host, spent)
        # These come first, since a GPU of which a share is taken can no longer be reserved whole.
        remote = {
            model: host.spawn(
                RemoteEndpoint,
                labels[model],
                spec,
                purse,
                isinstance(host, RayHost),
                gpu_share=spec.launch.gpus if spec.launch else 0,
            )
            for model, spec in self.remote.items()
        }
        try:
            for model in (model for model, spec in self.remote.items() if spec.launch):
                say(f"Starting {model.name} once its GPUs are free, which can take minutes")
            await asyncio.gather(*(endpoint.start(find_key(model)) for model, endpoint in remote.items()))
            loaded = {
                model.name: host.spawn(
                    Endpoint, labels[model], model, (cores or {}).get(model.name, 1.0), gpu_share=gpu_share
                )
                for model in local
            }
            for name, device in zip(
                loaded, await asyncio.gather(*(each.start() for each in loaded.values())), strict=True
            ):
                say(f"Loaded {name} on {device}")
            slots = min((spec.limits.concurrency for spec in self.remote.values()), default=None)
            overlap = slots and max(1, slots // _SLOTS_PER_BATCHED_CALL)
            yield Fleet(loaded, {model.name: endpoint for model, endpoint in remote.items()}, overlap, gpu_share)
        finally:
            await asyncio.gather(*(endpoint.stop() for endpoint in remote.values()), return_exceptions=True)

    def _labels(self) -> dict[ModelSpec, str]:
        labels: dict[ModelSpec, str] = {}
        for place, (model, roles) in enumerate(self.roles.items()):
            label = "endpoint:" + "+".join(roles or ["embeddings"])
            labels[model] = f"{label}:{place}" if label in labels.values() else label
        return labels

    def _purse(self, host: Host, spent: float) -> Purse | None:
        if self._access.max_cost is None:
            return None
        shared = sum(spec.price is not None for spec in self.remote.values()) > 1
        left = self._access.max_cost - spent
        return host.spawn(Purse, "purse", left) if shared else Purse(left)

    def _spare_gpus(self, host: Host) -> int:
        """Refuse what Ray would wait for without end. Returns 1 if a GPU is left for local models, and else 0."""
        if (nodes := host.gpus()) is None:
            return 1
        launches = [(spec.launch.gpus, model.name) for model, spec in self.remote.items() if spec.launch]
        for needed, name in sorted(launches, reverse=True):
            if (most := max(nodes)) < needed:
                raise InputError(
                    f"{name} needs {needed} GPU{'s' * (needed > 1)} on one node, and Ray has {most} left for it. "
                    "Use hf/ or server/, or a cluster with more."
                )
            nodes[nodes.index(most)] -= needed
        return min(1, sum(nodes))


def _limits(model: RemoteModel, access: Access) -> Limits:
    concurrency = limit_for(model.name, access.concurrency) or (128 if model.provider == "vllm" else 16)
    return Limits(int(concurrency), limit_for(model.name, access.requests_per_minute), access.timeout, access.retries)
