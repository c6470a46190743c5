"""Splits an entry that is a batch of calls, such as an export of spans, into those calls."""

import itertools
from collections.abc import Iterator
from typing import Any

from protocols.wire.pieces import key_kinds, plain_name

__all__ = ["split_calls"]

_BATCH_KEYS = (
    "resourcespans", "scopespans", "spans", "resourcelogs", "scopelogs", "logrecords", "batches", "data", "traces",
    "observations", "records", "runs", "logs", "entries", "items", "results",
)  # fmt: skip


def split_calls(node: Any) -> Iterator[list[Any]]:
    """Yield a list of nodes for each call, whose last is the call itself.

    What stands around a batch, such as the resource, comes before the first call in its list, so it is audited once.
    """
    if not isinstance(node, dict):
        yield [node]
        return
    batch_keys = [key for key in node if _is_batch(key, node[key]) or (key == "trace" and _has_batch(node[key]))]
    envelope = {key: child for key, child in node.items() if key not in batch_keys}
    pending = [envelope]
    if not batch_keys or any(key_kinds(key) & {"prompt", "answer"} for key in envelope):
        yield pending  # It is a call itself.
        pending = []
    for key in batch_keys:
        items = node[key] if isinstance(node[key], list) else [node[key]]
        for item in items:
            for call in split_calls(item):
                yield [*pending, *call]
                pending = []


def _is_batch(key: str, child: Any) -> bool:
    is_list_of_objects = isinstance(child, list) and bool(child) and all(isinstance(item, dict) for item in child)
    return is_list_of_objects and plain_name(key) in _BATCH_KEYS


def _has_batch(node: Any) -> bool:
    return isinstance(node, dict) and any(itertools.starmap(_is_batch, node.items()))
