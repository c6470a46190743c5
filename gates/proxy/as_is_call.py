"""A call whose request is sent as it is, and whose reasoning and answer are masked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from gates.detectors.base import TURN_BREAK
from gates.escaping.languages import Language
from gates.known.values import Reach
from gates.masking import Replacement
from gates.proxy.call import Call
from gates.proxy.conversation_values import ConversationValues
from gates.proxy.decisions import decisions_of
from gates.proxy.json_tokens import to_json
from gates.proxy.mask_table import Original
from gates.proxy.refusals import Protocol, Refusal
from gates.proxy.reply.filters import Filter, MaskingFilter
from gates.proxy.request.fields import BLOCK, Slot
from gates.proxy.request.history import History
from gates.proxy.services import Services
from gates.text.edits import edited
from gates.text.mask_format import type_in
from protocols.wire.pieces import Json, Path, Piece, children_of, value_at

__all__ = ["AsIsCall"]

# Each of these has the upstream return the reply's tokens beside its text.
_RAW_TOKENS = ("logprobs", "top_logprobs", "prompt_logprobs", "return_token_ids", "echo", "enable_response_messages")
# The gate finds an earlier value again if it is shown under a JSON key for its type. These types need another name.
_KEYS_BY_TYPE = {"name": "full_name", "secret": "password"}
_LABELS_AND_IDS = BLOCK["unchanged"] | BLOCK["opaque"] | {
    "id", "previous_response_id", "object", "finish_reason", "stop_reason", "system_fingerprint", "service_tier",
    "obfuscation", "provider", "resumption", "fallback_credit_token", "prompt_cache_key", "usage",
}  # fmt: skip


class AsIsCall(Call):
    """A call in the mode `as-is`: the model sees the data, and the caller sees masks."""

    refused_fields = (*Call.refused_fields, *_RAW_TOKENS)

    def __init__(self, services: Services, protocol: Protocol, caller: bytes) -> None:
        super().__init__(services, protocol, caller)
        self._masks = self._scanner.gate.masks()
        self._conversation = self._scanner.gate.conversation(masks=self._masks)
        self._texts: list[str] = []

    def _screen(self, body: Json, history: History, earlier_masks: Json) -> None:
        """Leave the request as it is, and show its texts to the gate, which will follow their values into the reply."""
        if "message.output_text.logprobs" in (body.get("include") or ()):
            raise Refusal(400, "unsupported", "logprobs would carry text past the gate. Leave it out.")
        earlier_values = []
        for label, entry in earlier_masks.items():
            kind = type_in(label)
            spelling = entry if isinstance(entry, str) else Original(*entry).value
            self._masks.adopt(label, kind, spelling)
            earlier_values.append(to_json({_KEYS_BY_TYPE.get(kind, kind): spelling}))
        slots = [slot for stretch in history.stretches for slot in stretch.slots]
        self._texts = [slot.text() for slot in (*slots, *history.end_user, *history.others)]
        self._conversation.tell(TURN_BREAK.join([*earlier_values, *self._texts]))
        if self._is_stored:
            # This numbers the request's values now, before the reply takes any number.
            self._saved_masks()

    @cached_property
    def _known(self) -> ConversationValues:
        """The request's values, for masking errors and unknown fields and for a stored response's id.

        They are found on first use, since following values into reasoning and the answer does not need them.
        """
        known = ConversationValues(self._scanner, self._caller)
        known.learn([(type_in(label), spelling) for label, spelling in self._masks.spellings.items()])
        for text in self._texts:
            values = self._scanner.find(text, self._caller).values
            known.learn(values)
            if self._is_stored:
                for kind, spelling in values:
                    self._masks.label(kind, spelling)
        return known

    def _saved_masks(self) -> Json:
        """Return the value behind each mask, to be kept with a stored response. This finds the request's values."""
        self._known.hand_on_index()
        return dict(self._masks.spellings)

    @property
    def passes_attachments(self) -> bool:
        return self.config.attachments == "pass"

    def text_filter(self, part: str) -> Filter:
        return MaskingFilter(self._conversation.masker(), self.log, part)

    def screen_arguments(self, text: str, language: Language | None = None) -> str:
        if not self.config.mask_tool_calls:
            return text
        return self.text_filter("tool_call").feed(text, last=True)

    def screen_json(self, text: str, part: str) -> str:
        if part == "tool_call":
            return self.screen_arguments(text)
        return self.text_filter(part).feed(text, last=True)

    def handle_item(self, item: Json) -> None:
        """Mask the summary in a compaction block.

        The upstream goes on from it, so the block carries it encrypted too.
        """
        summary = item.get("content")
        if item.get("type") in ("compaction", "compaction_delta") and isinstance(summary, str):
            item["content"] = self.text_filter("thinking").feed(summary, last=True)
            if item["content"] != summary:
                item["encrypted_content"] = self.thought_cipher.encrypt([item.get("encrypted_content"), summary])

    def change_rest(self, body: Json, others: Sequence[Piece], handled: Sequence[Path]) -> None:
        """Mask all other text of a reply or an event, since the model or the upstream may have put values anywhere."""
        # A block of a new kind has labels and ids of its own, so it is taken apart as the rest is.
        piece_paths = [piece.path for piece in others if piece.form != "unknown"]
        slots = [_slot_at(body, path) for path in piece_paths]
        covered = {*handled, *piece_paths}
        ancestors = {path[:end] for path in covered for end in range(len(path))}
        slots += _remaining_slots(body, (), ancestors | {()}, covered)
        for slot in slots:
            text = slot.text()
            scan = self._scanner.find(text, self._caller)
            if to_mask := self._known.replacements(text, scan, Reach.USUAL):
                slot.put(self._mask(text, to_mask))

    def screen_error(self, text: str) -> str:
        return self._mask(text, self._known.places_in(text, Reach.USUAL))

    def used_masks(self) -> Iterator[tuple[str, str]]:
        """Yield every mask that this call has numbered, for the counters. Only a reply is masked in this mode."""
        for label in list(self._masks.spellings):
            yield "reply", label

    def _mask(self, text: str, to_mask: Sequence[Replacement]) -> str:
        """Put masks in these places of a text, and log that."""
        edits = []
        for match in to_mask:
            edits.append(match.edit(self._masks.label(match.type, match.value)))
        self.log.add("reply", "other", decisions_of(to_mask))
        return edited(text, edits)


