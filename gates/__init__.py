"""The layer for middleware that finds and masks what must not pass. It holds no gate yet."""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from gates.catalog import load_gate
    from gates.gate import Gate, Screened

__all__ = ["Gate", "Screened", "load_gate"]

__getattr__ = lazy_exports(__name__, {"Gate": ".gate", "Screened": ".gate", "load_gate": ".catalog"})
