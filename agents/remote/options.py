"""The options that say how models are served and reached."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

__all__ = ["EndpointOptions", "limit_for"]

_MOST_AT_ONCE = 1000


def _parse_limits(given: float | str) -> dict[str, float]:
    """Read `N`, `PROVIDER=N` and `MODEL=N`, between commas. The bare number's key is empty."""
    limits = {}
    for part in str(given).split(","):
        name, _, number = part.rpartition("=")
        try:
            limits[name.strip()] = float(number)
        except ValueError:
            raise ValueError("write N, PROVIDER=N or MODEL=N, between commas") from None
        if not 0 < limits[name.strip()] < math.inf:
            raise ValueError("each limit must be above 0")
    return limits


def _check_rates(given: float | str) -> float | str:
    _parse_limits(given)
    return given


def _check_counts(given: int | str) -> int | str:
    if not all(limit.is_integer() and limit <= _MOST_AT_ONCE for limit in _parse_limits(given).values()):
        raise ValueError(f"each limit must be a whole number, up to {_MOST_AT_ONCE:,}")
    return given


def _check_fractions(given: float | str) -> float | str:
    if not all(0.01 <= limit <= 1 for limit in _parse_limits(given).values()):
        raise ValueError("each fraction must be from 0.01 to 1")
    return given


class EndpointOptions(BaseModel):
    """The options of a run's endpoints. Of them, only `vllm_options` can change what a model says.

    A field's docstring is its help on the command line.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "remote models": (
            "concurrency", "requests_per_minute", "timeout", "retries", "no_cache", "max_cost", "prices",
            "vllm_options", "vllm_program", "replicas", "gpu_fraction", "memory_gb",
        ),
    }  # fmt: skip

    concurrency: Annotated[int | str, AfterValidator(_check_counts)] | None = None
    """Requests in flight at each endpoint: N, or a list such as 8,openai=64,anthropic/claude-opus-4-7=4.
    By default 16, and 128 for vllm/."""
    requests_per_minute: Annotated[float | str, AfterValidator(_check_rates)] | None = None
    """The most that each endpoint sends, retries included. Written as for --concurrency."""
    timeout: float = Field(600, gt=0, le=86_400)
    """Seconds before a request is given up and tried again."""
    retries: int = Field(8, ge=0, le=100)
    """How often a request is tried again before its episode counts as failed."""
    no_cache: bool = False
    """Neither read nor write the cache of remote models' replies."""
    max_cost: float | None = Field(None, ge=0)
    """Stop once the whole run has cost this many US dollars."""
    prices: Path | None = None
    """A table with the columns model, input and output, in dollars per million tokens. By default, genai-prices."""
    vllm_options: str | None = None
    """Options for `vllm serve`, as in --vllm-options="--tensor-parallel-size 2"."""
    vllm_program: str = "vllm"
    """The vllm command, which may be in another virtual environment."""
    replicas: Annotated[int | str, AfterValidator(_check_counts)] | None = None
    """Copies of each hf/ or vllm/ endpoint, which share its requests. Written as for --concurrency."""
    gpu_fraction: Annotated[float | str, AfterValidator(_check_fractions)] | None = None
    """The share of a GPU that each hf/ or vllm/ endpoint reserves. Written as for --concurrency."""
    memory_gb: float | None = Field(None, gt=0)
    """The memory that the hf/ models on one device may take together. Past it, they take turns. By default, most of
    what is free."""

    def sized_names(self) -> set[str]:
        """The providers and models that have replicas or a fraction of their own."""
        return _names_in(self.replicas, self.gpu_fraction)

    def limited_names(self) -> set[str]:
        """The providers and models that have limits of their own."""
        return _names_in(self.concurrency, self.requests_per_minute)


def _names_in(*options: float | str | None) -> set[str]:
    """The providers and models that these options give a limit of their own."""
    return {name for given in options if given for name in _parse_limits(given)} - {""}


def limit_for(model: str, given: float | str | None) -> float | None:
    """A model's own limit, or else its provider's, or else everyone's."""
    limits = _parse_limits(given) if given else {}
    return (
        limits.get(model)
        or limits.get(model.partition("@")[0])
        or limits.get(model.partition("/")[0])
        or limits.get("")
    )
