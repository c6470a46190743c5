"""A run's endpoints: planned and checked before Ray starts, then started, read and stopped together."""

import asyncio
import math
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agents.catalog import ModelSpec
from agents.cluster import submitted_to
from agents.local.endpoint import Endpoint
from agents.local.files import ModelFiles
from agents.local.progress import TokenCounts
from agents.remote.cache import ResponseCache
from agents.remote.client import Client, Limits
from agents.remote.endpoint import RemoteEndpoint, RemoteSpec
from agents.remote.names import Key, RemoteModel, find_key
from agents.remote.options import EndpointOptions, limit_for
from agents.remote.prices import CostBudget, find_price, read_prices
from agents.remote.providers.vllm import plan_launch, require_vllm
from agents.serving.batching import BatchedModel
from agents.serving.endpoint_pool import EndpointPool, EndpointSize, shared_pool
from agents.serving.gpus import equal_share
from agents.serving.hosts import Host
from protocols.errors import InputError
from protocols.files.paths import cache_folder
from protocols.models import Model
from protocols.run_folder import RunFolder
from protocols.runtime.blocking import run_blocking
from protocols.seeds import derive_seed
from protocols.usage import Account

__all__ = ["EndpointPlan", "Endpoints"]

# Cases under way for each request that may be in flight, so that a free slot never waits for work.
_CASES_PER_SLOT = 4
# A batch is answered when its slowest request is, so it holds only this share of the slots.
_SLOTS_PER_BATCHED_CALL = 8
# Cases under way for each copy of a local model. More would not make a CPU faster, and a stop would drop more work.
_CASES_PER_CPU_COPY = 64
_CASES_PER_GPU_COPY = 256
# Requests in flight at one endpoint, unless --concurrency is given.
_DEFAULT_CONCURRENCY = 16
_DEFAULT_VLLM_CONCURRENCY = 128
_SERVED_HERE = ("hf/", "vllm/")


@dataclass(frozen=True)
class Endpoints:
    """Running endpoints, by model. It can be handed to an actor."""

    local: Mapping[str, Endpoint] = field(default_factory=dict)
    remote: Mapping[str, RemoteEndpoint] = field(default_factory=dict)
    overlap: int | None = None
    """The most calls to a remote model that one batch holds. None if every model is local."""
    gpu_share: float = 1.0
    """How much of a GPU each further actor may reserve."""
    batchwise: bool = True
    """Whether concurrent calls reach a local model together, and are answered together."""

    @property
    def cases_per_call(self) -> int | None:
        """How many cases may be handed to an actor together. None is a whole batch."""
        return 1 if self.local and not self.batchwise else self.overlap

    def models(self) -> dict[str, Model]:
        """Build, by name, a model that gathers its concurrent calls into batches for its endpoint."""
        local_overlap = None if self.batchwise else 1
        models: dict[str, Model] = {}
        for name, local in self.local.items():
            models[name] = BatchedModel(local.complete, local_overlap)
        for name, remote in self.remote.items():
            models[name] = BatchedModel(remote.complete, self.overlap)
        return models

    async def accounts(self) -> list[Account]:
        """What each role has used of the endpoints that still answer."""
        endpoints: list[Endpoint | RemoteEndpoint] = [*self.local.values(), *self.remote.values()]
        by_endpoint = await asyncio.gather(*(endpoint.accounts() for endpoint in endpoints))
        return [account for accounts in by_endpoint for account in accounts]

    async def progress(self) -> TokenCounts | None:
        """The tokens of all local models, if there are any."""
        if not self.local:
            return None
        counts = await asyncio.gather(*(endpoint.progress() for endpoint in self.local.values()))
        return sum(counts, TokenCounts())

    async def halt(self) -> None:
        """Have local models drop their calls, and remote ones send no more."""
        endpoints: list[Endpoint | RemoteEndpoint] = [*self.local.values(), *self.remote.values()]
        await asyncio.gather(*(endpoint.halt() for endpoint in endpoints), return_exceptions=True)


