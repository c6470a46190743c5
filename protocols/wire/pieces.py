"""Finds the texts in a request, a reply or a log's record, and says which part of the exchange each belongs to.

Providers and logging tools lay their JSON out in many ways, so this goes by the names of keys, roles and types, which
names.toml lists.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from protocols.wire.names import IN_LOGS, ROLES, TYPES, key_kinds, plain_name
from protocols.wire.speakers import Span, holds_model_words, is_model, is_tool_result, span_of

__all__ = [
    "MODEL_PARTS",
    "Json",
    "Part",
    "Path",
    "Piece",
    "Reading",
    "children_of",
    "copy_without",
    "is_cited",
    "key_kinds",
    "pieces",
    "plain_name",
    "put",
    "texts_of_part",
    "value_at",
]  # fmt: skip

Json: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]
Part: TypeAlias = Literal["prompt", "thinking", "steps", "answer", "tool_call", "other"]
"""A tool's result is part of the prompt. `steps` are reasoning that a log keeps apart from native thinking."""
MODEL_PARTS = ("thinking", "steps", "answer", "tool_call")


class Piece(NamedTuple):
    """A text, or JSON data such as a tool's arguments, with its place and its part.

    Whatever lies in no piece is of no known part.
    """

    path: Path
    part: Part
    value: Any
    form: Literal["content", "schema", "signature", "unreadable", "unknown"] = "content"
    """A `schema` describes tools or a format. An image or a sound is `unreadable`, and a new block `unknown`."""


_CIPHERTEXT = re.compile(r"[\w+/=.:-]+", re.ASCII)
_ENCRYPTED_TYPES = ("redactedthinking", "reasoningencrypted")
# The lists of names.toml whose keys hold the model's output. The first that a key is in gives its part.
_OUTPUT_KINDS: tuple[Part, ...] = ("thinking", "steps", "tool_call", "answer")
# These keys mean something in some objects, whether or not names.toml lists them.
_KEYS_READ_IN_CONTEXT = frozenset(("attributes", "data", "result", "source", "summary", "text", "value"))


class _Holder(NamedTuple):
    """What is known of a JSON object while its keys are read."""

    part: Part | None
    strings: Mapping[str, str]
    """Its values that are strings, by their plain keys."""
    in_request: bool
    """Whether a key such as `input` or `tools` means what it does in a request."""
    is_result: bool
    """Whether it is a tool's result, or a message of the prompt."""
    is_message: bool
    owns_output: bool
    """Whether a key such as `output` holds its own text. In a user's message in a log, that is the model's answer."""
    span: Span | None


class _Key(NamedTuple):
    """One key of a JSON object, with its value."""

    name: str
    """The key, without case and punctuation."""
    kinds: frozenset[str]
    """The lists of names.toml that it is in."""
    value: Any
    path: Path


