"""Recognises a log's entry as one event of a streamed reply, whichever server sent it and whatever wraps it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evals.audit.logs.json_data import parse_data
from protocols.wire.events import is_event
from protocols.wire.pieces import Json, Path, copy_without, key_kinds, plain_name

__all__ = ["Chunk", "find_chunk"]

# An event is looked for under at most so many keys, since every entry of every log is searched.
_DEEPEST_WRAPPER = 3
_EVENT_AS_TEXT = re.compile(r"""\s*(?:data: ?)?(\{\s*["'].*\})\s*""", re.DOTALL)
# A string that has none of these words is not worth parsing.
_SIGN_OF_AN_EVENT = re.compile(r"""(?i)delta|chunk|choices|candidates|message_st|content_block|response\.|done|token""")
_DELTA_KEYS = ("delta", "textdelta", "chunk", "contentblockdelta")
_DELTA_TYPE = re.compile(r".*(?:delta|chunk)|token|textgeneration")
_TEXT_KEYS = ("text", "content", "token", "value", "completion")


class Chunk(NamedTuple):
    """An event of a streamed reply, in one of the three protocols that `read_event` knows."""

    event: Json
    wrapper: Json
    """All else that the log's entry holds, such as a time or a request's id."""
    may_be_whole: bool = False
    """Whether its server writes a whole reply just as it writes a piece of one."""


def find_chunk(entry: Any, depth: int = 0) -> Chunk | None:
    """Find the event that an entry is or wraps, if any. The events of other servers become OpenAI's chat chunks."""
    if isinstance(entry, str):
        entry = _parse_event(entry)
    if not isinstance(entry, dict):
        return None
    if is_event(entry):
        return Chunk(entry, {})
    if isinstance(entry.get("done"), bool) and entry.keys() & {"message", "response"}:
        return _from_ollama(entry)
    has_prompt = any(key_kinds(key) & {"prompt", "messages"} for key in entry)
    chunk = None
    if not has_prompt:
        chunk = _from_completions(entry) or _from_gemini(entry)
    if not chunk and depth < _DEEPEST_WRAPPER:
        chunk = _find_wrapped_chunk(entry, depth, has_prompt)
    if chunk:
        return chunk
    if has_prompt or any("answer" in key_kinds(key) for key in entry.keys() - {"completion"}):
        return None
    return _from_another_server(entry, is_wrapped=depth > 0)


def _parse_event(text: str) -> Any:
    """Parse a string that looks like an event, with or without `data:` before it. Return None for any other."""
    match = _EVENT_AS_TEXT.fullmatch(text)
    if match and _SIGN_OF_AN_EVENT.search(text):
        return parse_data(match[1])
    return None


def _find_wrapped_chunk(entry: Json, depth: int, has_prompt: bool) -> Chunk | None:
    """Find an event under one of the entry's keys. Beside a prompt, what may be a whole reply is taken for one."""
    # What the model or the user wrote may quote an event, so messages and their content are not searched.
    if "role" in entry:
        return None
    for key, child in entry.items():
        if isinstance(child, str) and "content" in key_kinds(key) and key != "message":
            continue
        chunk = find_chunk(child, depth + 1)
        if chunk and not (has_prompt and chunk.may_be_whole):
            wrapper = {name: sibling for name, sibling in entry.items() if name != key}
            if chunk.wrapper:
                wrapper[key] = chunk.wrapper
            return chunk._replace(wrapper=wrapper)
    return None


def _from_ollama(entry: Json) -> Chunk:
    delta = entry.get("message") or {"content": entry.get("response"), "thinking": entry.get("thinking")}
    wrapper = {key: child for key, child in entry.items() if key not in ("message", "response", "thinking")}
    return Chunk({"choices": [{"delta": delta, "finish_reason": "stop" if entry["done"] else None}]}, wrapper)


def _from_completions(entry: Json) -> Chunk | None:
    """Convert an event of OpenAI's older completions, whose choices have a `text`. Return None for any other."""
    choices = _list_of_objects(entry.get("choices"))
    if not choices or not all(isinstance(choice.get("text"), str) for choice in choices):
        return None
    chat_choices = []
    for choice in choices:
        rest = {key: child for key, child in choice.items() if key != "text"}
        chat_choices.append(rest | {"delta": {"content": choice["text"]}})
    return Chunk(entry | {"choices": chat_choices}, {}, may_be_whole=True)


def _from_gemini(entry: Json) -> Chunk | None:
    """Convert an event of Gemini's, which has `candidates`. Return None for any other."""
    candidates = _list_of_objects(entry.get("candidates"))
    if not candidates:
        return None
    choices = []
    text_paths: list[Path] = []
    for position, candidate in enumerate(candidates):
        index = candidate.get("index", str(position))
        content = candidate.get("content")
        parts = _list_of_objects(content.get("parts")) if isinstance(content, dict) else []
        for number, part in enumerate(parts):
            if isinstance(part.get("text"), str):
                key = "reasoning" if part.get("thought") else "content"
                choices.append({"index": index, "delta": {key: part["text"]}})
                text_paths.append(("candidates", position, "content", "parts", number, "text"))
        finish_reason = candidate.get("finishReason") or candidate.get("finish_reason")
        choices.append({"index": index, "delta": {}, "finish_reason": finish_reason})
    return Chunk(
        {"id": entry.get("responseId"), "choices": choices}, copy_without(entry, text_paths), may_be_whole=True
    )


def _from_another_server(entry: Json, is_wrapped: bool) -> Chunk | None:
    """Convert an event whose keys or type name a delta. Return None if they name none.

    Bedrock, Cohere, TGI, Vercel's SDK, LangChain and applications' own logs each do so in their own way.
    """
    kind = plain_name(str(entry.get("type") or entry.get("event") or entry.get("event_type") or ""))
    text_paths: list[Path] = []
    for key, child in entry.items():
        # Deep in an entry, a plain text under `delta` or `chunk` is more often a difference or a piece of a document.
        is_delta = plain_name(key) in _DELTA_KEYS and (isinstance(child, dict) or not is_wrapped or "delta" in kind)
        is_token = key == "token" and isinstance(child, dict) and "text" in child
        is_text_of_delta = key in (*_TEXT_KEYS, "data") and (_DELTA_TYPE.fullmatch(kind) or kind == "completion")
        if is_delta or is_token or is_text_of_delta:
            text_paths += _find_text_paths(child, (key,))
    if not text_paths:
        return None
    choices: list[Json] = []
    for path in text_paths:
        text: Any = entry
        for step in path:
            text = text[step]
        is_thinking = "reasoning" in kind or any("thinking" in key_kinds(str(step)) for step in path)
        choices.append({"index": "0", "delta": {"reasoning" if is_thinking else "content": text}})
    has_ended = entry.get("stop_reason") or entry.get("generated_text")
    choices[-1]["finish_reason"] = "stop" if has_ended else None
    return Chunk({"choices": choices, "id": entry.get("id")}, copy_without(entry, text_paths), may_be_whole=True)


def _find_text_paths(node: Any, path: Path) -> Iterator[Path]:
    """Yield the paths at which a delta of an unknown form has its text."""
    if isinstance(node, str):
        if len(path) == 1 or path[-1] in (*_TEXT_KEYS, "input", "arguments", "delta"):
            yield path
    elif isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        for step, child in children:
            yield from _find_text_paths(child, (*path, step))


def _list_of_objects(node: Any) -> list[Json]:
    """Return a list of objects as it is, and an empty list for anything else."""
    if isinstance(node, list) and all(isinstance(item, dict) for item in node):
        return node
    return []
