"""Looks up what providers and logging tools call things, as names.toml lists them."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

__all__ = ["IN_LOGS", "ROLES", "TYPES", "key_kinds", "plain_name"]

_MOST_DOTS = 8


@lru_cache(4096)
def plain_name(name: str) -> str:
    """Normalise a key or a type by dropping its case and punctuation, so that `toolCalls` matches `tool_calls`."""
    return re.sub(r"[\W_]", "", name[:200].lower())


_NAMES = tomllib.loads((files(__package__) / "names.toml").read_text(encoding="utf-8"))


def _kinds_by_name(table: str) -> dict[str, str]:
    """Read a table of names.toml as a map from each plain name to the list that it is in."""
    return {plain_name(name): kind for kind, names in _NAMES[table].items() for name in names.split()}


def _names_by_kind(table: str) -> dict[str, frozenset[str]]:
    """Read a table of names.toml as a map from each list to its plain names."""
    return {kind: frozenset(map(plain_name, names.split())) for kind, names in _NAMES[table].items()}


ROLES = _kinds_by_name("roles")
TYPES = _kinds_by_name("types")
IN_LOGS = _names_by_kind("logs")
_KEYS = _names_by_kind("keys")


@lru_cache(4096)
def key_kinds(key: str) -> frozenset[str]:
    """Return the names of the lists under `[keys]` that hold this key, such as `prompt` or `answer`.

    A dotted key that is in no list counts as its last part, if the other parts are all known: `request.messages`
    counts as `messages`.
    """
    kinds = frozenset(kind for kind, names in _KEYS.items() if plain_name(key) in names)
    if kinds:
        return kinds
    *parents, last = key.split(".", _MOST_DOTS)
    if parents and "." not in last and all(map(key_kinds, parents)):
        return key_kinds(last)
    return kinds