@dataclass(frozen=True)
class Reading:
    """A way to find the pieces in JSON data. By default the data is taken for a provider's own request or reply."""

    searched: bool = False
    """For a log: messages are also looked for under unknown keys, and unknown blocks are read as best they can be."""
    fields: Mapping[str, Part] = field(default_factory=dict)
    """The part of what lies at other paths. A path is given as its plain keys, joined from the top down."""

    def pieces(self, node: Any, path: Path, part: Part | None, in_request: bool = True) -> Iterator[Piece]:
        """Yield the pieces of the data at `path`, in order.

        `part` is that of the object that holds it. Only `in_request` does a key such as `input` mean the prompt.
        """
        if isinstance(node, list):
            if self.searched and part == "prompt" and in_request and len(node) == 2 and is_model(node[0]):
                part = "answer"  # A turn as a pair of a role and a text.
            for index, item in enumerate(node):
                yield from self.pieces(item, (*path, index), part, in_request)
        elif isinstance(node, dict):
            yield from self._in_object(node, path, part, in_request)
        elif part and node not in (None, "") and not isinstance(node, bool):
            yield Piece(path, part, node)

    def _in_object(
        self, node: Json, path: Path, outer_part: Part | None, in_request: bool, span_holder: _Holder | None = None
    ) -> Iterator[Piece]:
        """Yield the pieces of an object, key by key. If no key is known, the object is one piece of `outer_part`.

        `span_holder` is the tracing span whose attributes these are, if they are.
        """
        strings = {plain_name(key): value for key, value in node.items() if isinstance(value, str)}
        role = _role_part(strings, node)
        block = _block_kind(strings.get("type"), outer_part)
        owns_output = True
        if self.searched:
            owns_output = (role == "prompt" or block == "result") and is_tool_result(node)
            if not owns_output:
                role, block = _drop_misleading_marks(role, block, strings)
            outer_part = _outer_part_in_log(node, path, outer_part, block, may_be_reply=in_request and not role)
        if node.get("thought") is True:
            block = "thinking"
        if outer_part and not role and (block == "unreadable" or (block is None and not self.searched)):
            yield Piece(path, outer_part, node, "unreadable" if block else "unknown")
            return
        part = _part_of_object(role, block, outer_part, path)
        is_result = block == "result" or (role == "prompt" and part == "prompt")
        is_call = in_request or "model" in strings or "messages" in node
        repeats_request = strings.get("object") == "response"
        in_request = repeats_request or (is_call and part in (None, "prompt") and not is_result)
        span = None
        if part is None and self.searched:
            span = span_holder.span if span_holder else span_of(node)
        holder = _Holder(part, strings, in_request, is_result, bool(role), owns_output, span)
        is_understood = bool(role or block)
        for key, child in node.items():
            child_pieces = self._under_key(key, child, (*path, key), holder)
            if child_pieces is not None:
                is_understood = True
                yield from child_pieces
            elif self.searched and isinstance(child, dict | list) and (is_understood or not outer_part):
                yield from self.pieces(child, (*path, key), None, in_request and "attributes" in child)
        if outer_part and node and not is_understood:
            yield Piece(path, outer_part, node)

    def _under_key(self, name: str, value: Any, path: Path, holder: _Holder) -> Iterator[Piece] | None:
        """Return the pieces under one key of an object, or None if the key tells nothing of what it holds."""
        if self.fields:
            joined_keys = "".join([plain_name(step) for step in path if isinstance(step, str)])
            if part := self.fields.get(joined_keys):
                return self.pieces(value, path, part, in_request=False)
        kinds = key_kinds(name)
        key_name = plain_name(name)
        if not (kinds or holder.span or key_name in _KEYS_READ_IN_CONTEXT):
            return None
        key = _Key(key_name, kinds, value, path)
        return (
            self._as_whole_value(key, holder)
            or self._as_input(key, holder)
            or self._as_output(key, holder)
            or self._as_wrapper(key, holder)
        )

    def _as_whole_value(self, key: _Key, holder: _Holder) -> Iterator[Piece] | None:
        """Read a key that holds a tool's arguments, a signature, a picture, citations or a schema. Otherwise None."""
        part = holder.part
        if "tool_arguments" in key.kinds or (part == "tool_call" and "arguments" in key.kinds):
            return _one_piece(key.path, "tool_call", key.value)
        if part and _is_signature(key, holder):
            return _one_piece(key.path, part, key.value, "signature")
        if part and "unreadable" in key.kinds:
            return _one_piece(key.path, part, key.value, "unreadable")
        if part == "answer" and "citations" in key.kinds:
            return _cited_pieces(key.value, key.path)
        may_describe_tools = holder.in_request or (self.searched and holder.is_message and part == "prompt")
        if may_describe_tools and _is_schema(key):
            return _one_piece(key.path, "prompt", key.value, "schema")
        if holder.span:
            return self._in_span(key, holder.span)
        return None

    def _as_input(self, key: _Key, holder: _Holder) -> Iterator[Piece] | None:
        """Read a key that holds a tool's result, a user's content, the prompt or a list of messages. Otherwise None."""
        part = holder.part
        if "result" in key.kinds:
            return _one_piece(key.path, "other" if part in MODEL_PARTS else "prompt", key.value)
        if holder.is_result and part:
            is_output = "answer" in key.kinds or key.name == "result"
            if "content" in key.kinds or key.name == "value" or (is_output and holder.owns_output):
                return self._in_content(key.value, key.path, part, holder.owns_output)
        if holder.in_request and "prompt" in key.kinds and not ("wrapper" in key.kinds and isinstance(key.value, dict)):
            return self.pieces(key.value, key.path, "prompt")
        if "messages" in key.kinds and isinstance(key.value, list):
            return self.pieces(key.value, key.path, part if part in MODEL_PARTS else "other", in_request=False)
        return None

    def _as_output(self, key: _Key, holder: _Holder) -> Iterator[Piece] | None:
        """Read a key that holds something that the model wrote, or the text of its holder. Otherwise None."""
        for part in _OUTPUT_KINDS:
            if part not in key.kinds or (part in ("thinking", "steps") and _is_setting(key.value)):
                continue
            # Inside a tool call, a key such as `output` is the tool's, and not the model's.
            is_of_tool = holder.part == "tool_call" and part != "tool_call"
            return self.pieces(key.value, key.path, "other" if is_of_tool else part, in_request=False)
        if holder.part and _holds_text(key, holder):
            return self.pieces(key.value, key.path, holder.part, in_request=False)
        if key.name == "text" and holder.in_request and isinstance(key.value, str):
            return self.pieces(key.value, key.path, "answer")
        return None

    def _as_wrapper(self, key: _Key, holder: _Holder) -> Iterator[Piece] | None:
        """Read a key that only wraps a request, a reply or a span's attributes. Otherwise None."""
        if not isinstance(key.value, dict):
            return None
        if key.name == "attributes" and not holder.part:
            return self._in_object(key.value, key.path, None, holder.in_request, holder)
        if "wrapper" not in key.kinds:
            return None
        keeps_part = holder.part and any(map(key_kinds, key.value))
        return self.pieces(key.value, key.path, holder.part if keeps_part else None, holder.in_request)

    def _in_span(self, key: _Key, span: Span) -> Iterator[Piece] | None:
        """Read a tracing span's input or output. None if the key is neither, or is read as it would be anywhere."""
        if span == "unknown":
            if key.name in IN_LOGS["span_inputs"]:
                return self.pieces(key.value, key.path, "other", in_request=False)
            return None
        if "prompt" in key.kinds:
            return _one_piece(key.path, "tool_call", key.value)
        if span == "tool" and key.name in IN_LOGS["span_outputs"]:
            return _one_piece(key.path, "prompt", key.value)
        if "answer" in key.kinds:
            return _one_piece(key.path, "other", key.value)
        return None

    def _in_content(self, node: Any, path: Path, part: Part, is_from_tool: bool) -> Iterator[Piece]:
        """Yield the pieces of what a user or a tool gave: blocks, or data whose keys mean nothing here."""
        if isinstance(node, list):
            for index, item in enumerate(node):
                yield from self._in_content(item, (*path, index), part, is_from_tool)
        elif isinstance(node, dict) and not is_from_tool and holds_model_words(node, by_keys=False):
            yield from self.pieces(node, path, None, in_request=False)
        elif isinstance(node, dict) and self.searched and "text" not in node:
            yield from _one_piece(path, part, node)
        else:
            yield from self.pieces(node, path, part, in_request=False)


