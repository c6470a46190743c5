"""Reads one event of a streamed reply: which texts it continues, which it gives whole, and which it ends."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from protocols.wire.pieces import Json, Part, Path, Piece, children_of, copy_without, is_cited, pieces, value_at

__all__ = ["Delta", "Event", "is_event", "read_event"]

_RESPONSES_PARTS: dict[str, Part] = {
    "output_text": "answer",
    "refusal": "answer",
    "reasoning": "thinking",
    "reasoning_text": "thinking",
    "reasoning_summary_text": "thinking",
    "function_call_arguments": "tool_call",
    "custom_tool_call_input": "tool_call",
    "mcp_call_arguments": "tool_call",
    "code_interpreter_call_code": "tool_call",
    "shell_call_command": "tool_call",
}
_RESPONSES_TEXTS = ("text", "refusal", "arguments", "input", "code", "command")
_RESPONSES_INDEXES = ("content_index", "summary_index", "command_index")
_RESPONSES_PLACE = ("type", "item_id", "output_index", *_RESPONSES_INDEXES, "sequence_number")
_MESSAGES_EVENTS = (
    "message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta",
    "content_block_stop", "ping",
)  # fmt: skip
_KEYS_OF_BLOCKS = {"content_block_start": "content_block", "content_block_delta": "delta"}
_COME_WHOLE = ("annotations", "citations", "extra_content", "executed_tools")
_LABEL_KEYS = ("role", "id", "index", "type", "name", "format", "channel", "thought_signature", "thought_signatures")


class Delta(NamedTuple):
    """The next bit of one of the texts that a stream is sending."""

    channel: Path
    """Names the text. All deltas of one text have the same channel."""
    piece: Piece
    event: Callable[[str], Json]
    """Makes a new event, in the stream's protocol, that adds a given string to the same text."""


@dataclass
class Event:
    """What one event of a stream holds, in the same terms for every protocol."""

    deltas: list[Delta] = field(default_factory=list)
    wholes: list[Piece] = field(default_factory=list)
    """The pieces that come whole, and continue no text."""
    ends: list[Path] = field(default_factory=list)
    """Each channel that starts with one of these ends here. An empty path ends them all, and the reply."""
    failed: bool = False
    """Whether the event reports the provider's error."""


def is_event(node: Any) -> bool:
    """Whether this is an event of chat completions, Responses or Anthropic's messages."""
    if not isinstance(node, dict):
        return False
    choices = node.get("choices")
    if isinstance(choices, list) and any(isinstance(choice, dict) and "delta" in choice for choice in choices):
        return True
    if node.get("object") == "chat.completion.chunk":
        return True
    return node.get("type") in _MESSAGES_EVENTS or _is_responses_event(node)


def read_event(event: Json) -> Event:
    """Read an event of any of the three protocols.

    A text of an unknown kind is of the part `other`. A delta that belongs to no known text is unreadable.
    """
    if event.get("error") or event.get("type") in ("error", "response.failed"):
        return Event(wholes=pieces(event.get("response"), None, ("response",)), failed=True)
    if _is_responses_event(event):
        return _read_responses_event(event)
    if event.get("type") in _MESSAGES_EVENTS:
        return _read_messages_event(event)
    if isinstance(event.get("choices"), list):
        return _read_chat_event(event)
    if "delta" in event:
        return Event(wholes=[Piece(("delta",), "other", event["delta"], "unreadable")])
    return Event()


def _is_responses_event(event: Json) -> bool:
    return str(event.get("type")).startswith("response.")


def _read_chat_event(event: Json) -> Event:
    """Read a chunk of chat completions. A channel is a choice's index, and then the text's path in that choice."""
    content = Event()
    for position, choice in enumerate(event["choices"]):
        choice_index = choice.get("index", position)
        for piece in _pieces_of_choice(choice, ("choices", position)):
            is_text = piece.form != "unreadable" and isinstance(piece.value, str)
            if not is_text or piece.path[2] == "message" or is_cited(piece):
                content.wholes.append(piece)
                continue
            steps = [_channel_step(event, piece.path[: end + 1]) for end in range(2, len(piece.path))]
            content.deltas.append(Delta((choice_index, *steps), piece, partial(_make_chat_event, event, piece.path)))
        content.failed |= choice.get("finish_reason") == "error"
        if choice.get("finish_reason"):
            content.ends.append((choice_index,))
    return content


def _pieces_of_choice(choice: Json, path: Path) -> list[Piece]:
    """List the pieces of one choice of a chunk. Text under a key of its delta that is not known is of part `other`."""
    delta_path = (*path, "delta")
    known = []
    for piece in pieces(choice, "answer", path):
        if piece.path not in (path, delta_path) and not _has_only_labels(piece):
            known.append(piece)
    rest = copy_without(choice, [piece.path[2:] for piece in known]).get("delta")
    unknown = [Piece(text_path, "other", text) for text_path, text in _texts_in(rest, delta_path)]
    return known + unknown


