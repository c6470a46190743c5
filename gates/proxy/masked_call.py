"""A call whose request is masked, and whose answer and tool calls get their values back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from gates.escaping.languages import Language
from gates.known.values import Reach
from gates.masking import Replacement
from gates.proxy.call import Call
from gates.proxy.decisions import decisions_of
from gates.proxy.json_tokens import to_json, tokens_of
from gates.proxy.mask_table import MaskTable, UnorderedMasks
from gates.proxy.refusals import Protocol, Refusal, history_at_upstream
from gates.proxy.reply.arguments import ArgumentRestorer
from gates.proxy.reply.copies import Copies
from gates.proxy.reply.filters import Filter, MaskingFilter, PassingFilter, RecordingFilter
from gates.proxy.reply.restoring import Originals, RestoringFilter
from gates.proxy.request.checkpoints import Checkpoints
from gates.proxy.request.fields import BLOCK, REQUEST, Slot
from gates.proxy.request.history import History, Stretch
from gates.proxy.request.masking import HistoryMasker
from gates.proxy.request.pseudonyms import Pseudonyms
from gates.proxy.services import Services
from gates.text.edits import edited
from gates.text.mask_format import type_in
from protocols.wire.pieces import Json, Path, Piece, put

__all__ = ["MaskedCall"]

# A response repeats these fields of its request.
_ECHOED = ("instructions", "tools", "text", "prompt", "metadata", "user", "safety_identifier", "prompt_cache_key")


class MaskedCall(Call):
    """A call in the mode `masked`: the model sees masks, and the caller its own values."""

    def __init__(self, services: Services, protocol: Protocol, caller: bytes) -> None:
        super().__init__(services, protocol, caller)
        self._secret = services.secret + caller
        self._masker = HistoryMasker(services.scanner, services.store, caller, MaskTable(services.mask_key), self.log)
        self._pseudonyms = Pseudonyms(services.secret, services.mask_key)
        self._reasoning_masks = UnorderedMasks(self._secret)
        self._reasoning = self._scanner.gate.conversation(masks=self._reasoning_masks)
        self._model_texts = self._masker.model_texts()
        self._tools: Any = None
        self._echoed: dict[str, str] = {}
        """The request's fields that the response will repeat, as JSON, from before they were masked."""

    @property
    def _table(self) -> MaskTable:
        return self._masker.progress.table

    @cached_property
    def _originals(self) -> Originals:
        """What restoring needs to know of the request. It is not asked for until the request is masked."""
        progress = self._masker.progress
        copies = Copies(progress.sources, progress.table.originals)
        return Originals(progress.table.originals, progress.literals, self._scanner.mask_forms, copies)

    def _screen(self, body: Json, history: History, earlier_masks: Json) -> None:
        """Mask a request in place: its history in order, and then the fields that may change with each call."""
        if body.get("thread"):
            raise history_at_upstream("thread")
        if self.protocol == "responses":
            self._echoed = {name: to_json(body[name]) for name in _ECHOED if body.get(name)}
        self._tools = body.get("tools") or body.get("functions")
        self._table.adopt(earlier_masks)
        self._learn(earlier_masks)
        compacted = self._adopt_compacted(history)
        for slot in history.end_user:
            self._masker.progress.known.learn(self._pseudonymise(slot))
        self._mask_stretches(history.stretches, compacted)
        self._model_texts = self._masker.model_texts()
        self._masker.mask_slots(history.others)
        # The end user's fields are read again, for the values that the history has shown.
        for slot in (*history.end_user, *history.about_the_call):
            self._pseudonymise(slot)
        self._masker.progress.known.hand_on_index()

    def _mask_stretches(self, stretches: Sequence[Stretch], compacted: Mapping[int, Json]) -> None:
        """Mask a history, from its latest checkpoint on. `compacted` has the masks that become known at each index."""
        carried = json.dumps([self._table.is_counting, self._table.saved()]).encode()
        checkpoints = Checkpoints(self._scanner.states, self._masker.progress.known.digest() + carried, stretches)
        first_unmasked = checkpoints.resume(self._masker)
        for index in range(first_unmasked, len(stretches)):
            self._learn(compacted.get(index, {}))
            self._masker.mask(stretches[index], is_last=index == len(stretches) - 1)
        checkpoints.keep(self._masker)

    def _adopt_compacted(self, history: History) -> dict[int, Json]:
        """Go on with the masks that compaction blocks use. Returns them by the stretch from which they are known."""
        known_from: dict[int, Json] = {}
        for index, stretch in enumerate(history.stretches):
            # Where no turn of the model's precedes the block, the caller may have dropped what led up to it.
            is_first_turn = index <= 1
            for block in stretch.compactions:
                masks = self._carried.of_compaction(block)
                if masks is not None:
                    self._table.adopt(masks)
                    known_from.setdefault(0 if is_first_turn else index, {}).update(masks)
                elif is_first_turn and (self.protocol == "responses" or not history.opens_with_message):
                    # The summary may use any numbered mask, so none of those may be given to a new value.
                    self._table.stop_counting(self._secret)
        return known_from

    def _learn(self, masks: Json) -> None:
        """Count the values of these masks, which the table has adopted, among the conversation's known values."""
        originals = [(label, self._table.originals[label]) for label in masks]
        self._masker.progress.known.learn([(type_in(label), original.value) for label, original in originals])

    def _pseudonymise(self, slot: Slot) -> list[tuple[str, str]]:
        """Mask a field about the end user or the call. Returns the values that were in it."""
        text = slot.text()
        scan = self._scanner.find(text, self._caller)
        to_mask = self._masker.progress.known.replacements(text, scan, Reach.USUAL)
        # A random token in an id is the id itself, which the upstream may route by.
        is_id = slot.key in REQUEST["ids"] or (slot.key, self.protocol) == ("metadata", "messages")
        to_mask = [replacement for replacement in to_mask if not (is_id and replacement.type == "secret")]
        self._put_pseudonyms(slot, text, to_mask)
        return [(replacement.type, replacement.value) for replacement in to_mask]

    def _put_pseudonyms(self, slot: Slot, text: str, to_mask: Sequence[Replacement]) -> None:
        slot.put(self._pseudonyms.mask(text, to_mask))
        self.log.add("request", self.log.place_of(slot), decisions_of(to_mask))

    def _saved_masks(self) -> Json:
        return self._table.saved()

    def prepare_embeddings(self, body: Json, size: int) -> None:
        """Put pseudonyms in the texts to embed and in the request's other fields. Tokens are refused."""
        super().prepare_embeddings(body, size)
        texts = body.get("input")
        slots = []
        if isinstance(texts, list):
            slots = [Slot(texts, index) for index in range(len(texts))]
        elif isinstance(texts, str):
            slots = [Slot(body, "input")]
        if not slots or not all(isinstance(slot.holder[slot.key], str) for slot in slots):
            cause = "the input must be text, and not tokens. In LangChain, set check_embedding_ctx_length=False."
            raise Refusal(400, "unreadable", cause)
        # Each text is masked alone, so that its vector does not depend on its batch.
        for slot in slots:
            text = slot.text()
            self._put_pseudonyms(slot, text, self._scanner.find(text, self._caller).replacements)
        for name in body.keys() - REQUEST["unchanged"] - {"input"}:
            if isinstance(body[name], str | list | dict):
                self._pseudonymise(Slot(body, name, "data", label=name))

    def screen_header(self, content: str) -> str:
        slot = Slot([content], 0)
        self._pseudonymise(slot)
        return slot.text()

    @property
    def passes_attachments(self) -> bool:
        return self.config.attachment_policy != "refuse"

    def text_filter(self, part: str) -> Filter:
        """Make a filter that restores an answer, masks new values in reasoning, or passes any other text."""
        if part == "answer":
            return RestoringFilter(self._originals, self._model_texts.record)
        if part == "thinking":
            masking = MaskingFilter(self._reasoning.masker(), self.log, part)
            return RecordingFilter(masking, self._model_texts.record_thought)
        return PassingFilter()

    def screen_arguments(self, text: str, language: Language | None = None) -> str:
        restorer = ArgumentRestorer(self._originals, self._model_texts.record, self._tools)
        return restorer.restore(text, language)

    def screen_json(self, text: str, part: str) -> str:
        """Restore a tool call's input, or else send each string of the JSON through the filter of its part."""
        if part == "tool_call":
            return self.screen_arguments(text)
        edits = []
        for token in tokens_of(text):
            passed = self.text_filter(part).feed(token.text, last=True)
            if passed != token.text:
                edits.append((token.start, token.end, to_json(passed)))
        return edited(text, edits)

    def change_rest(self, body: Json, others: Sequence[Piece], handled: Sequence[Path]) -> None:
        """Give back the fields that a response repeats, and restore blocks of new kinds.

        Nothing is masked here: a model that saw only masks cannot have put the caller's values anywhere. What stays as
        it is gets recorded as the model's, so that it is not masked when the caller sends it back.
        """
        response = body.get("response", body)
        if isinstance(response, dict) and response.get("object") == "response":
            for name in self._echoed.keys() & response.keys():
                response[name] = json.loads(self._echoed[name])
        for piece in others:
            if piece.part == "prompt":
                continue
            text = to_json(piece.value)
            is_new_kind = piece.form == "unknown" and piece.part != "other" and BLOCK["opaque"].isdisjoint(piece.value)
            # A compacted history holds the caller's own messages, which it will send again.
            if is_new_kind or body.get("object") == "response.compaction":
                put(body, piece.path, json.loads(self.screen_json(text, "answer")))
            else:
                for token in tokens_of(text):
                    self._model_texts.record(token.text, [])

    def screen_error(self, text: str) -> str:
        return text

    def handle_item(self, item: Json) -> None:
        """Record an item's id, for a later `item_reference`, and a compaction block's summary and masks."""
        if isinstance(item.get("id"), str) and self._is_stored:
            self._model_texts.record(item["id"], [])
        if item.get("type") in ("compaction", "compaction_delta"):
            if isinstance(item.get("content"), str):
                self._model_texts.record_thought(item["content"])
            if item.get("content") or item.get("encrypted_content"):
                self._carried.keep_for_compaction(item, self._saved_masks())

    def save(self) -> None:
        super().save()
        self._model_texts.save()

    def used_masks(self) -> Iterator[tuple[str, str]]:
        for label in (*self._table.used.copy(), *self._pseudonyms.used.copy()):
            yield "request", label
        for label in list(self._reasoning_masks.spellings):
            yield "reply", label
