"""Undoes what logging tools do to a call: typed attributes, flattened keys, and JSON or streams inside strings."""

import itertools
import re
from typing import Any

from evals.audit.logs.attributes import add_event_role, nest_indexed_keys, undo_phoenix_layout
from evals.audit.logs.chunks import find_chunk
from evals.audit.logs.entries import Entry
from evals.audit.logs.joining import StreamJoiner
from evals.audit.logs.json_data import Located, parse_data, with_lines
from protocols.wire.pieces import Json, key_kinds, plain_name
from protocols.wire.speakers import MODEL_ROLE

__all__ = ["Unpacker"]

# OpenTelemetry wraps each value in an object with one of these keys.
_TYPE_KEYS = ("stringvalue", "intvalue", "doublevalue", "boolvalue", "bytesvalue", "arrayvalue", "kvlistvalue")
_KINDS_THAT_HOLD_JSON = {"prompt", "messages", "answer", "tool_call", "wrapper", "schema"}
_KEYS_THAT_HOLD_JSON = ("metadata", "message", "observations", "events", "usage")
_STARTS_DATA = re.compile(
    r"""(?x) \s* (?:
        \{ \s* ["']      # an object
      | \[ \s* [{"']     # a list of objects or of strings
      | " [{\[]+ \\"     # either, encoded as a string once more
    )"""
)
_EVENT_LINE = re.compile(r"(?m)^(?:data: ?)?(\{.*\})\r?$")
_FRAMING_LINE = re.compile(r"(?m)^(?:event: ?[a-z_.]+|data: ?\[DONE\])\r?$")
# Server-sent events start with a field or a comment. JSON lines start with two objects.
_STARTS_STREAM = re.compile(r"\s*(?:data:|event:|id:|: |\{.*\}\r?\n\{)")


class Unpacker:
    """Unpacks the entry on one line, and adds to `problems` if it holds a stream that cannot be joined."""

    def __init__(self, line: int, problems: dict[int, str]) -> None:
        self._line = line
        self._problems = problems

    def unpack(self, node: Any) -> Any:
        """Return JSON data with the same texts, in the shapes that providers use."""
        if isinstance(node, list):
            return self._unpack_list(node)
        if not isinstance(node, dict):
            return node
        if len(node) == 1 and plain_name(next(iter(node))) in _TYPE_KEYS:
            (value,) = node.values()
            if isinstance(value, dict) and value.keys() == {"values"}:
                value = value["values"]
            return self.unpack(value)
        if node.keys() == {"lc", "type", "id"} and node["type"] == "secret":  # LangChain's stand-in for an API key.
            return None
        nested = nest_indexed_keys(undo_phoenix_layout(node))
        members = dict(self._unpack_member(key, child, "role" in node) for key, child in nested.items())
        if len(members) < len(nested):
            return node  # Two keys came to the same name, and one value would be lost.
        return add_event_role(members)

    def _unpack_list(self, items: list[Any]) -> Any:
        """Unpack a list. One of keys and values becomes an object, and the events in one are joined into replies."""
        if items and all(isinstance(item, dict) and item.keys() == {"key", "value"} for item in items):
            keys = [item["key"] for item in items]
            if all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys):
                return self.unpack({item["key"]: item["value"] for item in items})
        # The choices of one chunk have deltas too, but are no stream.
        if not any(find_chunk(item) for item in items if isinstance(item, dict | str) and not _is_choice(item)):
            return [self.unpack(item) for item in items]
        original_ids = {id(item) for item in items}
        entries = StreamJoiner(self._problems).join(Entry(self._line, item) for item in items)
        contents = [entry.content for entry in entries]
        if len(contents) == 1 and id(contents[0]) not in original_ids:
            return contents[0]
        # A reply that was joined has its final shape already.
        return [self.unpack(item) if id(item) in original_ids else item for item in contents]

    def _unpack_member(self, key: str, child: Any, in_message: bool) -> tuple[str, Any]:
        """Unpack what stands under one key, and parse it if it is a string that holds a stream or JSON."""
        kinds = key_kinds(key)
        if kinds & {"arguments", "tool_arguments"} and "prompt" not in kinds:
            # A tool's arguments stay as the model wrote them, but for a wrapper that gives their type.
            if isinstance(child, dict) and len(child) == 1:
                child = self.unpack(child)
            return key, child
        if not isinstance(child, str):
            child = self.unpack(child)
        if not isinstance(child, str):
            return key, child
        if not in_message and (reply := self._join_stream_body(child)):
            return key, reply
        may_be_json = (
            kinds & _KINDS_THAT_HOLD_JSON
            or plain_name(key) in _KEYS_THAT_HOLD_JSON
            or (plain_name(key) == "content" and not in_message)
        )
        if not (may_be_json and _STARTS_DATA.match(child)):
            return key, child
        data = parse_data(child)
        if data is not None:
            return self._unpack_member(key, data, in_message)
        # A list of messages that was cut short still holds the model's turns. Under a new key, it is no prompt.
        if MODEL_ROLE.search(child):
            key = f"{key} (unparsed)"
        return key, child

    def _join_stream_body(self, text: str) -> Any:
        """Return the reply if a text is the body of a streamed one, and else None. Its other lines stay as text."""
        if not _STARTS_STREAM.match(text):
            return None
        events = [parse_data(line) or line for line in _EVENT_LINE.findall(text)]
        if not any(map(find_chunk, events)):
            return None
        other_lines = _FRAMING_LINE.sub("", _EVENT_LINE.sub("", text)).strip()
        if other_lines:
            events.append(other_lines)
        reply = self._unpack_list(events)
        if isinstance(text, Located):
            return with_lines(reply, itertools.repeat(text.line))
        return reply


def _is_choice(item: Json | str) -> bool:
    return isinstance(item, dict) and "delta" in item and "type" not in item and "index" in item
