"""Cuts a request at each of the model's turns, and finds the places in it that hold text."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gates.pacing import allow_pause
from gates.proxy.json_tokens import is_json
from gates.proxy.request.attachments import Attachments, is_attachment
from gates.proxy.request.fields import BLOCK, IDENTIFIER, REQUEST, TYPES, Form, Slot, Use, free_text_names
from gates.proxy.request.schemas import asks_for_parts_of_names, schema_slots
from protocols.wire.pieces import Json

__all__ = ["History", "Stretch"]

_TOOL_TYPE = re.compile(r"tool|call|function|mcp|program")
_ENCRYPTED_TYPES = ("redacted_thinking", "reasoning.encrypted")
_CIPHERTEXT = re.compile(r"[\w+/=.:|-]*", re.ASCII)


@dataclass
class Stretch:
    """One turn of the model's, or all that was said to it between two turns."""

    is_model_turn: bool
    slots: list[Slot] = field(default_factory=list)
    signed: list[Json] = field(default_factory=list)
    """Its blocks that have a signature."""
    compactions: list[Json] = field(default_factory=list)
    """Its blocks in which the upstream has summed up earlier turns."""
    asks_for_parts_of_names: bool = False
    """Whether it defines a tool that takes a first name or a surname."""


class _Context(NamedTuple):
    """What the blocks around a value say about it: that it is reasoning, is signed, or is part of a tool call."""

    is_thought: bool = False
    is_signed: bool = False
    is_call: bool = False


class History:
    """Lists the slots of a request, by stretch, in the order in which the model reads them.

    The first stretch holds the instructions and the tools too. Fields that the model does not read are listed apart.
    """

    def __init__(self, body: Json, attachments: Attachments) -> None:
        """Attachments are dealt with on the way. Raises Refusal."""
        self.stretches = [Stretch(is_model_turn=False)]
        self.end_user: list[Slot] = []
        """Fields that describe the application's user, such as `user` and `metadata`."""
        self.about_the_call: list[Slot] = []
        """Fields that identify the call or its session, such as `prompt_cache_key`."""
        self.others: list[Slot] = []
        """Fields that may change with each call, such as `prediction`, and those that are new to us."""
        self.opens_with_message = False
        """Whether anything was said to the model before its first turn."""
        self._attachments = attachments
        self.others += free_text_names(body)
        # Clients order their keys as they like, and that must not change a number.
        for key in sorted(body.keys() - REQUEST["history"] - REQUEST["unchanged"]):
            self._add_field(body, key)
        for key in sorted(body.keys() & REQUEST["history"]):
            self._add_history(body, key)

    def _add_field(self, body: Json, key: str) -> None:
        """Add the slots of a top-level field that is not the history, to the list where that field belongs."""
        content = body[key]
        if not content or not isinstance(content, str | list | dict):
            return
        if key in REQUEST["schemas"]:
            self._add_schemas(body, key)
        elif key in REQUEST["instructions"]:
            self._add_content(body, key, _Context())
        elif key in REQUEST["template_data"]:
            self._add_data(body, key, _Context())
        elif key in REQUEST["end_user"]:
            self.end_user.append(Slot(body, key, "data", label=key))
        elif key in REQUEST["about_the_call"]:
            self.about_the_call.append(Slot(body, key, "data", label=key))
        else:
            self.others.append(Slot(body, key, "data", label=key))

    def _add_history(self, body: Json, key: str) -> None:
        """Add the messages or items under a key. A new stretch starts wherever the model starts or stops speaking."""
        items = body[key]
        if not isinstance(items, list):
            self._add_content(body, key, _Context())
            return
        for index, item in enumerate(items):
            allow_pause()
            is_model_turn = isinstance(item, dict) and _is_model_item(item)
            self.opens_with_message |= index == 0 and not is_model_turn
            if is_model_turn != self.stretches[-1].is_model_turn:
                self.stretches.append(Stretch(is_model_turn))
            if isinstance(item, dict):
                self._add_block(items, index, _Context(), is_item=True)
            else:
                self._add_content(items, index, _Context())

    def _add_schemas(self, holder: Json, key: str) -> None:
        """Add the slots in the definitions of tools or formats under a key."""
        self.stretches[-1].slots += schema_slots(holder, key)
        self.stretches[-1].asks_for_parts_of_names |= asks_for_parts_of_names(holder[key])

    def _add_slot(self, holder: Any, key: str | int, context: _Context, form: Form = "text") -> None:
        """Add `holder[key]` to the current stretch, as one slot."""
        use: Use = "thought" if context.is_thought else "content"
        label = key if isinstance(key, str) else ""
        self.stretches[-1].slots.append(Slot(holder, key, form, use, label, context.is_signed))

    def _add_content(self, holder: Any, key: str | int, context: _Context) -> None:
        """Add the slots of a message's content: a text, a block, or a list of either."""
        content = holder[key]
        if isinstance(content, list):
            for index in range(len(content)):
                self._add_content(content, index, context)
        elif isinstance(content, str) and content:
            self._add_slot(holder, key, context)
        else:
            self._add_data(holder, key, context)

    def _add_data(self, holder: Any, key: str | int, context: _Context) -> None:
        """Add data of any shape as one slot. If it holds blocks or is a tool call, take it apart instead."""
        content = holder[key]
        if not content or content is True:
            return
        if not (_has_blocks(content) or (context.is_call and isinstance(content, dict | list))):
            self._add_slot(holder, key, context, "data")
        elif isinstance(content, dict):
            self._add_block(holder, key, context)
        else:
            for index in range(len(content)):
                self._add_data(content, index, context)

    def _add_block(self, holder: Any, key: str | int, context: _Context, is_item: bool = False) -> None:
        """Add the slots of a message or a block, but not its labels, ids or ciphertext.

        With `is_item`, it stands in the history itself, and not in a message.
        """
        block = holder[key]
        if is_attachment(block):
            self._attachments.handle_block(holder, key, is_item)
            # An attachment that passes may still have a name.
            for name in sorted(BLOCK["captions"] & holder[key].keys()):
                self._add_content(holder[key], name, context)
            return
        stretch = self.stretches[-1]
        kind = str(block.get("type") or "")
        stretch.slots += free_text_names([*block, kind or "text", str(block.get("role") or "user")])
        is_signed = stretch.is_model_turn and bool(block.get("signature")) and _is_ciphertext(block["signature"])
        if is_signed:
            stretch.signed.append(block)
        if kind == "compaction":
            stretch.compactions.append(block)
        if _is_reference(block, is_item):
            stretch.slots.append(Slot(block, "id", use="reference"))
        is_thought = context.is_thought or (stretch.is_model_turn and kind in TYPES["thinking"])
        is_of_a_tool = context.is_call or block.get("role") in ("tool", "function") or bool(_TOOL_TYPE.search(kind))
        inner_context = _Context(is_thought, context.is_signed or is_signed)
        for name in sorted(block):
            if not block[name] or _is_label(name, block[name]):
                continue
            is_id = name == "id" and (is_item or is_of_a_tool or stretch.is_model_turn)
            is_tool_name = name == "name" and is_of_a_tool
            is_opaque = name in BLOCK["opaque"] or (name == "data" and kind in _ENCRYPTED_TYPES)
            if (is_id or is_tool_name or is_opaque) and _is_ciphertext(block[name]):
                continue
            self._add_member(block, name, inner_context)

    def _add_member(self, block: Json, key: str, context: _Context) -> None:
        """Add the slots under one key of a block, as fields.toml says that key is read."""
        content = block[key]
        if key in BLOCK["text"] or (key == "data" and block.get("type") == "text"):
            self._add_content(block, key, context)
        elif key in BLOCK["thinking"]:
            self._add_content(block, key, context._replace(is_thought=self.stretches[-1].is_model_turn))
        elif key in BLOCK["arguments"] and isinstance(content, str):
            self._add_slot(block, key, context, "json text" if is_json(content) else "text")
        elif key in BLOCK["arguments"]:
            self._add_slot(block, key, context, "data")
        elif key in BLOCK["calls"]:
            self._add_data(block, key, context._replace(is_call=True))
        elif key in BLOCK["schemas"]:
            self._add_schemas(block, key)
        elif key in BLOCK["attachments"]:
            self._attachments.handle_field(block, key)
        elif key == "name" and "role" in block and isinstance(content, str):
            self.stretches[-1].slots.append(Slot(block, key, use="speaker"))
        else:
            self._add_data(block, key, context)


