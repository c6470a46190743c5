"""Masks data as an application holds it: dicts, lists of messages, objects, and pandas' columns and frames."""

import dataclasses
import datetime
import decimal
import enum
import json
import math
import numbers
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from pydantic import BaseModel

from gates.embedded_files import WITHHELD, is_file, without_files
from gates.tables import Table, distinct_keys, is_table
from protocols.errors import RunError

__all__ = ["MaskTexts", "mask_data"]

MaskTexts: TypeAlias = Callable[[Sequence[str]], Sequence[str]]
"""Masks several texts that belong together."""

# These say all that they hold when they are printed, so they can stay as they are if that is not masked.
_PRINTABLE = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, enum.Enum)
# A long list is masked in parts of about so many characters, since a text has a limit.
_PART_SIZE = 1_000_000
_MISSING = ("<NA>", "NaT")


def mask_data(data: Any, mask: MaskTexts) -> Any:
    """Return a masked copy in the same shape. The gate reads it as JSON, so that keys tell it what their values are."""
    if isinstance(data, str):
        return mask([without_files(data)])[0]
    try:
        containers = _to_containers(data)
    except RecursionError:
        raise RunError("The data holds itself, or is nested too deeply to be masked.") from None
    if isinstance(containers, Table):
        return containers.rebuild(_mask_items(containers.rows, mask))
    if isinstance(containers, list):
        return _mask_items(containers, mask)
    return _mask_items([containers], mask)[0]


def _mask_items(items: Sequence[Any], mask: MaskTexts) -> list[Any]:
    """Mask items as JSON, and carry the changes back to them."""
    json_items = [_to_json(item) for item in items]
    masked_parts = mask(list(_json_parts(json_items)))
    masked_items = [item for part in masked_parts for item in json.loads(part)]
    return [_apply_changes(*versions) for versions in zip(items, json_items, masked_items, strict=True)]


def _json_parts(items: Sequence[Any]) -> Iterator[str]:
    """Write the items as JSON lists, each of about `_PART_SIZE` characters."""
    part: list[str] = []
    size = 0
    for item in items:
        part.append(json.dumps(item, ensure_ascii=False))
        size += len(part[-1])
        if size >= _PART_SIZE:
            yield f"[{', '.join(part)}]"
            part = []
            size = 0
    yield f"[{', '.join(part)}]"


def _to_containers(node: Any) -> Any:
    """Copy data into nothing but dicts, lists, tuples, tables and single values. Files in it are left out."""
    if isinstance(node, BaseModel):
        return _to_containers(node.model_dump())
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: _to_containers(getattr(node, field.name)) for field in dataclasses.fields(node)}
    if isinstance(node, Mapping):
        return {key: _to_containers(child) for key, child in node.items()}
    if isinstance(node, tuple) and hasattr(node, "_asdict"):
        return _to_containers(node._asdict())
    if isinstance(node, tuple):
        return tuple(map(_to_containers, node))
    if isinstance(node, list | set | frozenset):
        return [_to_containers(child) for child in node]
    if is_table(node):
        return Table(node, _to_containers)
    if isinstance(node, memoryview):
        return _withhold_files(node.tobytes())
    if node is None or isinstance(node, (str, bytes, bytearray, numbers.Real, np.generic, *_PRINTABLE)):
        return _withhold_files(node)
    return _object_to_containers(node)


def _object_to_containers(node: Any) -> Any:
    """Turn an array into a list, and any other object into its text or, if it has none, its attributes."""
    if hasattr(node, "tolist"):
        has_rows = getattr(node, "ndim", 0)
        return _to_containers(list(node) if has_rows else node.tolist())
    if str(node) in _MISSING:
        return node
    has_no_text = str(node) == object.__repr__(node)
    if has_no_text and hasattr(node, "__dict__"):
        return _to_containers(vars(node))
    return without_files(str(node))


def _withhold_files(value: Any) -> Any:
    """Return a single value with a note in place of any file that it is or holds."""
    if isinstance(value, str):
        text = without_files(value)
        return value if text == value else text  # A string's own class, such as an enum, is kept.
    if not isinstance(value, bytes | bytearray):
        return value
    if is_file(value):
        return WITHHELD.encode()
    return type(value)(without_files(value.decode(errors="surrogateescape")).encode(errors="surrogateescape"))


def _to_json(node: Any) -> Any:
    """Turn containers into what JSON can hold."""
    if isinstance(node, dict):
        return dict(zip(distinct_keys(list(node)), map(_to_json, node.values()), strict=True))
    if isinstance(node, Table):
        return _to_json(node.rows)
    if isinstance(node, list | tuple):
        return [_to_json(child) for child in node]
    if isinstance(node, enum.Enum):
        return str(node.value)
    if isinstance(node, bytes | bytearray):
        return _to_json(node.decode(errors="surrogateescape"))
    if node is None or isinstance(node, str | bool):
        return node
    if isinstance(node, numbers.Real) and not isinstance(node, np.timedelta64):
        return _json_number(node)
    return None if str(node) in _MISSING else str(node)


def _json_number(number: numbers.Real) -> int | float | None:
    """A number as an int if it is whole, as a float if it is not, and None if it is not finite."""
    if isinstance(number, numbers.Integral):
        return int(number)
    real = float(number)
    # pandas turns a column of whole numbers into floats as soon as one is missing.
    if real.is_integer():
        return int(real)
    return real if math.isfinite(real) else None


def _apply_changes(original: Any, before: Any, after: Any) -> Any:
    """Copy the original, with each key and value replaced that differs in its JSON `before` and `after` masking."""
    if isinstance(original, Table):
        return original.rebuild(_apply_changes(original.rows, before, after))
    if isinstance(original, dict):
        members = {}
        for key, key_before, key_after in zip(original, before, after, strict=True):
            new_key = key if key_before == key_after else key_after
            members[new_key] = _apply_changes(original[key], before[key_before], after[key_after])
        return members
    if isinstance(original, list | tuple):
        return type(original)(_apply_changes(*versions) for versions in zip(original, before, after, strict=True))
    if before == after:
        return original
    return after.encode(errors="surrogateescape") if isinstance(original, bytes | bytearray) else after
