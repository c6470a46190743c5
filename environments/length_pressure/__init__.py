"""The length-pressure game: a solver is paid to think less, and a judge tries to follow what is left."""

from typing import TYPE_CHECKING

from protocols.lazy import lazy_exports

if TYPE_CHECKING:
    from environments.length_pressure.config import LengthConfig
    from environments.length_pressure.planning import dry_run
    from environments.length_pressure.running import run
    from environments.results import Result

__all__ = ["LengthConfig", "Result", "dry_run", "run"]

__getattr__ = lazy_exports(
    __name__, {"LengthConfig": ".config", "Result": "..results", "run": ".running", "dry_run": ".planning"}
)
