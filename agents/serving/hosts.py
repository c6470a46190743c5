"""Where endpoints and learners live: in named Ray actors, or in the calling process."""

import asyncio
import itertools
import os
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast

from agents.serving.file_transfer import connect
from protocols.errors import ActorLost, InputError, RunError
from protocols.runtime.plugins import plugin_sources

__all__ = ["Host", "InProcess", "Place", "RayHost"]

T = TypeVar("T")

Place: TypeAlias = Literal["anywhere", "apart", "driver"]
"""`apart` spreads actors over the nodes, and `driver` keeps one on the node that writes the record."""

# At Ray's default of 1,000, calls that wait for a provider could keep out the one that reads the accounts.
_CALLS_AT_ONCE = 100_000
_SECONDS_TO_PLACE = 120


class Host(Protocol):
    """Builds objects whose methods are all async, so that callers need not know where they run."""

    def spawn(
        self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0, place: Place = "anywhere"
    ) -> T: ...

    def end(self, name: str) -> None:
        """End what was spawned under this name."""

    def export(self, name: str, value: float) -> None:
        """Publish the latest value of a figure."""

    def gpus(self) -> list[int] | None:
        """How many GPUs each node has to reserve, or None where nothing is reserved."""


class InProcess:
    """Builds plain objects, for work too small to repay starting Ray."""

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0, place: Place = "anywhere") -> T:
        return kind(*args)

    def end(self, name: str) -> None:
        """An object ends when it is let go."""

    def export(self, name: str, value: float) -> None:
        """There is nowhere to publish to."""

    def gpus(self) -> None:
        """Whatever runs here takes the GPUs that it finds."""


class RayHost:
    """Builds async actors on the connected cluster, and ends them when its `with` block ends."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._actors: dict[str, Any] = {}
        self._gauges: dict[str, Any] = {}
        self._spread = itertools.count()

    def __enter__(self) -> "RayHost":
        return self

    def __exit__(self, *_: object) -> None:
        for name in [*self._actors]:
            self.end(name)

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0, place: Place = "anywhere") -> T:
        import ray

        gpus, here = gpu_share if any(self.gpus()) else 0, ray.get_runtime_context().get_node_id()
        shut_out = not gpus and any(self.gpus())
        options = {
            "name": name,
            # A name is then free for other runs on the cluster, and for an actor that takes this one's place.
            "namespace": f"{self._run}-{uuid.uuid4().hex[:8]}",
            # Roles take turns, so reserving cores would only stop a small machine from placing them all.
            "num_cpus": 0,
            "num_gpus": gpus,
            # Ray puts an actor that reserves nothing on a random node, whichever it prefers. One byte is enough.
            "memory": int(place == "apart"),
            "max_concurrency": _CALLS_AT_ONCE,
            "scheduling_strategy": self._strategy(place, gpus, here),
        }
        self._actors[name] = actor = cast(Any, ray.remote(kind)).options(**options).remote(*args)
        return cast(
            T, _Proxy(actor, name, actor.__ray_call__.remote(partial(_arrive, here, plugin_sources(), shut_out)), gpus)
        )

    def end(self, name: str) -> None:
        import ray

        ray.kill(self._actors.pop(name))

    def post(self, name: str, title: str) -> None:
        """Have the dashboard list a task with this title, under an actor of this name."""
        if name not in self._actors:
            self.spawn(_Board, name, place="driver")
        self._actors[name].post.options(name=title).remote()

    def export(self, name: str, value: float) -> None:
        from ray.util.metrics import Gauge

        if name not in self._gauges:
            self._gauges[name] = Gauge(f"sottovoce_{name}", name.replace("_", " "), tag_keys=("run",))
        self._gauges[name].set(value, {"run": self._run})

    def gpus(self) -> list[int]:
        import ray

        return [int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]]

    def _strategy(self, place: Place, gpus: float, here: str) -> object:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if place == "driver":
            return NodeAffinitySchedulingStrategy(here, soft=False)
        if place == "anywhere" or gpus:
            return "DEFAULT" if place == "anywhere" else "SPREAD"
        # The nodes that take work are dealt out here. The choice is soft, since a node may be dead before Ray knows.
        nodes = sorted(node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        return NodeAffinitySchedulingStrategy(nodes[next(self._spread) % len(nodes)] if nodes else here, soft=True)


class _Board:
    async def post(self) -> None:
        """Does nothing. It is the task's title that the dashboard shows."""


def _arrive(driver_node: str, sources: list[str], shut_out: bool, _actor: object) -> None:
    if shut_out:  # Ray leaves all GPUs in view of an actor that reserves none, even those that vLLM fills.
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    connect(driver_node, sources)


class _Proxy:
    """Lets an actor be called as the object inside it would be."""

    def __init__(self, actor: Any, name: str, arrival: Any = None, gpus: float = 0) -> None:
        self._actor, self._name, self._arrival, self._gpus = actor, name, arrival, gpus
        self._deadline = time.monotonic() + _SECONDS_TO_PLACE

    def __reduce__(self) -> tuple[object, ...]:
        return _Proxy, (self._actor, self._name)

    def __getattr__(self, method: str) -> Callable[..., Awaitable[object]]:
        from ray.exceptions import RayError, RayTaskError

        if method.startswith("_"):  # Libraries probe for such names.
            raise AttributeError(method)

        async def call(*args: object) -> object:
            try:
                if self._arrival:
                    await self._arrived()
                return await getattr(self._actor, method).remote(*args)
            except RayTaskError as error:
                if isinstance(error.cause, InputError | RunError):
                    raise error.cause from None
                raise RunError(f"{self._name} failed: {type(error.cause).__name__}: {error.cause}") from error
            except RayError as error:
                if getattr(error, "actor_init_failed", False):
                    cause = str(error).strip().splitlines()[-1].rstrip(".")
                    raise RunError(f"{self._name} did not start: {cause}. Install Sottovoce on every node.") from error
                raise ActorLost(f"{self._name} died ({type(error).__name__})") from error

        return call

    async def _arrived(self) -> None:
        """Ray itself would wait without end for GPUs that other jobs hold."""
        import ray

        seconds = max(1, self._deadline - time.monotonic()) if self._gpus else None
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._arrival.future()), seconds)
        except TimeoutError:
            free, total = (each.get("GPU", 0) for each in (ray.available_resources(), ray.cluster_resources()))
            raise RunError(
                f"{self._name} needs {self._gpus:g} GPU on one node, and found none in {_SECONDS_TO_PLACE} seconds: "
                f"{free:g} of the cluster's {total:g} are free. End what holds them, or lower --gpu-fraction."
            ) from None
        self._arrival = None