def _drop_misleading_marks(
    role: Part | None, block: str | None, strings: Mapping[str, str]
) -> tuple[Part | None, str | None]:
    """Correct the role and the kind of block of an object in a log that no tool wrote."""
    if block == "result":
        block = None  # A type such as `model_output` only sounds like a tool's result.
    if role == "prompt" and any(map(_is_prompt_key, strings)):
        role = None  # This is a row about a call, and the role is that of the person who made it.
    return role, block


def _outer_part_in_log(
    node: Json, path: Path, outer_part: Part | None, block: str | None, may_be_reply: bool
) -> Part | None:
    """Correct the part that an object in a log inherits.

    What could be the model's words does not count as prompt, and a tool's result counts as prompt wherever it is.
    """
    if outer_part == "prompt" and may_be_reply and _may_be_the_models(node, path, block):
        outer_part = None
    if block == "result" and not outer_part:
        return "prompt"
    return outer_part


def _is_prompt_key(key: str) -> bool:
    return "prompt" in key_kinds(key)


def _may_be_the_models(node: Json, path: Path, block: str | None) -> bool:
    """Whether an object with no role, under a key that means the prompt, could hold the model's words all the same."""
    is_unknown_item = block is None and isinstance(path[-1], int)
    return is_unknown_item or (block in (None, "", "content") and holds_model_words(node))


def _is_schema(key: _Key) -> bool:
    """Whether a key of a request describes its tools, or the format of the reply as `text` does in Responses."""
    if key.name == "text" and isinstance(key.value, dict) and key.value.keys() <= {"format", "verbosity"}:
        return True
    return "schema" in key.kinds and not _has_calls(key.value)


def _is_setting(value: Any) -> bool:
    """Whether what stands under a key such as `reasoning` only turns reasoning on or configures it."""
    return isinstance(value, bool) or (isinstance(value, dict) and not value.keys() & {"text", "content"})


def _has_calls(tools: Any) -> bool:
    """Whether a list of tools holds calls. Some logs keep those under the key where a request describes its tools."""
    if isinstance(tools, list):
        return any(map(_has_calls, tools))
    if not isinstance(tools, dict):
        return False
    return bool(tools.keys() & {"arguments", "args", "input", "result"}) or _has_calls(tools.get("function"))


def _cited_pieces(node: Any, path: Path) -> Iterator[Piece]:
    """Yield the quoted texts, titles and signatures of an answer's citations, at any depth."""
    for step, child in children_of(node):
        if not isinstance(child, str):
            yield from _cited_pieces(child, (*path, step))
        elif isinstance(step, str) and "cited" in key_kinds(step):
            yield from _one_piece((*path, step), "answer", child)
        elif isinstance(step, str) and "signature" in key_kinds(step):
            yield from _one_piece((*path, step), "answer", child, "signature")


