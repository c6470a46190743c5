"""Where endpoints and learners live: in named Ray actors, or in the calling process."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar, cast

from protocols.errors import InputError, RunError

__all__ = ["Host", "InProcess", "RayHost"]

T = TypeVar("T")

# At Ray's default of 1,000, calls that wait for a provider could keep out the one that reads the accounts.
_CALLS_AT_ONCE = 100_000


class Host(Protocol):
    """Builds objects whose methods are all async, so that callers need not know where they run."""

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0) -> T: ...

    def export(self, name: str, value: float) -> None:
        """Publish the latest value of a figure."""

    def gpus(self) -> list[int] | None:
        """How many GPUs each node has to reserve, or None where nothing is reserved."""


class InProcess:
    """Builds plain objects, for work too small to repay starting Ray."""

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0) -> T:
        return kind(*args)

    def export(self, name: str, value: float) -> None:
        """There is nowhere to publish to."""

    def gpus(self) -> None:
        """Whatever runs here takes the GPUs that it finds."""


class RayHost:
    """Builds async actors on the connected cluster, and ends them when its `with` block ends."""

    def __init__(self, run: str) -> None:
        self._run = run
        # A namespace for each run lets two runs on one cluster give their actors the same names.
        self._namespace = f"{run}-{uuid.uuid4().hex[:8]}"
        self._actors: list[Any] = []
        self._gauges: dict[str, Any] = {}

    def __enter__(self) -> "RayHost":
        return self

    def __exit__(self, *_: object) -> None:
        import ray

        for actor in self._actors:
            ray.kill(actor)

    def spawn(self, kind: type[T], name: str, *args: object, gpu_share: float = 0.0) -> T:
        import ray

        gpus = gpu_share if ray.cluster_resources().get("GPU") else 0
        # Roles take turns, so reserving cores would only stop a small machine from placing them all.
        options = {"name": name, "namespace": self._namespace, "num_cpus": 0, "num_gpus": gpus}
        options["max_concurrency"] = _CALLS_AT_ONCE
        self._actors.append(cast(Any, ray.remote(kind)).options(**options).remote(*args))
        return cast(T, _Proxy(self._actors[-1], name))

    def export(self, name: str, value: float) -> None:
        from ray.util.metrics import Gauge

        if name not in self._gauges:
            self._gauges[name] = Gauge(f"sottovoce_{name}", name.replace("_", " "), tag_keys=("run",))
        self._gauges[name].set(value, {"run": self._run})

    def gpus(self) -> list[int]:
        import ray

        return [int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]]


class _Proxy:
    """Lets an actor be called as the object inside it would be."""

    def __init__(self, actor: Any, name: str) -> None:
        self._actor = actor
        self._name = name

    def __getattr__(self, method: str) -> Callable[..., Awaitable[object]]:
        from ray.exceptions import RayError, RayTaskError

        if method.startswith("_"):  # Pickle looks for such names when a proxy is handed to another actor.
            raise AttributeError(method)

        async def call(*args: object) -> object:
            try:
                return await getattr(self._actor, method).remote(*args)
            except RayTaskError as error:
                if isinstance(error.cause, InputError | RunError):
                    raise error.cause from None
                raise RunError(f"{self._name} failed: {type(error.cause).__name__}: {error.cause}") from error
            except RayError as error:
                raise RunError(
                    f"{self._name} died ({type(error).__name__}), perhaps for lack of memory. "
                    "Run the same command to resume."
                ) from error

        return call