def _slot_at(body: Json, path: Path) -> Slot:
    """The slot of the data at a path, which the gate reads under the nearest key above it."""
    keys = [step for step in path if isinstance(step, str)]
    return Slot(value_at(body, path[:-1]), path[-1], "data", label=keys[-1])


def _remaining_slots(body: Json, path: Path, ancestors: set[Path], covered: set[Path]) -> Iterator[Slot]:
    """Yield slots for all text below `path` that is not `covered`, such as metadata and fields that are not known.

    Labels and ids are left out. `ancestors` are the paths that lead to covered ones.
    """
    node = value_at(body, path)
    if path and (path in covered or path[-1] in _LABELS_AND_IDS or _is_tool_name(body, path)):
        return
    if path in ancestors or (path[-1] != "metadata" and _has_label(node)):
        for step, _ in children_of(node):
            yield from _remaining_slots(body, (*path, step), ancestors, covered)
    elif _has_text(node):
        yield _slot_at(body, path)


def _has_label(node: Any) -> bool:
    """Whether data has, at any depth, a key that holds one of the protocol's labels or ids."""
    if isinstance(node, dict):
        return not _LABELS_AND_IDS.isdisjoint(node) or any(map(_has_label, node.values()))
    return isinstance(node, list) and any(map(_has_label, node))


def _has_text(node: Any) -> bool:
    """Whether data holds, at any depth, a string that is not empty."""
    if isinstance(node, dict):
        return any(map(_has_text, node.values()))
    if isinstance(node, list):
        return any(map(_has_text, node))
    return isinstance(node, str) and bool(node)


def _is_tool_name(body: Json, path: Path) -> bool:
    """Whether a path leads to a `name` that is a tool's, and not that of a message's speaker."""
    if path[-1] != "name" or len(path) == 1:
        return False
    return value_at(body, path[:-1]).get("role") in (None, "tool", "function")
