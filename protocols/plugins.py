"""Loads a user's own class, named as `module:Class`."""

import inspect
import pkgutil

from protocols.errors import InputError

__all__ = ["build_plugin"]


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
    return plugin
