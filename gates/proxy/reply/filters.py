"""What becomes of one text of a reply as it arrives: it is masked, passed, or held until it is whole."""

from collections.abc import Callable
from typing import Protocol

from gates.proxy.decisions import CallLog, Decision
from gates.proxy.json_tokens import is_json
from gates.proxy.refusals import Refusal
from gates.streaming import StreamMasker
from protocols.errors import RunError
from protocols.runtime.blocking import run_without_event_loop
from protocols.wire.tags import TagReader

__all__ = ["Filter", "MaskingFilter", "PassingFilter", "RecordingFilter", "TaggedAnswerFilter", "WholeTextFilter"]


class Filter(Protocol):
    """Changes one text of a reply as it arrives."""

    def feed(self, text: str, last: bool) -> str:
        """Take the next bit of the text, and return what may be passed on by now. `last` ends the text."""


class PassingFilter:
    """Passes a text on as it comes."""

    def feed(self, text: str, last: bool) -> str:
        return text


class MaskingFilter:
    """Masks a text, and passes on each sentence once the gate has read it."""

    def __init__(self, masker: StreamMasker, log: CallLog, part: str) -> None:
        self._masker = masker
        self._log = log
        self._part = part
        self._released_length = 0

    def feed(self, text: str, last: bool) -> str:
        """Return the masked text that is settled by now, and log its findings. Raises Refusal if the gate fails."""
        try:
            piece = run_without_event_loop(self._masker.feed(text, last))
        except RunError:
            # A gate's own message may quote the text.
            raise Refusal(500, "gate_failed", "the gate failed or blocked the reply, so no more passes.") from None
        start = self._released_length
        decisions = [Decision(span.type, span.rule, start + span.start, start + span.end) for span in piece.findings]
        self._log.add("reply", self._part, decisions)
        self._released_length += len(piece.original)
        return piece.text


class RecordingFilter:
    """Wraps another filter, and calls `record` with all that it has passed on once the text has ended."""

    def __init__(self, inner: Filter, record: Callable[[str], None]) -> None:
        self._inner = inner
        self._record = record
        self._passed: list[str] = []

    def feed(self, text: str, last: bool) -> str:
        self._passed.append(self._inner.feed(text, last))
        if last:
            self._record("".join(self._passed))
        return self._passed[-1]


class TaggedAnswerFilter:
    """Filters an answer that may hold reasoning between tags. Each stretch gets a new filter for its part."""

    def __init__(self, new_filter: Callable[[str], Filter], opened: bool) -> None:
        self._new_filter = new_filter
        self._tags = TagReader(opened)
        self._filter: Filter | None = None

    def feed(self, text: str, last: bool) -> str:
        """Send each stretch through its filter, and pass the tags between them on as they are."""
        passed = []
        for part, stretch in self._tags.feed(text, last):
            if part == "tag":
                passed += [self._end_stretch(), stretch]
            else:
                self._filter = self._filter or self._new_filter(part)
                passed.append(self._filter.feed(stretch, last=False))
        if last:
            passed.append(self._end_stretch())
        return "".join(passed)

    def _end_stretch(self) -> str:
        """End the current stretch, and return what its filter still held back."""
        last_filter = self._filter
        self._filter = None
        return last_filter.feed("", last=True) if last_filter else ""


class WholeTextFilter:
    """Holds a text back until it is whole, and then applies `change` to all of it.

    A text that is to be JSON, as a tool's arguments are, counts as whole as soon as it parses.
    """

    def __init__(self, change: Callable[[str], str], is_to_be_json: bool) -> None:
        self._change = change
        self._is_to_be_json = is_to_be_json
        self._held = ""

    def feed(self, text: str, last: bool) -> str:
        self._held += text
        is_whole = self._is_to_be_json and text.rstrip().endswith("}") and is_json(self._held)
        if not (last or is_whole) or not self._held:
            return ""
        whole = self._held
        self._held = ""
        return self._change(whole)
