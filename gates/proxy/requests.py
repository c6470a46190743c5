"""Makes a caller's request ready for the upstream, and keeps what the reply will need."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gates.detectors.base import TURN_BREAK
from gates.known.values import Reach
from gates.proxy.config import ProxyConfig
from gates.proxy.hiding import Hider, Item, Screener
from gates.proxy.refusals import Protocol, Refusal, unreadable
from gates.proxy.seals import Seals
from gates.text.mask_format import type_in
from protocols.wire.pieces import Json, Path, Piece, at, pieces, put
from protocols.wire.tags import stretches

__all__ = ["Call", "loose_items"]

_IDS = (
    "id", "call_id", "tool_call_id", "tool_use_id", "item_id", "previous_response_id", "model", "object", "role",
    "type", "status", "finish_reason", "stop_reason", "system_fingerprint", "service_tier", "obfuscation", "phase",
    "format",
)  # fmt: skip
# Under these keys of a schema stand names that the protocol or the caller's code depends on.
_SCHEMA_NAMES = ("name", "type", "$ref", "$schema", "format", "server_label", "required")
_NAME = re.compile(r"[A-Za-z_$#][\w$#/.:-]*")
_RAW_TOKENS = ("logprobs", "top_logprobs", "prompt_logprobs", "return_token_ids", "echo")
# Keys under which the gate knows a value of each type again.
_TELLING_KEYS = {"name": "full_name", "secret": "password"}
_DATA = ("metadata", "user", "prediction", "prompt", "messages", "input", "content")
# The upstream needs these to reach a tool's server.
_CREDENTIALS = ("authorization", "authorization_token", "headers", "server_url", "url")
_KEYS_KEPT = 3


class Call:
    """One request and its reply. Nothing of it outlives the reply."""

    def __init__(self, config: ProxyConfig, protocol: Protocol, screener: Screener, secret: bytes, caller: bytes):
        self.config, self.protocol, self.screener, self.as_is = config, protocol, screener, config.requests == "as-is"
        self.hider = Hider(screener, caller, screener.gate.masks(exact=not self.as_is))
        # A sealed thought is only ever sent upstream, so it may outlast the caller's key. Sealed values may not.
        self.thoughts, self._ids = Seals(secret, b"thoughts"), Seals(secret, b"ids" + caller)
        self.values: dict[str, str] = {}
        """What the masks of the request stand for."""
        self.prompt = ""
        """What the model was told, if it saw the data."""
        self._unread: list[Item] = []
        self._unsealed: list[str] = []
        self._previous: str | None = None
        self._stored, self._sealed_ids = False, dict[str, str]()

    async def prepare(self, body: Json) -> None:
        """Change the request in place. Raises Refusal."""
        found = pieces(body)
        self._refuse_unreadable(body, found)
        earlier, signed = self._continue(body), await self._open_thoughts(body, found)
        loose = loose_items(body, [each.path for each in found], ids=True)
        found = [each for each in found if each.form != "signature" and each.path not in signed]
        for piece in found:
            self._reserve(piece)
        # The messages come last and in order, so that a new one renumbers nothing before it.
        placed = sorted([*((each.path, _item(each)) for each in found), *loose], key=lambda each: _order(body, each[0]))
        items = [item for _, item in placed]
        if self.as_is:
            self.prompt, self._unread = TURN_BREAK.join([*earlier, *(item.text() for item in items)]), items
            if self._stored:
                await self.learn_values()
            return
        schemas = {each.path for each in found if each.form == "schema"}
        for (path, item), hidden in zip(placed, await self.hider.hidden(items), strict=True):
            if path[-1] == "name" and hidden != item.value and isinstance(hidden, str):
                hidden = re.sub(r"\W+", "_", hidden).strip("_")  # A speaker's name may have no brackets.
            put(body, path, _with_names(item.value, hidden) if path in schemas else hidden)
        self.values = dict(self.hider.masks.spellings)
        if any(self.hider.holds_sensitive(text) for text in self._unsealed):
            raise _signed_refusal()

    async def learn_values(self) -> None:
        """Find the values of a request that was sent as it is. Following them into reasoning does not need this."""
        if unread := self._unread:
            self._unread = []
            await self.hider.hidden(unread)
            self.values = dict(self.hider.masks.spellings)

    def seal_id(self, response: Json) -> None:
        """A stored response's id carries its masks, so that `previous_response_id` can continue from it."""
        if self._stored and self.values and isinstance(own := response.get("id"), str):
            sealed = self._sealed_ids.get(own) or self._ids.seal([own, self.values], "resp_")
            response["id"] = self._sealed_ids[own] = sealed
        if self._previous and response.get("previous_response_id"):
            response["previous_response_id"] = self._previous

    def _refuse_unreadable(self, body: Json, found: Sequence[Piece]) -> None:
        for piece in found:
            if piece.form == "unreadable":
                raise unreadable(400, piece.path, piece.value)
        refused = ["background", "conversation", "audio"]
        refused += _RAW_TOKENS if self.as_is else ()
        asked = [name for name in refused if body.get(name)]
        asked += [each for each in body.get("include") or () if self.as_is and each == "message.output_text.logprobs"]
        if asked:
            raise Refusal(400, "unsupported", f"{asked[0]} would carry text past the gate. Leave it out.")

    def _continue(self, body: Json) -> list[str]:
        """Take over the masks of a stored response. Returns its values, each under a key that tells its type."""
        self._stored = self.protocol == "responses" and body.get("store") is not False
        if not (opened := self._ids.opened(body.get("previous_response_id"), "previous_response_id")):
            return []
        self._previous, told = body["previous_response_id"], []
        body["previous_response_id"], values = opened
        for label, spelling in values.items():
            kind = type_in(label)
            self.hider.masks.adopt(label, kind, spelling)
            told.append(json.dumps({_TELLING_KEYS.get(kind, kind): spelling}, ensure_ascii=False))
        return told

    async def _open_thoughts(self, body: Json, found: Sequence[Piece]) -> set[Path]:
        """Put back each signed thought that was masked. Returns the paths of all signed ones, which cannot change."""
        texts = {each.path[:-1]: each for each in found if (each.part, each.form) == ("thinking", "content")}
        signed = set()
        for piece in found:
            if piece.form == "signature" and piece.path[-1] == "signature" and (text := texts.get(piece.path[:-1])):
                signed.add(text.path)
                if opened := self.thoughts.opened(piece.value, "a thinking block's signature"):
                    put(body, piece.path, opened[0])
                    put(body, text.path, opened[1])
                elif not self.as_is:
                    self._unsealed.append(Item(text.value).text())
                    if not await self.hider.is_clean(self._unsealed[-1]):
                        raise _signed_refusal()
        return signed

    def _reserve(self, piece: Piece) -> None:
        """The masks in earlier reasoning are the proxy's own. Any other text that looks like one must stay apart."""
        text = _item(piece).text()
        if piece.part == "answer":
            text = "".join(each.text for each in stretches(text) if each.part == "answer")
        if piece.part != "thinking":
            self.hider.masks.reserve(text)