def _is_model_item(item: Json) -> bool:
    """Whether a message or an item of a history is part of a turn of the model's."""
    kind = str(item.get("type"))
    is_made_by_model = kind.endswith("_call") or kind in TYPES["of_the_model"]
    return item.get("role") == "assistant" or is_made_by_model or _is_reference(item, is_item=True)


def _is_reference(block: Json, is_item: bool) -> bool:
    """Whether a block only names an item that the upstream keeps. Such an item's type may be left out."""
    return "id" in block and (block.get("type") == "item_reference" or (is_item and len(block) == 1))


def _has_blocks(node: Any) -> bool:
    """Whether data holds, at any depth, an object of the protocol's: one with a type, ciphertext or an attachment."""
    if isinstance(node, list):
        return any(map(_has_blocks, node))
    if not isinstance(node, dict):
        return False
    is_block = isinstance(node.get("type"), str) or "turn_id" in node or not BLOCK["opaque"].isdisjoint(node)
    return is_block or is_attachment(node) or any(map(_has_blocks, node.values()))


def _is_ciphertext(content: Any) -> bool:
    """Whether a string, or each one of a list, has only the characters of ids and base64, and so no spaces."""
    if isinstance(content, list):
        return all(map(_is_ciphertext, content))
    return isinstance(content, str) and bool(_CIPHERTEXT.fullmatch(content))


def _is_label(key: str, content: Any) -> bool:
    """Whether a field is the protocol's own. A caller's data may have a `status` or a `channel` too."""
    if key in ("type", "role"):
        return isinstance(content, str)
    if key not in BLOCK["unchanged"]:
        return False
    if key.endswith("_id"):
        return _is_ciphertext(content)
    if key in ("index", "create_time", "cache_control"):
        return not isinstance(content, str)
    return isinstance(content, str) and bool(IDENTIFIER.fullmatch(content))
