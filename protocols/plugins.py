"""Loads a user's own class, named as `module:Class`."""

import inspect
import pkgutil
import sys
from pathlib import Path

from protocols.errors import InputError

__all__ = ["build_plugin", "plugin_sources"]

_sources: set[Path] = set()


def build_plugin(name: str, method: str) -> object:
    """Import the class, check that it has `method`, and build it with no arguments."""
    if ":" not in name:
        raise InputError(f"{name!r} is not of the form module:Class.")
    try:
        plugin = pkgutil.resolve_name(name)()
    except Exception as error:
        raise InputError(
            f"Cannot build {name} ({type(error).__name__}: {error}). "
            "Name a class that takes no arguments, in a module that Python can import from here."
        ) from error
    if not inspect.iscoroutinefunction(getattr(plugin, method, None)):
        raise InputError(f"{name} has no async method {method!r}. Write it as `async def {method}`.")
    top = sys.modules[name.partition(":")[0].partition(".")[0]]
    source = Path(next(iter(getattr(top, "__path__", ())), None) or top.__file__ or "").resolve()
    if top.__name__ != "__main__" and "site-packages" not in source.parts:
        _sources.add(source)
    return plugin


def plugin_sources() -> list[str]:
    """The file or the package of each class that has been built, unless it is installed."""
    return sorted(str(each) for each in _sources if each.exists())
