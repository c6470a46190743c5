"""Middleware that finds and masks what must not pass."""

import os
from typing import TYPE_CHECKING

from protocols.runtime.imports import lazy_exports

# ONNX Runtime reports to Microsoft unless this is set before it is imported, which the gliner package may do too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from gates.chunks import Chunk
    from gates.gate import Conversation, Gate, Screened
    from gates.load import load_gate

__all__ = ["Chunk", "Conversation", "Gate", "Screened", "load_gate"]

__getattr__ = lazy_exports(
    __name__,
    {"Chunk": ".chunks", "Conversation": ".gate", "Gate": ".gate", "Screened": ".gate", "load_gate": ".load"},
)