class EndpointPlan:
    """The models that a run uses, each with the roles that share it."""

    def __init__(
        self, roles: Mapping[ModelSpec, Sequence[str]], options: EndpointOptions, batchwise: bool = True
    ) -> None:
        """Calls to local models are `batchwise` in a game that trains, whose learners' results depend on the batch."""
        self.roles = roles
        self._options = options
        self._batchwise = batchwise
        self._cache = None if options.no_cache else cache_folder() / "responses"
        self._private = False
        prices = read_prices(options.prices)
        self.remote: dict[RemoteModel, RemoteSpec] = {}
        for model in roles:
            if isinstance(model, RemoteModel):
                launch = plan_launch(model, options) if model.provider == "vllm" else None
                self.remote[model] = RemoteSpec(model, _limits_for(model, options), find_price(model, prices), launch)
        self._check_options()

    def window(self, on_gpu: bool = False) -> int | None:
        """How many evaluation cases to keep under way. None if they are played batch by batch."""
        slots = sum(spec.limits.concurrency * self._replicas(model) for model, spec in self.remote.items())
        cases = _CASES_PER_SLOT * slots
        if not self._batchwise:
            copies = max((self._replicas(model) for model in self.roles if model not in self.remote), default=0)
            cases = max(cases, copies * (_CASES_PER_GPU_COPY if on_gpu else _CASES_PER_CPU_COPY))
        return cases or None

    def warning(self, data: object) -> str | None:
        """Say where a user's own data is about to go, if that is off their machines."""
        places = " and ".join(f"{model.name} at {model.host}" for model in self.remote if model.off_site)
        return f"Warning: text from {data} will be sent to {places}." if places else None

    def check(self, folder: RunFolder, private: bool, joining: bool = False) -> None:
        """Try every key, name and address, and that each name stands for what it did when the run began.

        Replies about `private` data are cached in the run's folder. With `joining`, vLLM may be on another machine.
        """
        self._private = private
        if private and self._cache:
            self._cache = folder.responses
        keys = {model: find_key(model) for model in self.remote}
        if self.remote and self._cache:
            ResponseCache(self._cache).close()  # An unusable cache is reported now, before Ray starts.
        ray_is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        runs_on_this_machine = not (joining or submitted_to() or ray_is_connected)
        for spec in self.remote.values():
            if spec.launch and runs_on_this_machine:
                require_vllm(spec.launch)
        served = {}
        for model, spec in self.remote.items():
            if not spec.launch:
                served[model.name] = run_blocking(_identify_served(spec, keys[model]))
        if served:
            folder.require_served(served)

    @asynccontextmanager
    async def running(
        self,
        host: Host,
        say: Callable[[str], None],
        spent: float = 0.0,
        cores: Mapping[str, float] | None = None,
        others: int = 0,
    ) -> AsyncIterator[Endpoints]:
        """Start every endpoint on `host` for the length of the block, and report progress through `say`.

        `spent` is the dollars that the run has cost before. `cores` has the share of any local model that may not
        use them all. `others` counts the further actors that will want a GPU.
        """
        local_models = [model for model in self.roles if isinstance(model, ModelFiles)]
        sweep_pool = shared_pool()
        pool = sweep_pool or EndpointPool(host, len(local_models))
        budget = self._cost_budget(host, spent)
        gpu_share = self._gpu_share(host, local_models, others, pool.gpu_users)
        labels = {model: self._label(model, in_sweep=bool(sweep_pool)) for model in self.roles}
        remote: dict[RemoteModel, RemoteEndpoint] = {}
        local: dict[str, Endpoint] = {}

        async def load(model: ModelFiles) -> Endpoint:
            """Start a local model's endpoint, whose replicas on one node divide its share of the cores."""
            size = self._size(model, gpu_share)
            endpoint = await pool.local(model, labels[model], size)
            nodes = len(host.gpus() or ()) or 1
            replicas_per_node = math.ceil(size.replicas / nodes)
            core_share = (cores or {}).get(model.name, 1.0) / replicas_per_node
            if device := await endpoint.start(core_share):
                say(f"Loaded {model.name} on {device}")
            return endpoint

        try:
            # These come first, since a GPU of which a share is taken can no longer be reserved whole.
            for model, spec in self.remote.items():
                if spec.launch and not pool.holds(model.name):
                    say(f"Starting {model.name}, which can take minutes")
                remote[model] = await pool.remote(spec, labels[model], self._replicas(model))
            starts = (
                endpoint.start(find_key(model), budget, self._cache_for(model)) for model, endpoint in remote.items()
            )
            await asyncio.gather(*starts)
            loaded = await asyncio.gather(*map(load, local_models))
            local = {model.name: endpoint for model, endpoint in zip(local_models, loaded, strict=True)}
            remote_by_name = {model.name: endpoint for model, endpoint in remote.items()}
            yield Endpoints(local, remote_by_name, self._overlap(), gpu_share, self._batchwise)
        finally:
            # A sweep's endpoints outlive the run, and would go on with calls that nothing waits for.
            await Endpoints(local).halt()
            await asyncio.gather(*(endpoint.end_run() for endpoint in remote.values()), return_exceptions=True)
            if not sweep_pool:
                await pool.stop_servers()

    def _check_options(self) -> None:
        """Refuse an option that names no model of this run, or that could not take effect."""
        options = self._options
        remote_names: set[str] = set()
        for model in self.remote:
            remote_names |= {model.name, model.name.partition("@")[0], model.provider}
        if unknown := options.limited_names() - remote_names:
            shown = min(unknown).partition("://")[0]  # A URL could hold a password.
            raise InputError(f"A limit is set for {shown}, which is no remote model of this run. Check its spelling.")
        served_here = {model.name for model in self.roles if model.name.startswith(_SERVED_HERE)}
        their_providers = {name.partition("/")[0] for name in served_here}
        if unknown := options.sized_names() - served_here - their_providers:
            shown = min(unknown).partition("://")[0]
            raise InputError(f"{shown} has replicas or a GPU fraction, and is no hf/ or vllm/ model of this run.")
        if options.vllm_options and not any(spec.launch for spec in self.remote.values()):
            raise InputError("--vllm-options has no effect without a vllm/ model. Leave it out.")
        unpriced = [model.name for model, spec in self.remote.items() if not (spec.price or spec.launch)]
        if options.max_cost is not None and unpriced:
            raise InputError(f"--max-cost needs the price of {unpriced[0]}. Give it with --prices, as 0 if it is free.")

    def _label(self, model: ModelSpec, in_sweep: bool) -> str:
        """Name a model's actor for its roles or, in a sweep, where it has other roles in other runs, for the model."""
        if in_sweep:
            return f"endpoint:{_short_name(model)}"
        return f"endpoint:{'+'.join(self.roles[model] or ['embeddings'])}"

    def _size(self, model: ModelFiles, gpu_share: float) -> EndpointSize:
        """What a local model's endpoint may take. It gets `gpu_share` unless it has a fraction of its own."""
        gpus = limit_for(model.name, self._options.gpu_fraction) or gpu_share
        memory = round(self._options.memory_gb * 1e9) if self._options.memory_gb else None
        return EndpointSize(self._replicas(model), gpus, memory)

    def _cache_for(self, model: RemoteModel) -> Path | None:
        """The folder in which a model's replies are cached, if they are."""
        # vLLM's endpoint may be on another machine than the run's folder, and its replies cost nothing.
        if self._private and self.remote[model].launch:
            return None
        return self._cache

    def _overlap(self) -> int | None:
        """The most calls to a remote model that one batch may hold."""
        if not self.remote:
            return None
        slots = min(spec.limits.concurrency for spec in self.remote.values())
        return max(1, slots // _SLOTS_PER_BATCHED_CALL)

    def _replicas(self, model: ModelSpec) -> int:
        """How many copies a model's endpoint has. A model that someone else serves has one."""
        return int(limit_for(model.name, self._options.replicas) or 1) if model.name.startswith(_SERVED_HERE) else 1

    def _cost_budget(self, host: Host, spent: float) -> CostBudget | None:
        """Build what keeps the run within --max-cost: an actor if several endpoints pay, and else a plain object."""
        if self._options.max_cost is None:
            return None
        shared = sum(self._replicas(model) for model, spec in self.remote.items() if spec.price) > 1
        left = self._options.max_cost - spent
        return host.spawn(CostBudget, "cost_budget", left, place="driver") if shared else CostBudget(left)

    def _gpu_share(self, host: Host, local: Sequence[ModelFiles], others: int, pool_users: int) -> float:
        """The share of a GPU that each actor may reserve, unless it has a share of its own."""
        fixed_shares: dict[ModelSpec, float] = {}
        flexible_replicas = []
        for files in local:
            if fraction := limit_for(files.name, self._options.gpu_fraction):
                fixed_shares[files] = fraction
            else:
                flexible_replicas.append(self._replicas(files))
        fixed_shares |= {model: spec.launch.gpus for model, spec in self.remote.items() if spec.launch}
        reserved = []
        for model, gpus in fixed_shares.items():
            reserved += [(gpus, model.name)] * self._replicas(model)
        users = max(pool_users, sum(flexible_replicas) + others)
        return equal_share(host.gpus(), reserved, users, spread=max(flexible_replicas, default=1))


async def _identify_served(spec: RemoteSpec, key: Key) -> str:
    """Check a remote model, and return a digest of what its server says that it serves."""
    client = Client(spec.model, key, spec.limits)
    try:
        return f"{derive_seed(await client.check()):x}"
    finally:
        await client.provider.close()


def _short_name(model: ModelSpec) -> str:
    """A model's name without its provider, its owner and its URL."""
    return model.name.partition("@")[0].rpartition("/")[2]


def _limits_for(model: RemoteModel, options: EndpointOptions) -> Limits:
    default = _DEFAULT_VLLM_CONCURRENCY if model.provider == "vllm" else _DEFAULT_CONCURRENCY
    return Limits(
        concurrency=int(limit_for(model.name, options.concurrency) or default),
        per_minute=limit_for(model.name, options.requests_per_minute),
        timeout=options.timeout,
        retries=options.retries,
    )
