"""Gives each text of an entry its part: the prompt, a tool's result, the model's words, or another field."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evals.audit.logs.json_data import line_of
from evals.audit.logs.record import Record
from evals.audit.logs.texts import Text, TextPart, make_texts
from protocols.pii import type_named
from protocols.wire.names import IN_LOGS
from protocols.wire.pieces import Path, Piece, Reading, copy_without, is_cited, key_kinds, plain_name
from protocols.wire.speakers import MODEL_ROLE, is_tool_result, span_of

__all__ = ["hides_thinking", "prune", "read_into", "texts_of_piece"]

# Under these keys, a log may list the personal values of its prompt.
_VALUE_KEYS = ("values", "sensitivevalues", "pii")
_LABEL = re.compile(r"[a-z_.-]+")
# A shorter signature cannot be encrypted reasoning, and is audited like any other field.
_CIPHERTEXT_LENGTH = 40
_MODEL_TURN = re.compile(
    r"""(?msx)
    # How chat templates start a turn of the model.
    (?: <\|im_start\|>assistant | <\|start_header_id\|>assistant<\|end_header_id\|> | <start_of_turn>model
      | <\|assistant\|> | <\|start\|>assistant | \[/INST\] | ^(?:\#\#\#[ ])?(?:Assistant|ASSISTANT|AI): )
    (.*?)
    # How they end it, or start the next turn.
    (?= <\|im_end\|> | <\|eot_id\|> | <end_of_turn> | <\|user\|> | <\|end\|> | \[INST\]
      | ^(?:\#\#\#[ ])?(?:Human|User|USER|System|Tool): | \Z )
    """
)


def read_into(record: Record, node: Any, reading: Reading) -> None:
    """Add all the texts of a log's entry to a record. What has no known part is added as the part `other`."""
    node = _move_listed_values(record, node)
    pieces = [piece for piece in reading.pieces(node, (), None) if not _is_short_signature(piece)]
    record.hides_thinking |= any(map(hides_thinking, pieces))
    for piece in pieces:
        for text in texts_of_piece(node, piece, record.line):
            if piece.form == "schema":
                record.context.append(text)
            elif text.part in ("prompt", "tool_result"):
                record.prompt_texts.append(text)
            else:
                record.texts.append(text)
    contents = [piece for piece in pieces if piece.form == "content"]
    turn_parts = [piece.part for piece in contents if piece.path[:1] not in (("system",), ("instructions",))]
    record.awaits_reply = turn_parts[-1:] == ["prompt"]
    other_fields = prune(copy_without(node, [piece.path for piece in pieces]))
    if other_fields:
        copies = {piece.value for piece in contents if isinstance(piece.value, str)}
        record.texts += make_texts("other", other_fields, (), record.line, copies)


def _move_listed_values(record: Record, node: Any) -> Any:
    """Move the personal values that an entry lists for its prompt into the record. Return the entry without them."""
    if not isinstance(node, dict):
        return node
    for key in [key for key in node if plain_name(key) in _VALUE_KEYS]:
        values = node[key]
        if values not in (None, ""):
            record.values = values
        if _is_list_of_values(values):
            if values:
                record.values_as_json.append(json.dumps(values, ensure_ascii=False))
                record.context += make_texts("prompt", values, (key,), record.line)
            node = copy_without(node, [(key,)])
    return node


def _is_list_of_values(cell: Any) -> bool:
    """Whether a field lists values in a documented form. Anything else under such a key is audited."""
    if isinstance(cell, str):
        try:
            cell = json.loads(cell or "null", parse_int=str)
        except ValueError:
            return False
    if isinstance(cell, list):
        return all(isinstance(item, dict) and item.keys() == {"type", "value"} for item in cell)
    return cell is None or (isinstance(cell, dict) and all(map(type_named, cell)))


def hides_thinking(piece: Piece) -> bool:
    """Whether a piece stands for reasoning that cannot be read. A summary does, since it is not the reasoning."""
    if piece.form == "signature":
        return not is_cited(piece) and not _is_short_signature(piece)
    return piece.part == "thinking" and "summary" in piece.path


def _is_short_signature(piece: Piece) -> bool:
    return piece.form == "signature" and len(piece.value) < _CIPHERTEXT_LENGTH


def texts_of_piece(node: Any, piece: Piece, line: int) -> Iterator[Text]:
    """Yield the texts of a piece of `node`. In a prompt, tools' results and the model's turns get their own parts."""
    if piece.form == "signature":
        return
    if piece.part != "prompt":
        yield from make_texts(piece.part, piece.value, piece.path, line)
        return
    marked_part = _marked_part(node, piece.path)
    if marked_part or not isinstance(piece.value, str):
        yield from make_texts(marked_part or "prompt", piece.value, piece.path, line)
        return
    line = line_of(piece.value, line)
    for part, turn in _split_turns(piece.value):
        yield from make_texts(part, turn, piece.path, line)


def _marked_part(node: Any, path: Path) -> TextPart | None:
    """Tell from the objects along `path` whether a piece of the prompt is a tool's result or a message's content.

    Return None if it is neither.
    """
    part: TextPart | None = None
    for step in path:
        if isinstance(node, dict) and isinstance(step, str):
            may_be_span_output = plain_name(step) in IN_LOGS["span_outputs"] or step == "attributes"
            is_tool_output = may_be_span_output and span_of(node) == "tool"
            if is_tool_output or is_tool_result(node) or "result" in key_kinds(step):
                return "tool_result"
            if "role" in node and "content" in key_kinds(step):
                part = "prompt"
        node = node[step]
    if isinstance(node, dict) and (is_tool_result(node) or any("result" in key_kinds(key) for key in node)):
        return "tool_result"
    return part


def _split_turns(prompt: str) -> Iterator[tuple[TextPart, str]]:
    """Split a prompt that is a whole conversation in a chat template into the model's turns and the rest.

    A printed list of messages that has a turn of the model cannot be split, so all of it is audited.
    """
    if MODEL_ROLE.search(prompt):
        yield "other", prompt
    elif any(turn[1].strip() for turn in _MODEL_TURN.finditer(prompt)):
        for index, stretch in enumerate(_MODEL_TURN.split(prompt)):
            yield ("answer" if index % 2 else "prompt"), stretch
    else:
        yield "prompt", prompt


def prune(node: Any) -> Any:
    """Copy JSON data without roles, types, and the known keys that hold nothing. Return None if nothing is left.

    An unknown key stays even if it is empty, since the key itself may be personal.
    """
    if isinstance(node, list):
        items = [prune(item) for item in node]
        return items if any(item is not None for item in items) else None
    if not isinstance(node, dict):
        return None if node == "" else node
    members = {}
    for key, child in node.items():
        if _is_label(key, child):
            continue
        remainder = prune(child)
        if remainder is not None or not _is_known_key(key):
            members[key] = remainder
    return members or None


def _is_label(key: str, child: Any) -> bool:
    return key in ("role", "type") and isinstance(child, str) and bool(_LABEL.fullmatch(child))


def _is_known_key(key: str) -> bool:
    return bool(key_kinds(key)) or plain_name(key) in _VALUE_KEYS
