"""Recognises the lines of a coding agent's transcript, and tells their content from what holds them together."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, TypeAlias

from protocols.wire.pieces import Path

__all__ = ["LAYOUTS", "Layout", "is_free_data", "is_structure", "is_transcript_line", "layout_of"]

Layout: TypeAlias = Mapping[str, str]
"""How each field of one kind of entry is read, as transcripts.toml explains."""

LAYOUTS: Mapping[str, Mapping[str, Layout]] = tomllib.loads(
    (files(__package__) / "transcripts.toml").read_text(encoding="utf-8")
)

# Claude Code's turns have a parent. Each of its other lines has one of these keys.
_TURNS = ("user", "assistant", "attachment", "system", "progress")
_CLAUDE_CODE_KEYS = frozenset(("sessionId", "leafUuid", "isSnapshotUpdate"))
_CODEX_KEYS = frozenset(("timestamp", "type", "payload"))

# Under these keys, a tool or the model chooses the keys.
_FREE_DATA = frozenset(("input", "arguments", "output", "result", "toolUseResult", "structuredContent", "mcpMeta"))
_LABEL_KEYS = frozenset(("type", "media_type", "mimeType", "agentId", "status"))
_ABOVE_A_TOOLS_NAME = ((), ("content",), ("payload",), ("tools",), ("schema",), ("replacement_history",))
_STRUCTURE_KEY = re.compile(
    r"""(?x)
    # ids and digests
      id | uuid | hash | tail | base | digests | revision | requestRef
    | (?:\w+_)?(?:session|thread|turn|call|message|response|item|window|process|request|use|provider)_id
    | \w*(?:session|[pP]rompt|request|message|agent|model|[tT]oolUse)I[dD] | \w+(?:Uuid|UUID|Hash|_hash|Digest)
    # labels, times and versions
    | type | subtype | role | kind | status | phase | stop_reason | operation | media_type | userType | entrypoint
    | originator | source | timestamp | version | cli_version | model | model_provider | requestedModel | timezone
    # ciphertext, and the names of tools and their parameters
    | signature | encrypted_content | namespace | tools | betas | addedNames | addedTypes | required | enum
    """
)
_TOKEN = re.compile(r"[\w+/=.:\[\]-]+", re.ASCII)
_BASE64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z\d+/]{64,}=*")
_LABEL = re.compile(r"[A-Za-z][\w/.+-]{0,39}", re.ASCII)


def is_transcript_line(line: Any) -> bool:
    """Whether this is a known kind of line of Claude Code or Codex, or a turn of Claude Code's of a new kind."""
    if not isinstance(line, dict) or not isinstance(line.get("type"), str):
        return False
    return layout_of(line) is not None or {"parentUuid", "sessionId"} <= line.keys()


def layout_of(line: Any) -> Layout | None:
    """Look up how a line of a transcript is read.

    None for any other entry, and for a kind of line that is not known.
    """
    if not isinstance(line, dict):
        return None
    kind = line.get("type")
    if not isinstance(kind, str):
        return None
    if line.keys() >= _CODEX_KEYS and isinstance(line["payload"], dict):
        return LAYOUTS["codex"].get(_codex_kind(kind, line["payload"]))
    if kind in _TURNS:
        return _claude_code_turn(kind, line) if "parentUuid" in line else None
    return LAYOUTS["claude-code"].get(kind) if line.keys() & _CLAUDE_CODE_KEYS else None


def _codex_kind(kind: str, payload: Mapping[str, Any]) -> str:
    """The name of a Codex line in transcripts.toml. That of an event also has the types of its payload and item."""
    if kind != "event_msg":
        return kind
    name = f"{kind}.{payload.get('type')}"
    item = payload.get("item")
    if isinstance(item, dict):
        name += f".{item.get('type')}"
    return name


def _claude_code_turn(kind: str, line: Mapping[str, Any]) -> Layout:
    """The layout of one of Claude Code's turns. The model itself wrote a summary, and a subagent's first message."""
    layouts = LAYOUTS["claude-code"]
    if kind == "user" and line.get("isCompactSummary"):
        return layouts["user.summary"]
    if kind == "user" and line.get("isSidechain") and not line["parentUuid"]:
        return layouts["user.subagent"]
    return layouts.get(f"{kind}.{line.get('subtype')}", layouts[kind])


def is_free_data(path: Path) -> bool:
    """Whether a place lies in a tool's arguments or result, whose keys are not the program's."""
    return not _FREE_DATA.isdisjoint(path)


def is_structure(path: Path, text: str | None) -> bool:
    """Whether the value at a path is an id, a label, a time, a signature or a picture, and so is no content.

    `text` is the value if it is a string, and None if it is a number.
    """
    keys = [step for step in path if isinstance(step, str)]
    if not keys:
        return False
    is_free = is_free_data(path)
    if text is None:
        return not is_free
    if keys[-1] in ("base64", "image_url") or keys[-2:] == ["source", "data"]:
        return bool(_BASE64.fullmatch(text))
    if is_free:
        return keys[-1] in _LABEL_KEYS and bool(_LABEL.fullmatch(text))
    if keys[-1] == "name":
        return tuple(keys[-2:-1]) in _ABOVE_A_TOOLS_NAME and bool(_LABEL.fullmatch(text))
    return bool(_STRUCTURE_KEY.fullmatch(keys[-1]) and _TOKEN.fullmatch(text))
