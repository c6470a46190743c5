"""Gives the attributes of a span back their structure, after a tracing tool has flattened or nested their keys."""

import re
from collections.abc import Iterator
from typing import Any

from protocols.wire.pieces import Json, key_kinds

__all__ = ["add_event_role", "nest_indexed_keys", "undo_phoenix_layout"]

_INDEX = re.compile(
    r"""(?x)
      \. (\d{1,6}) (?: \. | \Z )  # as in prompt.0.role
    | \[ (\d{1,6}) \] \.?         # as in prompt[0].role
    """
)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(?P<role>system|user|tool|assistant)\.message|choice)")
# Phoenix nests the attributes that start with these, and keeps the keys of a message flat.
_NAMESPACES = ("llm", "gen_ai", "openinference", "traceloop", "langfuse", "ai")
_FLAT_IN_MESSAGES = ("message.", "message_content.", "tool_call.")


def undo_phoenix_layout(node: Json) -> Json:
    """Undo what Phoenix does to a span: it nests the attributes, or makes each a column of a data frame."""
    if node and all(key.startswith(_FLAT_IN_MESSAGES) for key in node):
        return _group_by_prefix(node)
    if "attributes" not in node and any(key.startswith("attributes.") for key in node):
        return _group_by_prefix(node, "attributes")
    if isinstance(node.get("attributes"), dict):
        pairs: list[tuple[str, Any]] = []
        for key, child in node["attributes"].items():
            pairs += _flatten(key, child)
        attributes = dict(pairs)
        # If two attributes came to the same name, one would be lost.
        if len(attributes) == len(pairs):
            return node | {"attributes": attributes}
    return node


def _group_by_prefix(node: Json, only: str | None = None) -> Json:
    """Turn the key `a.b` into `b` within `a`, for every prefix or for `only` one."""
    groups: dict[str, Json] = {}
    rest = {}
    for key, child in node.items():
        prefix, _, name = key.partition(".")
        if name and only in (None, prefix):
            groups.setdefault(prefix, {})[name] = child
        else:
            rest[key] = child
    return rest | groups


def _flatten(key: str, child: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a nested attribute holds, under the dotted names that it had before Phoenix nested it."""
    if not isinstance(child, dict) or not child:
        yield key, child
        return
    is_namespace = key.partition(".")[0] in _NAMESPACES and not key_kinds(key)
    if is_namespace or (key in ("input", "output") and "value" in child):
        for name, inner in child.items():
            yield from _flatten(f"{key}.{name}", inner)
    else:
        yield key, child


def nest_indexed_keys(node: Json) -> Json:
    """Make lists of keys that hold an index: `gen_ai.prompt.0.role` is the role of `gen_ai.prompt`'s first item."""
    if not any(_INDEX.search(key) for key in node):
        return node
    nested: Json = {}
    lists: dict[str, dict[int, Json]] = {}
    for key, child in node.items():
        index = _INDEX.search(key)
        list_name = key[: index.start()] if index else ""
        if not index or not key_kinds(list_name) or list_name in node:
            nested[key] = child
            continue
        items = lists.setdefault(list_name, {})
        holder = items.setdefault(int(index[1] or index[2]), {})
        *parent_keys, last_key = _split_key(key[index.end() :] or "content")
        for parent_key in parent_keys:
            if isinstance(holder.get(parent_key, {}), dict):
                holder = holder.setdefault(parent_key, {})
        if last_key in holder:
            nested[key] = child  # Its place is taken, so it keeps its flat key.
        else:
            holder[last_key] = child
    for list_name, items in lists.items():
        nested[list_name] = [items[number] for number in sorted(items)]
    return nested


def _split_key(key: str) -> list[str]:
    """Split a key at its dots, up to its first index. That stays with the key before it, to be nested a level down."""
    index = _INDEX.search(key)
    cut = index.start() if index else len(key)
    *parent_keys, last_key = key[:cut].split(".")
    return [*parent_keys, last_key + key[cut:]]


def add_event_role(node: Json) -> Json:
    """Put the role into the body of one of OpenTelemetry's older events, which have it only in their name."""
    attributes = node["attributes"] if isinstance(node.get("attributes"), dict) else {}
    for name in (node.get("name"), node.get("eventName"), node.get("event_name"), attributes.get("event.name")):
        event = _MESSAGE_EVENT.fullmatch(name) if isinstance(name, str) else None
        if event:
            for key in ("body", "attributes"):
                if isinstance(node.get(key), dict):
                    node[key] = {"role": event["role"] or "assistant"} | node[key]
            break
    return node
