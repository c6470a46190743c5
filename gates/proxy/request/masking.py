"""Masks a history so that it only grows: each stretch is masked from itself and those before it, never from later."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from gates.known.common_words import is_keyword
from gates.known.values import Reach
from gates.masking import Replacement, without_overlaps
from gates.pacing import allow_pause
from gates.proxy.conversation_values import ConversationValues
from gates.proxy.decisions import CallLog, decisions_of
from gates.proxy.json_tokens import tokens_of, unescape
from gates.proxy.mask_forms import MaskForm
from gates.proxy.mask_table import MaskTable, Original
from gates.proxy.model_texts import ModelTexts
from gates.proxy.refusals import Refusal, history_at_upstream
from gates.proxy.request.fields import Slot
from gates.proxy.request.history import Stretch
from gates.proxy.request.model_names import drop_model_names, names_the_model
from gates.proxy.request.schemas import drop_examples, split_names
from gates.proxy.scanning import Scan, Scanner
from gates.proxy.store import Store
from gates.text.edits import edited
from gates.text.mask_format import type_in
from protocols.digests import text_digest
from protocols.pii import tier
from protocols.wire.tags import stretches

__all__ = ["HistoryMasker", "Progress"]


@dataclass
class Progress:
    """What masking has gathered from the stretches so far."""

    table: MaskTable
    known: ConversationValues
    sources: list[str] = field(default_factory=list)
    """The texts with masks that the model may copy from, as it sees them."""
    literals: set[str] = field(default_factory=set)
    """What looks like a mask and is the caller's own text, such as a variable called EMAIL_1."""
    last_message_digest: bytes = b""
    """Stands for the last text that was said to the model, which tells its next turn from other turns."""
    is_model_named: bool | None = None
    """Whether the first stretch gives the model a name. None before that."""
    splits_names: bool = False
    """Whether each word of a name gets a mask of its own, because a tool takes a name in parts."""

    def copy(self) -> "Progress":
        """Make a copy from which masking can go on without changing this one."""
        table = self.table.copy()
        known = self.known.copy()
        return replace(self, table=table, known=known, sources=list(self.sources), literals=set(self.literals))


