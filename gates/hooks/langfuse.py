"""A function for Langfuse's `mask`."""

from collections.abc import Callable
from typing import Any

from gates.gate import Gate

__all__ = ["langfuse_mask"]


def langfuse_mask(gate: Gate) -> Callable[..., Any]:
    """Make the function that masks each observation's input, output and metadata. If it raises, none is sent."""

    def mask(*, data: Any, **_: Any) -> Any:
        return gate.mask(data)

    return mask
