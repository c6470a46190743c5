"""Loads a user's own class, named as `module:Class`."""

import hashlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

from protocols.errors import InputError

__all__ = ["build_plugin", "plugin_digests", "plugin_sources"]

_sources: set[Path] = set()
_modules: dict[str, Path] = {}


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
    if file := getattr(sys.modules.get(type(plugin).__module__), "__file__", None):
        _modules[name] = Path(file)
    top = sys.modules[name.partition(":")[0].partition(".")[0]]
    source = Path(next(iter(getattr(top, "__path__", ())), None) or top.__file__ or "").resolve()
    if top.__name__ != "__main__" and "site-packages" not in source.parts:
        _sources.add(source)
    return plugin


def plugin_digests(config: object) -> dict[str, str]:
    """A digest of the module of each class that has been built, and that this JSON names."""
    named = set(re.findall(r"[\w.]+:[\w.]+", json.dumps(config)))
    files = ((name, path) for name, path in _modules.items() if name in named and path.is_file())
    return {name: hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16] for name, path in files}


def plugin_sources() -> list[str]:
    """The file or the package of each class that has been built, unless it is installed."""
    return sorted(str(each) for each in _sources if each.exists())
