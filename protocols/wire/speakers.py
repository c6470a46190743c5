"""Tells from the marks in a log who wrote a part of it: the model, a tool, or whoever made the prompt."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from protocols.wire.names import IN_LOGS, ROLES, TYPES, key_kinds, plain_name

__all__ = ["MODEL_ROLE", "Span", "holds_model_words", "is_model", "is_tool_result", "span_of"]

Span: TypeAlias = Literal["tool", "maybe_tool", "unknown"]
"""The model wrote the input of a `tool` span, and the tool its output. A `maybe_tool` only names a tool.

Anyone may have written the input of an `unknown` span.
"""

MODEL_ROLE = re.compile(
    r"""(?ix) ["'.] (?:role|type|from) \\*["'] \s*:\s* \\*["'] (?:assistant|model|ai|gpt)  # in JSON, however escaped
    | \b AIMessage (?:Chunk)? \(  # as LangChain prints it
    """
)
"""Finds the role of a model's turn in a list of messages that has been written out as text."""

_TOOL_RESULT = re.compile(r".*(?:tool|call|function|execution|search|fetch).*(?:result|output|resulterror)")
_MODEL_KEY_KINDS = frozenset(("answer", "thinking", "steps", "tool_call", "tool_arguments"))


def is_model(speaker: object) -> bool:
    """Whether a role, or a message's type, is the model's."""
    if not isinstance(speaker, str):
        return False
    return ROLES.get(plain_name(speaker)) == "answer" or plain_name(speaker) in IN_LOGS["model_speakers"]


def is_tool_result(node: Mapping[str, Any]) -> bool:
    """Whether a message or a block says that a tool wrote it. A type such as `result` or `model_output` does not."""
    strings = _strings_by_plain_key(node)
    role = plain_name(strings.get("role") or strings.get("from") or "")
    if role:
        return role in IN_LOGS["tool_roles"]
    kind = plain_name(strings.get("type", ""))
    return kind == "tool" or TYPES.get(kind) == "result" or bool(_TOOL_RESULT.fullmatch(kind))


def holds_model_words(node: Any, by_keys: bool = True) -> bool:
    """Whether a model's turn is anywhere in this data. With `by_keys`, a key such as `answer` is sign enough."""
    if isinstance(node, str):
        return by_keys and bool(MODEL_ROLE.search(node))
    if isinstance(node, list):
        if len(node) == 2 and is_model(node[0]):
            return True
        return any(holds_model_words(item, by_keys) for item in node)
    if not isinstance(node, dict) or is_tool_result(node):
        return False
    for key, child in node.items():
        if _is_model_mark(key, child) or (by_keys and child and _is_model_key(key)):
            return True
        if holds_model_words(child, by_keys):
            return True
    return False


def _is_model_mark(key: str, child: Any) -> bool:
    """Whether a key and its value say that the model is the speaker, as `"role": "assistant"` does."""
    if key == "id" and isinstance(child, list):  # LangChain names a message's class so.
        return any(map(is_model, child[-1:]))
    return plain_name(key) in IN_LOGS["speaker_keys"] and is_model(child)


def _is_model_key(key: str) -> bool:
    """Whether a key, such as `answer` or `reasoning`, is one under which logs keep the model's words."""
    return bool(key_kinds(key) & _MODEL_KEY_KINDS) or plain_name(key) in IN_LOGS["model_keys"]


def span_of(node: Mapping[str, Any]) -> Span | None:
    """Say what kind of tracing span an object is, by its own marks or its attributes'.

    Returns None if it is no span, or one whose input is a prompt, as a call to a model is.
    """
    strings = _strings_by_plain_key(node)
    if isinstance(node.get("attributes"), dict):
        strings = _strings_by_plain_key(node["attributes"]) | strings
    kinds = {plain_name(strings[key]) for key in strings.keys() & IN_LOGS["span_keys"]}
    kind = strings.get("type", "")
    labels = kinds | {plain_name(kind), plain_name(strings.get("event", ""))}
    if labels & IN_LOGS["tool_spans"] or (kind == "function" and "input" in node):
        return "tool"
    if strings.keys() & IN_LOGS["tool_keys"]:
        return "maybe_tool"
    # Langfuse writes its kinds in capitals. In small letters, a `type` is more often an application's own word.
    if (kind.isupper() or kind == "span") and plain_name(kind) in IN_LOGS["other_spans"] | IN_LOGS["outer_spans"]:
        kinds.add(plain_name(kind))
    if not kinds or labels & IN_LOGS["model_spans"]:
        return None
    has_parent = bool(strings.keys() & IN_LOGS["parent_keys"])
    if kinds & IN_LOGS["outer_spans"] and not has_parent:
        return None  # The input of the outermost span is the user's.
    return "unknown"


def _strings_by_plain_key(node: Mapping[str, Any]) -> dict[str, str]:
    return {plain_name(key): value for key, value in node.items() if value and isinstance(value, str)}