class HistoryMasker:
    """Masks the stretches of one request in place, in order, and keeps what restoring the reply will need."""

    def __init__(self, scanner: Scanner, store: Store, caller: bytes, table: MaskTable, log: CallLog) -> None:
        self.progress = Progress(table, ConversationValues(scanner, caller))
        self._scanner = scanner
        self._store = store
        self._log = log
        self._caller = caller
        self._is_last_stretch = False

    def model_texts(self) -> ModelTexts:
        """The record of the texts of the model's turn that follows what has been masked so far."""
        return ModelTexts(self._store, self.progress.table.digest() + self.progress.last_message_digest)

    def mask(self, stretch: Stretch, is_last: bool) -> None:
        """Mask the next stretch in place. The model's own texts go back to what it wrote. Raises Refusal."""
        self._is_last_stretch = is_last
        self.progress.splits_names |= stretch.asks_for_parts_of_names
        if self.progress.is_model_named is None:
            texts = (slot.text() for slot in stretch.slots if slot.use == "content")
            self.progress.is_model_named = any(map(names_the_model, texts))
        if not stretch.is_model_turn:
            self.mask_slots(stretch.slots)
            return
        model_texts = self.model_texts()
        unknown_slots = [slot for slot in stretch.slots if not self._put_back(slot, model_texts)]
        self.mask_slots(unknown_slots, is_model_turn=True)

    def mask_slots(self, slots: Sequence[Slot], is_model_turn: bool = False) -> None:
        """Mask texts that were sent together, in place. A value that is found in one is masked in all."""
        texts = [slot.text() for slot in slots]
        scans = [self._scan(slot, text) for slot, text in zip(slots, texts, strict=True)]
        literals_by_slot = []
        for slot, text, scan in zip(slots, texts, scans, strict=True):
            literals_by_slot.append(self._reserve_literals(slot, text, scan))
            self.progress.known.learn(scan.values)
            if not is_model_turn and (slot.form, slot.use) == ("text", "content"):
                self.progress.last_message_digest = scan.digest
        for slot, text, scan, literals in zip(slots, texts, scans, literals_by_slot, strict=True):
            to_mask = self._replacements(slot, text, scan, is_model_turn)
            if self.progress.splits_names:
                to_mask = list(split_names(text, to_mask))
            if slot.is_fixed:
                _refuse_if_personal(slot, scan, to_mask)
            elif to_mask or literals:
                self._log_decisions(slot, scan, to_mask)
                if literals:
                    to_mask = without_overlaps(text, [*to_mask, *literals])
                self._write_masks(slot, text, to_mask)

    def _put_back(self, slot: Slot, model_texts: ModelTexts) -> bool:
        """Turn a slot of the model's turn back into what the model wrote, if that is on record.

        Returns whether it is.
        """
        allow_pause()
        text = slot.text()
        key = (self._caller, model_texts.context, slot.form, slot.use, text_digest(text))
        recalled = self._scanner.cache.get(key, lambda: self._recall(slot, text, model_texts), lambda _: len(text))
        if recalled is None:
            if slot.use == "reference":
                raise history_at_upstream("an item_reference that does not follow from this history")
            return False
        written, forms = recalled
        if written != text:
            slot.put(written)
        for form in forms:
            self.progress.table.reserve(form.label)
            # A loose form such as EMAIL_1 that reached the caller was not restored, so it stays ordinary text.
            if slot.use != "thought" and not form.is_unmistakable:
                self.progress.literals.add(form.written)
        return True

    def _recall(self, slot: Slot, text: str, model_texts: ModelTexts) -> tuple[str, list[MaskForm]] | None:
        """Look up a text as the model wrote it, with what looked like masks in it when the caller got it.

        Returns None if it is not on record.
        """
        if slot.use == "thought":
            thoughts = [text]
            if slot.is_json:
                thoughts = [token.text for token in tokens_of(text) if not token.is_key]
            written = text if all(map(model_texts.has_thought, thoughts)) else None
        elif slot.is_json:
            written = model_texts.json_as_written(text)
        else:
            written = _answer_as_written(text, model_texts)
        if written is None:
            return None
        return written, list(self._scanner.mask_forms.find(text))

    def _scan(self, slot: Slot, text: str) -> Scan:
        """Scan a slot's text, and leave out the model's own name and the examples in a tool's description."""
        allow_pause()
        scan = self._scanner.find(text, self._caller)
        if self.progress.is_model_named and scan.replacements:
            scan = drop_model_names(text, scan)
        if slot.use == "description" and scan.replacements:
            kept = drop_examples(text, scan.replacements)
            values = [(replacement.type, replacement.value) for replacement in kept]
            return Scan(b"description" + scan.digest, kept, values, scan.mask_forms)
        return scan

    def _reserve_literals(self, slot: Slot, text: str, scan: Scan) -> list[Replacement]:
        """Keep what already looks like a mask in a text apart from the masks that will be given out.

        Returns replacements for those that are written exactly as masks, which get another number if theirs is taken.
        Masks in reasoning are the proxy's own, and stay as they are.
        """
        literals = []
        thoughts = _thoughts_in(text) if scan.mask_forms and slot.form == "text" else []
        for form in scan.mask_forms:
            if slot.use == "thought" or slot.is_fixed or any(form.start in thought for thought in thoughts):
                self.progress.table.reserve(form.label)
            elif form.written == form.label:
                self.progress.table.keep_literal(form.label)
                literals.append(Replacement(form.start, form.end, type_in(form.label), form.label))
            else:
                self.progress.table.reserve(form.label)
                self.progress.literals.add(form.written)
        return literals

    def _replacements(self, slot: Slot, text: str, scan: Scan, is_model_turn: bool) -> Sequence[Replacement]:
        """List what to mask in a slot. What the slot is for decides how readily known values are matched in it."""
        if slot.use in ("description", "schema data"):
            return self.progress.known.replacements(text, scan, Reach.UNMISTAKABLE)
        if not is_model_turn or slot.use == "thought":
            return self.progress.known.replacements(text, scan, Reach.USUAL)
        # Masks in the model's turn were restored for the caller, so any known value may stand here, even a common word.
        # A programming language's keyword is left, unless the gate itself found it.
        matches = self.progress.known.replacements(text, scan, Reach.ALL)
        return [match for match in matches if not is_keyword(match.value) or match in scan.replacements]

    def _log_decisions(self, slot: Slot, scan: Scan, to_mask: Sequence[Replacement]) -> None:
        """Log what is masked in a slot.

        An agent sends its history again with each turn, so an earlier stretch is logged only the first time.
        """
        if not self._log.is_on:
            return
        place = self._log.place_of(slot)
        key = ("logged", self._caller, scan.digest, place)
        first_call = self._scanner.cache.get(key, lambda: self._log.call_id, len)
        if self._is_last_stretch or first_call == self._log.call_id:
            self._log.add("request", place, decisions_of(to_mask))

    def _write_masks(self, slot: Slot, text: str, to_mask: Iterable[Replacement]) -> None:
        """Put masks into a slot, and keep the masked text as one that the model may copy from."""
        edits = []
        for match in to_mask:
            allow_pause()
            original = Original(text[match.start : match.end], match.value, match.quote)
            if slot.is_json:
                original = _drop_json_escapes(original)
            edits.append(match.edit(self.progress.table.label(match.type, original)))
        masked = edited(text, edits)
        slot.put(masked)
        if slot.is_json:
            self.progress.sources += [token.text for token in tokens_of(masked) if "[" in token.text]
        else:
            self.progress.sources.append(masked)


def _drop_json_escapes(original: Original) -> Original:
    """Take off an original the escapes of the JSON that carries it, which the model does not see.

    The quotation mark that goes around its mask is escaped in the same way.
    """
    written = unescape(original.written)
    if written is None:
        return original
    return Original(written, original.value, unescape(original.quote) or "")


def _thoughts_in(text: str) -> list[range]:
    """The ranges of a text that are reasoning between tags."""
    thoughts = []
    start = 0
    for part, section in stretches(text):
        if part == "thinking":
            thoughts.append(range(start, start + len(section)))
        start += len(section)
    return thoughts


def _answer_as_written(text: str, model_texts: ModelTexts) -> str | None:
    """Look up an answer, which may have reasoning between tags, as the model wrote it. None if it is not on record."""
    pieces = []
    for part, section in stretches(text):
        if part == "thinking" and section.strip() and not model_texts.has_thought(section):
            return None
        written = model_texts.as_written(section) if part == "answer" else section
        if written is None:
            return None
        pieces.append(written)
    return "".join(pieces)


def _refuse_if_personal(slot: Slot, scan: Scan, to_mask: Sequence[Replacement]) -> None:
    """Raise Refusal if a slot that cannot be changed holds personal data.

    A known value of the lowest tier, such as a name, does not count, since a model could have guessed it.
    """
    if not scan.replacements and all(tier(replacement.type) == "A" for replacement in to_mask):
        return
    if slot.use == "description":
        raise Refusal(
            400, "unreadable", "a key, a type or a role holds personal data, and cannot be masked. Rename it."
        )
    cause = "a signed thinking block holds personal data, and masking would void it. Leave it out."
    raise Refusal(400, "signed_thinking", cause)
