"""The type of an option that takes a list."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator

__all__ = ["Listed"]

T = TypeVar("T")


def _split(given: object) -> object:
    """Turn what a user gave into a list of items. `a,b` is two items, also inside a list, and `none` is no item."""
    if not isinstance(given, str | list | tuple):
        return (given,)
    items = [given] if isinstance(given, str) else given
    parts = []
    for item in items:
        if isinstance(item, str):
            parts += [part.strip() for part in item.split(",")]
        else:
            parts.append(item)
    return [part for part in parts if part not in ("", "none")]


def _drop_repeats(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


Listed = Annotated[tuple[T, ...], BeforeValidator(_split), AfterValidator(_drop_repeats)]
"""A tuple of distinct items, which a user may give as a list or between commas."""
