"""Masks a text as it arrives, holding back only the tail that could still become a finding."""

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gates.detectors.base import Blocked, Candidate
from gates.known.values import KnownValues
from gates.masking import MaskWriter
from gates.masks import Masks
from gates.readers.base import LONGEST_VALUE
from gates.readers.document import Document, joined_prose
from gates.restoring import UndoLog
from gates.screening import Decision, Method, Screening
from gates.text.edits import Edit, edited
from gates.text.sentences import last_boundary
from gates.text.values import Value
from protocols.errors import RunError
from protocols.records import Finding

__all__ = ["LOOK_AHEAD", "MAX_CHARACTERS", "Released", "StreamMasker"]

MAX_CHARACTERS = LONGEST_VALUE
LOOK_AHEAD = 8192
"""The most prose that is held back, and so the longest sentence or value that a stream is sure to see whole."""

# So much of what has been released is kept, since it may announce a value that follows.
_CONTEXT = 320
# So much is held back for a detector that cannot tell what more text would change.
_HOLDBACK = 256
# Nothing can be settled by a chunk that has none of these.
_ENDING = re.compile(r"""[\r\n.!?。！？"'\]}>]""")  # noqa: RUF001


class Released(NamedTuple):
    """A piece as it may be shown, as it was, and its findings, whose offsets count from the piece's start."""

    text: str
    original: str
    findings: tuple[Finding, ...]
    locates: bool = True


_NOTHING = Released("", "", ())