def _role_part(strings: Mapping[str, str], node: Json) -> Part | None:
    """The part that a message's role gives it, or None if the object is no message.

    Some logs give the role under `from` or `type`. `strings` are the object's strings, by their plain keys.
    """
    if role := strings.get("role"):
        return cast(Part, ROLES.get(plain_name(role), "other"))
    if "content" not in node and "value" not in node:
        return None
    speaker = plain_name(strings.get("from") or strings.get("type") or "")
    if speaker in ("toolresult", "function"):
        return None  # As types, these name blocks.
    return cast(Part | None, ROLES.get(speaker))


def _block_kind(block_type: str | None, outer_part: Part | None) -> str | None:
    """The list under `[types]` that a block's type is in. Empty if it has no type, and None if its type is unknown."""
    name = plain_name(block_type or "")
    if not name or (outer_part == "tool_call" and name in ("function", "custom")):
        return ""
    if name in TYPES:
        return TYPES[name]
    if name.endswith(("call", "tooluse")):
        return "tool_call"
    return "result" if name.endswith(("result", "output", "resulterror")) else None


def _part_of_object(role: Part | None, block: str | None, outer_part: Part | None, path: Path) -> Part | None:
    """Decide an object's part: by its kind of block, else by its role, else it is that of what holds it."""
    if block in ("thinking", "tool_call"):
        return cast(Part, block)
    part = role or outer_part
    if block == "result" and outer_part:
        part = "prompt"
    if part != "prompt" or outer_part not in MODEL_PARTS:
        return part
    # What a model wrote does not become the prompt by saying so, but an agent's output may list its whole history.
    is_in_history = len(path) > 1 and "messages" in key_kinds(str(path[-2]))
    return "prompt" if role and is_in_history else "other"


def _is_signature(key: _Key, holder: _Holder) -> bool:
    """Whether a key holds a signature or encrypted reasoning. One that is only called `signature` may be a person's."""
    is_encrypted = key.name == "data" and plain_name(holder.strings.get("type", "")) in _ENCRYPTED_TYPES
    is_signing = "signature" in key.kinds and (key.name != "signature" or holder.part == "thinking")
    return (is_signing or is_encrypted) and isinstance(key.value, str) and bool(_CIPHERTEXT.fullmatch(key.value))


def _holds_text(key: _Key, holder: _Holder) -> bool:
    """Whether a key holds the content of its object, as `text` does in any block and `summary` in reasoning."""
    if key.name == "source":
        return isinstance(key.value, dict)
    if "content" in key.kinds:
        return True
    if key.name == "summary":
        return holder.part == "thinking"
    if key.name == "data":
        return holder.strings.get("type") == "text"
    return key.name == "value" and holder.is_message


def _one_piece(path: Path, part: Part, value: Any, form: Any = "content") -> Iterator[Piece]:
    """Yield a value whole, as one piece, unless it is empty."""
    if value not in (None, "", [], {}):
        yield Piece(path, part, value, form)


def pieces(node: Any, part: Part | None = None, path: Path = ()) -> list[Piece]:
    """List the pieces of a provider's request or reply, in order. For a message or a block alone, give its `part`."""
    return [*Reading().pieces(node, path, part)]


def is_cited(piece: Piece) -> bool:
    """Whether a piece belongs to a citation, and not to the answer's own words."""
    return any(isinstance(step, str) and "citations" in key_kinds(step) for step in piece.path)


def texts_of_part(all_pieces: list[Piece], part: Part) -> list[str]:
    """Pick the texts of one part out of a reply's pieces, without what they cite."""
    texts = []
    for piece in all_pieces:
        if piece.part == part and piece.form == "content" and isinstance(piece.value, str) and not is_cited(piece):
            texts.append(piece.value)
    return texts


def children_of(node: Any) -> Iterable[tuple[str | int, Any]]:
    """The keys of an object or the indexes of a list, each with its value. Any other value has none."""
    if isinstance(node, dict):
        return node.items()
    if isinstance(node, list):
        return enumerate(node)
    return ()


def value_at(node: Any, path: Path) -> Any:
    """The value that stands at a path in JSON data."""
    for step in path:
        node = node[step]
    return node


def put(node: Any, path: Path, value: Any) -> None:
    """Replace what stands at a path."""
    value_at(node, path[:-1])[path[-1]] = value


def copy_without(node: Any, paths: Sequence[Path]) -> Any:
    """Copy JSON data, with None in place of the values at these paths. Only what lies above them is copied."""
    if () in paths:
        return None
    below: dict[str | int, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    if isinstance(node, dict) and below:
        return {key: copy_without(child, below.get(key, ())) for key, child in node.items()}
    if isinstance(node, list) and below:
        return [copy_without(child, below.get(place, ())) for place, child in enumerate(node)]
    return node
