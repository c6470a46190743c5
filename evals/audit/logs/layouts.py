"""Undoes what logging tools do to a call: typed attributes, flattened keys, JSON in strings, batches and streams."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from evals.audit.logs.entries import JSON, Located, located, python_literal
from protocols.wire.events import is_event, read_event
from protocols.wire.pieces import Json, Path, key_kinds, plain, without

__all__ = ["calls_in", "event_in", "joined_stream", "unpacked"]

_TYPED = ("stringvalue", "intvalue", "doublevalue", "boolvalue", "bytesvalue", "arrayvalue", "kvlistvalue")
_BATCHES = (
    "resourcespans", "scopespans", "spans", "resourcelogs", "scopelogs", "logrecords", "batches", "data", "traces",
    "observations", "records", "runs", "logs", "entries", "items", "results",
)  # fmt: skip
_HOLDS_JSON = {"prompt", "messages", "answer", "tool_call", "wrapper", "schema"}
_ALSO_JSON = ("metadata", "message", "observations", "events", "usage")
_STRUCTURE = re.compile(r"""\s*(?:\{\s*["']|\[\s*[{"']|"[{\[]+\\")""")
_MODEL_ROLE = re.compile(r"""(?i)["'](?:role|type|from)\\*["']\s*:\s*\\*["'](?:assistant|model|ai|gpt)""")
_INDEX = re.compile(r"\.(\d{1,6})(?:\.|\Z)|\[(\d{1,6})\]\.?")
_EVENT = re.compile(r"gen_ai\.(?:(system|user|tool|assistant)\.message|choice)")
_SSE = re.compile(r"(?m)^data: ?(\{.*\})\r?$")
_SSE_LINE = re.compile(r"(?m)^(?:event: ?[a-z_.]+|data: ?\[DONE\])\r?$")
_STREAMED = {"thinking": "reasoning", "answer": "answer", "tool_call": "tool_arguments"}


def unpacked(node: Any) -> Any:
    """The same texts, in the shapes that providers use."""
    if isinstance(node, list):
        if node and all(isinstance(each, dict) and each.keys() == {"key", "value"} for each in node):
            keys = [each["key"] for each in node]
            if all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys):
                return unpacked({each["key"]: each["value"] for each in node})
        return joined_stream(node) if node and all(map(is_event, node)) else [*map(unpacked, node)]
    if not isinstance(node, dict):
        return node
    if len(node) == 1 and plain(key := next(iter(node))) in _TYPED:
        inner = node[key]
        return unpacked(inner["values"] if isinstance(inner, dict) and inner.keys() == {"values"} else inner)
    nested = _nested(node)
    members = dict(_opened(key, child, "role" in node) for key, child in nested.items())
    return _with_role(members) if len(members) == len(nested) else node


def _opened(key: str, child: Any, in_message: bool) -> tuple[str, Any]:
    kinds = key_kinds(key)
    if kinds & {"arguments", "tool_arguments"} and "prompt" not in kinds:
        return key, unpacked(child) if isinstance(child, dict) and len(child) == 1 else child
    child = unpacked(child)
    may_be_json = kinds & _HOLDS_JSON or plain(key) in _ALSO_JSON or (plain(key) == "content" and not in_message)
    if isinstance(child, str) and may_be_json and not in_message and child.lstrip().startswith(("data:", "event:")):
        events = [*map(_parsed, _SSE.findall(child))]
        if events and all(map(is_event, events)) and not _SSE_LINE.sub("", _SSE.sub("", child)).strip():
            stream = joined_stream(events)
            return key, located(stream, itertools.repeat(child.line)) if isinstance(child, Located) else stream
    if not (isinstance(child, str) and may_be_json and _STRUCTURE.match(child)):
        return key, child
    if (parsed := _parsed(child)) is not None:
        return _opened(key, parsed, in_message)
    # A list of messages that was cut short still holds the model's turns.
    return (f"{key} (unparsed)" if _MODEL_ROLE.search(child) else key), child


def _parsed(text: str) -> Any:
    """JSON, or what Python prints for it, as pandas writes into a CSV."""
    try:
        parsed = JSON.decode(text)
    except (ValueError, RecursionError):
        parsed = python_literal(text)
    return located(parsed, itertools.repeat(text.line)) if isinstance(text, Located) else parsed


def _nested(node: Json) -> Json:
    """`gen_ai.prompt.0.role` becomes the role of the first item under `gen_ai.prompt`."""
    if not any(_INDEX.search(key) for key in node):
        return node
    nested: Json = {}
    lists: dict[str, dict[int, Json]] = {}
    for key, child in node.items():
        index = _INDEX.search(key)
        if not (index and key_kinds(name := key[: index.start()])) or name in node:
            nested[key] = child
            continue
        item = lists.setdefault(name, {}).setdefault(int(index[1] or index[2]), {})
        *above, last = _steps(key[index.end() :] or "content")
        for step in above:
            item = item.setdefault(step, {}) if isinstance(item.get(step, {}), dict) else item
        (nested if last in item else item)[key if last in item else last] = child
    return nested | {name: [items[place] for place in sorted(items)] for name, items in lists.items()}


def _steps(key: str) -> list[str]:
    """A further index stays with the key before it, to be undone one level down."""
    cut = found.start() if (found := _INDEX.search(key)) else len(key)
    head, index = key[:cut], key[cut:]
    *above, last = head.split(".")
    return [*above, last + index]


def _with_role(node: Json) -> Json:
    """OpenTelemetry's older events name the role, and leave it out of their body."""
    attributes = node["attributes"] if isinstance(node.get("attributes"), dict) else {}
    names = (node.get("name"), node.get("eventName"), node.get("event_name"), attributes.get("event.name"))
    event = next(filter(None, (_EVENT.fullmatch(name) for name in names if isinstance(name, str))), None)
    for key in ("body", "attributes") if event else ():
        if isinstance(body := node.get(key), dict) and event:
            node[key] = {"role": event[1] or "assistant"} | body
    return node


def calls_in(node: Any) -> Iterator[list[Any]]:
    """Each span or observation of a batch. What stands around them, such as the resource, goes with the first."""
    if not isinstance(node, dict):
        yield [node]
        return
    inner = [key for key in node if _is_batch(key, node[key]) or (key == "trace" and _has_batch(node[key]))]
    around = [{key: child for key, child in node.items() if key not in inner}]
    if not inner or any(key_kinds(key) & {"prompt", "answer"} for key in around[0]):
        yield around
        around = []
    for key in inner:
        for item in node[key] if isinstance(node[key], list) else [node[key]]:
            for call in calls_in(item):
                yield [*around, *call]
                around = []


def _is_batch(key: str, child: Any) -> bool:
    listed = isinstance(child, list) and bool(child) and all(isinstance(each, dict) for each in child)
    return listed and plain(key) in _BATCHES


def _has_batch(node: Any) -> bool:
    return isinstance(node, dict) and any(itertools.starmap(_is_batch, node.items()))


def event_in(entry: Any) -> tuple[Json, Json] | None:
    """The event of a stream that a log's entry is or wraps, and what stands around it."""
    if is_event(entry):
        return entry, {}
    if not isinstance(entry, dict):
        return None
    if isinstance(entry.get("done"), bool) and entry.keys() & {"message", "response"}:  # As Ollama streams.
        delta = entry.get("message") or {"content": entry.get("response"), "thinking": entry.get("thinking")}
        rest = {key: each for key, each in entry.items() if key not in ("message", "response", "thinking")}
        return {"choices": [{"delta": delta, "finish_reason": "stop" if entry["done"] else None}]}, rest
    key = next((key for key, child in entry.items() if is_event(child)), None)
    return None if key is None else (entry[key], {name: each for name, each in entry.items() if name != key})


def joined_stream(events: Iterable[Json]) -> Json:
    """A streamed reply, with each of its texts in one piece. What else its events hold is kept once."""
    texts: dict[Path, tuple[str, list[str]]] = {}
    rest: dict[str, Json] = {}
    for event in events:
        try:
            deltas = [each for each in read_event(event).deltas if each.piece.part in _STREAMED]
        except (AttributeError, TypeError, LookupError):
            deltas = []
        for delta in deltas:
            if delta.piece.form == "content":
                texts.setdefault(delta.channel, (delta.piece.part, []))[1].append(delta.piece.value)
        left = without(event, [*(each.piece.path for each in deltas), ("sequence_number",), ("obfuscation",)])
        rest.setdefault(json.dumps(left), left)
    joined = [{_STREAMED[part]: _joined(bits)} for part, bits in texts.values()]
    return {"choices": joined, "stream": [*rest.values()]}


def _joined(bits: list[str]) -> str:
    text = "".join(bits)
    return located(text, itertools.repeat(bits[0].line)) if isinstance(bits[0], Located) else text
