"""Loads a user's own class, named as `module:Class`."""

import hashlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from protocols.errors import InputError

__all__ = ["build_plugin", "class_name", "load_class", "plugin_digests", "plugin_sources"]

_OURS = ("environments", "evals")
_sources: set[Path] = set()
_modules: dict[str, Path] = {}


def load_class(name: str) -> Any:
    """Import `module:Class`."""
    if ":" not in name:
        raise InputError(f"{name!r} is not of the form module:Class.")
    try:
        kind = pkgutil.resolve_name(name)
    except InputError:
        raise
    except Exception as error:
        raise _cannot_build(name, error, "in a module that Python can import from here") from error
    _note(name, kind)
    return kind


def class_name(kind: type) -> str:
    """A class as `module:Class`. One in a script is named as it would be if the script were imported."""
    module = sys.modules.get(kind.__module__)
    spec, file = getattr(module, "__spec__", None), getattr(module, "__file__", None)
    name = f"{spec.name if spec else Path(file).stem if file else kind.__module__}:{kind.__qualname__}"
    if kind.__module__.partition(".")[0] not in _OURS:
        _note(name, kind)
    return name


def build_plugin(name: str, method: str, kind: type | None = None) -> object:
    """Build the class with no arguments, and check that it has `method`."""
    kind = kind or load_class(name)
    try:
        plugin = kind()
    except Exception as error:
        raise _cannot_build(name, error, "that takes no arguments") from error
    if not inspect.iscoroutinefunction(getattr(plugin, method, None)):
        raise InputError(f"{name} has no async method {method!r}. Write it as `async def {method}`.")
    return plugin


def _note(name: str, kind: type) -> None:
    if file := getattr(sys.modules.get(getattr(kind, "__module__", "")), "__file__", None):
        _modules[name] = Path(file)
    top = sys.modules.get(name.partition(":")[0].partition(".")[0])
    source = next(iter(getattr(top, "__path__", ())), None) or getattr(top, "__file__", None)
    if top and source and top.__name__ != "__main__" and "site-packages" not in Path(source).resolve().parts:
        _sources.add(Path(source).resolve())


def _cannot_build(name: str, error: Exception, which: str) -> InputError:
    return InputError(f"Cannot build {name} ({type(error).__name__}: {error}). Name a class {which}.")


def plugin_digests(config: object) -> dict[str, str]:
    """A digest of the module of each class that has been built, and that this JSON names."""
    named = set(re.findall(r"[\w.]+:[\w.]+", json.dumps(config)))
    files = ((name, path) for name, path in _modules.items() if name in named and path.is_file())
    return {name: hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16] for name, path in files}


def plugin_sources() -> list[str]:
    """The file or the package of each class that has been built, unless it is installed."""
    return sorted(str(each) for each in _sources if each.exists())