class StreamMasker:
    """Masks one text, which it is given whole or in pieces. Places count from the start of the text."""

    def __init__(
        self,
        method: Method,
        prompt: Callable[[], str],
        masks: Masks,
        known: KnownValues,
        undo_log: UndoLog | None = None,
    ) -> None:
        self.screening = Screening(method, _HOLDBACK, known)
        self.undo_log = undo_log
        self._method = method
        self._prompt = prompt
        self._masks = masks
        self._known = known
        self._writer = MaskWriter(masks)
        self._document = Document()
        self._text = ""
        """What is held, after some context that has been released."""
        self._start = 0
        """The place at which `_text` starts."""
        self._released = 0
        """The place up to which the text has been released."""
        self._values: list[Value] = []
        self._unread_length = 0
        """How much of the text's end the document has not been fed."""

    async def feed(self, chunk: str, last: bool = False) -> Released:
        """Take in a chunk, and release what is settled. Raises RunError, and releases nothing, if the gate blocks."""
        try:
            if last:
                piece = self.release(await self.decide(chunk))
            else:
                piece = await self._release_settled(chunk)
        except Blocked as error:
            raise RunError(f"The gate blocked the rest of the text: {error}.") from error
        if piece.findings and not piece.locates:
            raise RunError("The gate blocked the rest of the text: it holds personal data.")
        return piece

    async def decide(self, last_chunk: str) -> Decision:
        """End the text, and decide on all that is held. Raises Blocked if the gate fails."""
        self._text += last_chunk
        self._unread_length += len(last_chunk)
        self._read_values(last=True)
        if self._end == self._released:
            return Decision()
        return await self._decide(joined_prose(self._values))

    def release(self, decision: Decision, is_ambiguous: Callable[[str], bool] | None = None) -> Released:
        """Mask the rest of a text that has ended. If the result `is_ambiguous`, each spelling gets its own mask."""
        edits = self._edits(self._end, decision, apart=False)
        if edits and is_ambiguous and is_ambiguous(edited(self._held(self._end), edits)):
            edits = self._edits(self._end, decision, apart=True)
        return self._release(self._end, decision, edits)

    @property
    def _end(self) -> int:
        return self._start + len(self._text)

    def _held(self, end: int) -> str:
        """The text that is held back, up to this place."""
        return self._text[self._released - self._start : end - self._start]

    async def _release_settled(self, chunk: str) -> Released:
        """Take in a chunk that is not the last, and release as much as no later text can change."""
        self._text += chunk
        self._unread_length += len(chunk)
        just_before_chunk = max(0, len(self._text) - len(chunk) - 1)
        if self._unread_length <= LOOK_AHEAD and not _ENDING.search(self._text, just_before_chunk):
            return _NOTHING
        self._read_values(last=False)
        end = self._document.position
        if end == self._released:
            return _NOTHING
        values = joined_prose(self._values)
        growing = self._growing_prose(values, end)
        # The detector is not asked if nothing could be released even with no findings.
        if self._settled_cut(end, [], values, growing) == self._released and end - self._released <= LOOK_AHEAD:
            return _NOTHING
        # What the readers still wait on may hold a value that stands in the text before it too.
        all_values = self._with_pending_values(values)
        still_growing = None
        if growing:
            still_growing = next((value for value in all_values if _continues(value, growing)), None)
        decision = await self._decide(all_values, goes_on=True, growing=still_growing)
        cut = self._settled_cut(min(end, decision.unsettled_from), decision.in_source_order(), values, growing)
        if end - cut > LOOK_AHEAD:
            decision = await self._decide(values)
            cut = self._forced_cut(end - _HOLDBACK, decision.in_source_order(), values)
        return self._release(cut, decision, self._edits(cut, decision, apart=False))

    def _read_values(self, last: bool) -> None:
        """Give the readers the text that they have not seen, and keep the values that they complete."""
        unread = self._text[len(self._text) - self._unread_length :]
        self._unread_length = 0
        self._masks.reserve(self._text[-len(unread) - _CONTEXT :])
        self._values += self._feed_readers(self._document, unread, last)
        if self._end - self._document.position > MAX_CHARACTERS - LOOK_AHEAD:
            raise Blocked(f"one of its values or rows is over the limit of {MAX_CHARACTERS:,} characters")

    def _feed_readers(self, document: Document, chunk: str, last: bool) -> list[Value]:
        """Feed a chunk to a document. If a reader fails, the text is blocked, without a message that could quote it."""
        try:
            with self._method.overrides.fields.known_to_readers():
                return document.feed(chunk, last)
        except Exception as error:
            raise Blocked(f"the text could not be read ({type(error).__name__})") from error

    def _with_pending_values(self, values: list[Value]) -> list[Value]:
        """These values, and those that are unread or await their labels, as they would be if the text ended here."""
        awaiting = [value for value in self._values if value.awaits_label]
        if not self._method.by_value or (self._document.position == self._end and not awaiting):
            return values
        document, awaiting = copy.deepcopy((self._document, awaiting))
        return [*joined_prose([*self._values, *self._feed_readers(document, "", last=True)]), *awaiting]

    def _growing_prose(self, values: Sequence[Value], end: int) -> Value | None:
        """The prose that the next characters may continue."""
        newest = values[-1] if values else None
        if newest and self._document.in_prose and _is_prose(newest) and newest.end == end:
            return newest
        return None

    async def _decide(self, values: Sequence[Value], goes_on: bool = False, growing: Value | None = None) -> Decision:
        """Decide what to mask in these values, and in the text as far as the readers have come."""
        text = self._text[: self._document.position - self._start]
        return await self.screening.decide(text, self._start, values, self._prompt(), goes_on, growing)

    def _settled_cut(
        self, limit: float, candidates: Sequence[Candidate], values: Sequence[Value], growing: Value | None
    ) -> int:
        """The last place up to `limit` that is inside no finding, and between two values or two sentences."""
        cut = int(min([limit, *(value.extent()[0] for value in values if value.awaits_label)]))
        previous_cut = None
        while cut != previous_cut:
            previous_cut = cut
            for value in reversed(values):
                start, end = value.extent()
                if start < cut and (cut < end or value is growing):
                    cut = _sentence_start(value, cut) if _is_prose(value) else start
            cut = min((span.start for span in candidates if span.start < cut < span.end), default=cut)
        return max(cut, self._released)

    def _forced_cut(self, limit: int, candidates: Sequence[Candidate], values: Sequence[Value]) -> int:
        """Choose a cut near `limit` when too much is held back: between words, and inside no value or finding."""
        space = self._text.rfind(" ", limit - self._start - _HOLDBACK, limit - self._start)
        cut = limit if space < 0 else self._start + space + 1
        uncuttable = [value.extent() for value in values if not _is_prose(value)]
        uncuttable += [(span.start, span.end) for span in candidates]
        for start, end in sorted(uncuttable):
            if start < cut < end:
                cut = end
        return min(cut, self._document.position)

    def _spans_up_to(self, cut: int, decision: Decision) -> dict[Value, list[Candidate]]:
        """Each value's spans, trimmed to the stretch between what was released and the cut."""
        spans = {}
        for value, candidates in decision.spans.items():
            first, last = value.part_at(self._released, cut)
            within = [span for span in candidates if span.end > first and span.start < last]
            spans[value] = [span._replace(start=max(first, span.start), end=min(last, span.end)) for span in within]
        return spans

    def _edits(self, cut: int, decision: Decision, apart: bool) -> list[Edit]:
        """The edits up to the cut, at places that count from the end of what was released."""
        renumbered = self._writer.renumber_clashes(self._held(cut), self._released)
        edits = self._writer.edits(self._spans_up_to(cut, decision), apart)
        edits += [edit for edit in renumbered if not _overlaps_any(edit, edits)]
        return sorted((start - self._released, end - self._released, new) for start, end, new in edits)

    def _release(self, cut: int, decision: Decision, edits: Sequence[Edit]) -> Released:
        """Apply the edits to the held text up to the cut, learn the values in it, and let go of it."""
        original = self._held(cut)
        text = edited(original, edits)
        findings = []
        for span in decision.in_source_order():
            if (span.end > self._released and span.start < cut) or not decision.locates:
                start = max(0, span.start - self._released)
                end = min(cut, span.end) - self._released
                rule = span.rule or span.member or self._method.name
                findings.append(Finding(type=span.type, start=start, end=end, score=span.score, rule=rule))
        for value, candidates in self._spans_up_to(cut, decision).items():
            for span in candidates:
                self._known.add(span.type, value.text[span.start : span.end], span.score)
        if self.undo_log:
            self.undo_log.add(original, edits, text)
        self._drop_released(cut)
        return Released(text, original, tuple(findings), decision.locates)

    def _drop_released(self, cut: int) -> None:
        """Drop the text and the values before the cut, but for some context, which starts at a sentence if it can."""
        self._released = cut
        context_start = max(0, cut - self._start - _CONTEXT)
        dropped_length = last_boundary(self._text, context_start, max(0, context_start - _CONTEXT))
        self._text = self._text[dropped_length:]
        self._start += dropped_length
        kept = []
        for value in self._values:
            end = value.extent()[1]
            if _is_prose(value):
                if end > self._start:
                    start = max(value.start, self._start)
                    kept.append(replace(value, text=value.text[start - value.start :], start=start))
            elif end > cut or (value.kind == "prefix" and value.start >= self._start):
                kept.append(value)
        self._values = kept


def _overlaps_any(edit: Edit, others: Sequence[Edit]) -> bool:
    start, end, _ = edit
    return any(other_start < end and start < other_end for other_start, other_end, _ in others)


def _is_prose(value: Value) -> bool:
    """Whether a value is plain prose of the source, and not prose inside another value."""
    return value.kind == "prose" and not value.parent


def _continues(value: Value, prose: Value) -> bool:
    """Whether a value is this prose, perhaps with more joined to its end."""
    return _is_prose(value) and value.start == prose.start


def _sentence_start(prose: Value, limit: int) -> int:
    """The place in the source of the last start of a sentence in this prose, at or before `limit`."""
    start = last_boundary(prose.text, prose.part_at(prose.start, limit)[1])
    return prose.span(0, start)[1] if start else prose.start