def _signed_refusal() -> Refusal:
    cause = "a signed thinking block holds personal data, and masking would void it. Leave it out."
    return Refusal(400, "signed_thinking", cause)


def _item(piece: Piece) -> Item:
    if piece.form == "schema":
        return Item(piece.value, reach=Reach.UNMISTAKABLE)
    return Item(piece.value, reach=Reach.ALL if piece.part in ("answer", "tool_call") else Reach.USUAL)


def _order(body: Json, path: Path) -> tuple[bool, int, int]:
    place = path[1] if len(path) > 1 and isinstance(path[1], int) else 0
    return path[0] in ("messages", "input"), [*body].index(str(path[0])), place


def loose_items(body: Json, placed: Sequence[Path], ids: bool) -> list[tuple[Path, Item]]:
    """All text that lies outside the placed pieces, such as metadata and fields that are new to us."""
    above, within = {path[:end] for path in placed for end in range(len(path))} | {()}, set(placed)

    def loose(path: Path) -> Iterator[tuple[Path, Item]]:
        node = at(body, path)
        keys = tuple(step for step in path if isinstance(step, str))[-_KEYS_KEPT:]
        if path in above:
            for step in node if isinstance(node, dict) else range(len(node)):
                if isinstance(step, str) and not _NAME.fullmatch(step):
                    raise unreadable(400 if ids else 502, (*path, step))
                yield from loose((*path, step))
        elif path not in within and _has_text(node, ids, keys[-1]) and not _is_tool_name(body, path):
            is_id = keys[-1] in _IDS and isinstance(node, str)
            if not (is_id and node.replace("_", "").isalpha()):
                yield (
                    path,
                    Item(node, keys, Reach.NONE if is_id else Reach.USUAL if keys[0] in _DATA else Reach.UNMISTAKABLE),
                )

    return [*loose(())]


def _has_text(node: Any, ids: bool, key: str) -> bool:
    """A request's numbers can be data too, unless they stand alone as settings do."""
    if isinstance(node, dict):
        return bool(ids and node) or any(_has_text(child, ids, name) for name, child in node.items())
    if isinstance(node, list):
        return bool(ids and node) or any(_has_text(child, ids, key) for child in node)
    return isinstance(node, str) and bool(node) and (ids or key not in _IDS)


def _is_tool_name(body: Json, path: Path) -> bool:
    return path[-1] == "name" and len(path) > 1 and at(body, path[:-1]).get("role") in (None, "tool", "function")


def _with_names(original: Any, hidden: Any, key: str = "") -> Any:
    """A masked schema with its own names, keys and numbers again. Descriptions, examples and choices stay masked."""
    if isinstance(original, dict) and original.get("type") in ("mcp", "url"):
        hidden = hidden | {name: original[name] for name in _CREDENTIALS if name in original}
    if isinstance(original, dict):
        return {
            name if _NAME.fullmatch(name) else masked_name: _with_names(child, masked, name)
            for (name, child), (masked_name, masked) in zip(original.items(), hidden.items(), strict=True)
        }
    if isinstance(original, list):
        return [_with_names(child, masked, key) for child, masked in zip(original, hidden, strict=True)]
    if isinstance(original, str):
        return original if key in _SCHEMA_NAMES and _NAME.fullmatch(original) else hidden
    return hidden if key in ("enum", "const", "default", "examples") else original
