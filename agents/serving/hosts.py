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
# How long an actor may wait for its GPUs.
_SECONDS_TO_PLACE = 120


class Host(Protocol):
    """Builds objects whose methods are all async, so that callers need not know where they run."""

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0, place: Place = "anywhere") -> T:
        """Build `kind(*args)` under this name, and reserve this much of a GPU for it."""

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
        """Whatever runs driver_node takes the GPUs that it finds."""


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
        """Start an actor of `kind`, and return a proxy that is called as the object itself would be."""
        import ray

        cluster_has_gpus = any(self.gpus())
        gpus = gpu_share if cluster_has_gpus else 0
        hide_gpus = cluster_has_gpus and not gpus
        driver_node = ray.get_runtime_context().get_node_id()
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
            "scheduling_strategy": self._strategy(place, gpus, driver_node),
        }
        actor = cast(Any, ray.remote(kind)).options(**options).remote(*args)
        self._actors[name] = actor
        preparation = actor.__ray_call__.remote(partial(_prepare_actor, driver_node, plugin_sources(), hide_gpus))
        return cast(T, _ActorProxy(actor, name, preparation, gpus))

    def end(self, name: str) -> None:
        import ray

        ray.kill(self._actors.pop(name))

    def post(self, name: str, title: str) -> None:
        """Have the dashboard list a task with this title, under an actor of this name."""
        if name not in self._actors:
            self.spawn(_TaskBoard, name, place="driver")
        self._actors[name].post.options(name=title).remote()

    def export(self, name: str, value: float) -> None:
        from ray.util.metrics import Gauge

        if name not in self._gauges:
            self._gauges[name] = Gauge(f"sottovoce_{name}", name.replace("_", " "), tag_keys=("run",))
        self._gauges[name].set(value, {"run": self._run})

    def gpus(self) -> list[int]:
        import ray

        return [int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]]

    def _strategy(self, place: Place, gpus: float, driver_node: str) -> object:
        """Ray's scheduling strategy for an actor in this place."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if place == "driver":
            return NodeAffinitySchedulingStrategy(driver_node, soft=False)
        if place == "anywhere":
            return "DEFAULT"
        if gpus:
            return "SPREAD"
        # The nodes that take work are dealt out here. The choice is soft, since a node may be dead before Ray knows.
        nodes = sorted(node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        chosen = nodes[next(self._spread) % len(nodes)] if nodes else driver_node
        return NodeAffinitySchedulingStrategy(chosen, soft=True)


class _TaskBoard:
    """An actor whose tasks serve only to show a title in the dashboard."""

    async def post(self) -> None:
        """Does nothing. It is the task's title that the dashboard shows."""


def _prepare_actor(driver_node: str, sources: list[str], hide_gpus: bool, _actor: object) -> None:
    """Set up a new actor's process, so that it finds the driver's files and the user's modules at `sources`."""
    if hide_gpus:  # Ray leaves all GPUs in view of an actor that reserves none, even those that vLLM fills.
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    connect(driver_node, sources)


class _ActorProxy:
    """Lets an actor be called as the object inside it would be."""

    def __init__(self, actor: Any, name: str, preparation: Any = None, gpus: float = 0) -> None:
        """`preparation` is the actor's first task, which ends once the actor has been placed and set up."""
        self._actor = actor
        self._name = name
        self._preparation = preparation
        self._gpus = gpus
        self._deadline = time.monotonic() + _SECONDS_TO_PLACE

    def __reduce__(self) -> tuple[object, ...]:
        return _ActorProxy, (self._actor, self._name)

    def __getattr__(self, method: str) -> Callable[..., Awaitable[object]]:
        from ray.exceptions import RayError, RayTaskError

        if method.startswith("_"):  # Libraries probe for such names.
            raise AttributeError(method)

        async def call(*args: object) -> object:
            """Call the actor's method, and turn Ray's errors into ours."""
            try:
                if self._preparation:
                    await self._wait_until_placed()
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

    async def _wait_until_placed(self) -> None:
        """Wait for the actor to start. One that needs GPUs has a deadline, since Ray would wait without end."""
        import ray

        seconds = max(1, self._deadline - time.monotonic()) if self._gpus else None
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._preparation.future()), seconds)
        except TimeoutError:
            free = ray.available_resources().get("GPU", 0)
            total = ray.cluster_resources().get("GPU", 0)
            raise RunError(
                f"{self._name} needs {self._gpus:g} GPU on one node, and found none in {_SECONDS_TO_PLACE} seconds: "
                f"{free:g} of the cluster's {total:g} are free. End what holds them, or lower --gpu-fraction."
            ) from None
        self._preparation = None