def _texts_in(node: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """Yield each text of a delta with its path, except labels and the parts of something that comes whole."""
    for step, child in children_of(node):
        if step in _LABEL_KEYS or step in _COME_WHOLE:
            continue
        if not isinstance(child, str):
            yield from _texts_in(child, (*path, step))
        elif child:
            yield (*path, step), child


def _has_only_labels(piece: Piece) -> bool:
    """Whether a piece is a tool call that only gives its id or its name, as the first chunk of one does."""
    return isinstance(piece.value, dict) and piece.value.keys() <= set(_LABEL_KEYS)


def _channel_step(event: Json, path: Path) -> str | int:
    """The last step of a path, as a channel names it. A list's item goes by its `index`, and not its position here."""
    step = path[-1]
    if isinstance(step, str):
        return step
    item = value_at(event, path)
    return item.get("index", step) if isinstance(item, dict) else step


def _make_chat_event(event: Json, path: Path, text: str) -> Json:
    """Make a chunk like `event` that holds only this text, at this path. It is built from the text outwards."""
    node: Any = text
    for depth in range(len(path) - 1, 0, -1):
        step = path[depth]
        if isinstance(step, str):
            node = {step: node}
            continue
        item = value_at(event, path[: depth + 1])
        if isinstance(item, dict):
            # SDKs join the strings of a call's chunks, so only a block of reasoning or text names its type again.
            labels = ("index",) if path[depth - 1] in ("tool_calls", "choices") else ("index", "type", "format")
            node = {key: item[key] for key in labels if key in item} | node
        node = [node]
    choices = node
    choices[0]["finish_reason"] = None
    return {key: event[key] for key in ("id", "object", "created", "model") if key in event} | {"choices": choices}


def _read_messages_event(event: Json) -> Event:
    """Read an event of Anthropic's messages. A channel is a block's index, and the name of one of its fields."""
    kind = event["type"]
    index = event.get("index", 0)
    if kind == "content_block_stop":
        return Event(ends=[(index,)])
    if kind == "message_stop":
        return Event(ends=[()])
    if kind == "message_start":
        return Event(wholes=pieces(event.get("message"), None, ("message",)))
    if kind not in _KEYS_OF_BLOCKS:
        return Event()
    key = _KEYS_OF_BLOCKS[kind]
    content = Event()
    for piece in pieces(event.get(key), "answer", (key,)):
        name = str(piece.path[-1])
        if len(piece.path) == 2 and name in ("text", "thinking", "signature", "partial_json"):
            delta_type = "input_json_delta" if name == "partial_json" else f"{name}_delta"
            content.deltas.append(Delta((index, name), piece, partial(_make_messages_event, index, delta_type, name)))
        elif piece.form == "unknown" and piece.path == ("delta",):
            content.deltas += _deltas_of_new_type(piece.value, index)
        else:
            content.wholes.append(piece)
    return content


def _deltas_of_new_type(delta: Json, index: int) -> Iterator[Delta]:
    """Read one of Anthropic's deltas whose type is not known. Each string that is no label continues a text."""
    for name, text in delta.items():
        if isinstance(text, str) and name not in _LABEL_KEYS:
            piece = Piece(("delta", name), "answer" if name == "text" else "other", text)
            yield Delta((index, name), piece, partial(_make_messages_event, index, delta["type"], name))


def _make_messages_event(index: int, delta_type: str, name: str, text: str) -> Json:
    return {"type": "content_block_delta", "index": index, "delta": {"type": delta_type, name: text}}


def _read_responses_event(event: Json) -> Event:
    """Read an event of Responses, whose type is `response.NAME.STAGE`, as in `response.output_text.done`.

    A channel is the item's index or id, that name, and the index of the text within the item.
    """
    name, _, stage = event["type"].removeprefix("response.").rpartition(".")
    item = event.get("item") or {}
    item_key = event.get("output_index", event.get("item_id", item.get("id", "")))
    text_index = next((event[key] for key in _RESPONSES_INDEXES if event.get(key)), 0)
    channel: Path = (item_key, name, text_index)
    part = _RESPONSES_PARTS.get(name)
    if part is None and "_call_" in name and "output" not in name:
        part = "tool_call"
    if "partial_image_b64" in event:
        return Event(wholes=[Piece(("partial_image_b64",), "other", {"type": event["type"]}, "unreadable")])
    if "delta" in event:
        return _read_responses_deltas(event, channel, part or "other")
    ends: list[Path] = []
    if stage == "done":
        ends = [(item_key,) if name == "output_item" else channel]
    elif stage in ("completed", "incomplete") and not name:
        ends = [()]
    if stage in ("added", "done") and part:
        return Event(wholes=[Piece((key,), part, event[key]) for key in _RESPONSES_TEXTS if event.get(key)], ends=ends)
    wholes = [
        *pieces(event.get("response"), None, ("response",)),
        *pieces(event.get("item"), "answer", ("item",)),
        *pieces(event.get("part"), "answer", ("part",)),
    ]
    if event.get("annotation"):
        wholes += pieces({"annotation": event["annotation"]}, "answer")
    return Event(wholes=wholes, ends=ends)


def _read_responses_deltas(event: Json, channel: Path, part: Part) -> Event:
    """Read a Responses event with a `delta`: one text, or several under their names, as `stdout` and `stderr` are."""
    delta = event["delta"]
    labels = {key: event[key] for key in _RESPONSES_PLACE if key in event}
    if "logprobs" in event:
        labels["logprobs"] = []
    if isinstance(delta, str) and event["type"] != "response.audio.delta":
        return Event([Delta(channel, Piece(("delta",), part, delta), lambda text: labels | {"delta": text})])
    if not isinstance(delta, dict):
        return Event(wholes=[Piece(("delta",), "other", {"type": event["type"]}, "unreadable")])

    def make_event(name: str, text: str) -> Json:
        return labels | {"delta": {name: text}}

    deltas = []
    for name, text in delta.items():
        if isinstance(text, str):
            deltas.append(Delta((*channel, name), Piece(("delta", name), part, text), partial(make_event, name)))
    return Event(deltas)
