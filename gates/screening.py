"""Decides what to mask in a text's values, and reads the masked values again until nothing more is found."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gates.detectors.base import Blocked, Candidate, Detection, Query, carried_back, merged
from gates.overrides import Overrides
from gates.repeats import Repeats
from gates.text.edits import Edited, edited
from gates.text.mask_format import HIDDEN, MASK
from gates.text.values import Value

__all__ = ["Decision", "Method", "Screening"]

_MOST_READINGS = 12


@dataclass(frozen=True)
class Method:
    """How one gate looks at a text."""

    detect: Callable[[Sequence[Query]], Awaitable[Sequence[Detection]]]
    threshold: float
    overrides: Overrides
    by_value: bool
    """Whether the detector is given each value with its keys, and not the text as it is written."""
    reads_prompts: bool
    mask_types: Collection[str]
    """The types whose masks are known for what they are, in capitals."""


@dataclass
class Decision:
    """What was found in a stretch of text. Places count from the start of the whole text."""

    spans: dict[Value, list[Candidate]] = field(default_factory=dict)
    """What to mask in each value, in order, at places in the value's own text."""
    written: list[Candidate] = field(default_factory=list)
    """What was found in the text as it is written."""
    locates: bool = True
    open_from: float = float("inf")
    """In a growing text, nothing before this place can change."""

    def found(self) -> list[Candidate]:
        """All of it, in order."""
        spans = ((each, *value.span(each.start, each.end)) for value, found in self.spans.items() for each in found)
        return merged([*self.written, *(each._replace(start=start, end=end) for each, start, end in spans)])


class Screening:
    """One text's way through a gate's detector. It keeps the highest score, and the time taken."""

    def __init__(self, method: Method, held_blindly: int, repeats: Repeats) -> None:
        """So many characters of a growing text stay open if the detector cannot tell how many do."""
        self._method, self._held_blindly, self._repeats = method, held_blindly, repeats
        self.score = self.seconds = 0.0

    async def decide(
        self, text: str, start: int, values: Sequence[Value], prompt: str, growing: Value | bool
    ) -> Decision:
        """`text` starts at `start` and holds the values.

        If more is to come, `growing` is the value that it may extend, or true if there is none.
        """
        decision = Decision()
        await self._in_written(text, start, prompt, bool(growing), decision)
        spans = dict(_shared_out(decision.written, values))
        if self._method.by_value:
            unread = [value for value in values if value.text.strip()]
            for reading in range(_MOST_READINGS):
                new = await self._in_values(unread, spans, prompt, growing, decision, first=not reading)
                if not reading:
                    self._add_repeats(values, new, decision.open_from)
                    # What was found in the written text is hidden only now, so that the values are first read whole.
                    new = {value: new.get(value, []) for value in values if value in new or value in spans}
                for value, found in new.items():
                    spans[value] = merged([*spans.get(value, ()), *found])
                if not (unread := [*new]):
                    break
        decision.spans = {value: spans[value] for value in values if value in spans}
        return decision

    async def _in_written(self, text: str, start: int, prompt: str, growing: bool, decision: Decision) -> None:
        method, masks = self._method, self._masks_in(text)
        # A mask's length is kept here, since patterns and the prompt's values go by distances.
        blanked = edited(text, ((low, high, HIDDEN * (high - low)) for low, high in masks))
        found, open_from = method.overrides.search(blanked, growing)
        if not method.by_value or (method.reads_prompts and prompt.strip()):
            query = Query(blanked if method.by_value else text, prompt, growing, "whole")
            (detection,) = await self._detect([query])
            found += detection.candidates()
            decision.locates, open_from = detection.locates, min(open_from, self._open_from(query, detection))
        counted = self._counted(text, found)
        counted = merged(_outside(text, counted, masks) if decision.locates else counted)
        decision.written = [
            each._replace(
                start=start + each.start, end=start + each.end, identity=each.identity or text[each.start : each.end]
            )
            for each in counted
        ]
        decision.open_from = start + open_from if growing else decision.open_from

    async def _in_values(
        self,
        values: Sequence[Value],
        spans: dict[Value, list[Candidate]],
        prompt: str,
        growing: Value | bool,
        decision: Decision,
        first: bool,
    ) -> dict[Value, list[Candidate]]:
        """What is found in each value once its masks, and after the `first` reading its spans, are hidden."""
        views = {}
        for value in values:
            found_before = [] if first else [(each.start, each.end) for each in spans[value]]
            hidden = [*_apart(sorted([*self._masks_in(value.text), *found_before]))]
            views[value] = hidden, Edited(value.text, ((start, end, HIDDEN) for start, end in hidden))
        queries = [
            Query(view.text, prompt, value is growing, value.kind, value.keys, value.strays)
            for value, (_, view) in views.items()
        ]
        new = {}
        for (value, (hidden, view)), query, detection in zip(
            views.items(), queries, await self._detect(queries), strict=True
        ):
            if query.growing:
                open_from = value.start + view.origin(self._open_from(query, detection))
                decision.open_from = min(decision.open_from, open_from)
            # The written text was searched already, and a value differs from it only by its escapes and its edges.
            own = self._method.overrides.search(view.text, False)[0] if first and value.kind != "prose" else []
            found = self._counted(value.text, carried_back([*detection.candidates(), *own], view))
            if found := merged(_outside(value.text, found, hidden)):
                new[value] = found
        return new

    def _add_repeats(self, values: Sequence[Value], found: dict[Value, list[Candidate]], settled: float) -> None:
        for value, candidates in found.items():
            for each in candidates:
                if (end := value.span(each.start, each.end)[1]) <= settled:
                    self._repeats.remember(value.text[each.start : each.end], each, self, end)
        for value in values:
            again = [
                each
                for each, first in self._repeats.find(value.text, self)
                if value.span(each.start, each.end)[0] >= first
            ]
            if again := self._counted(value.text, again):
                found[value] = merged([*found.get(value, ()), *again])

    async def _detect(self, queries: Sequence[Query]) -> Sequence[Detection]:
        detections = await self._method.detect(queries) if queries else []
        self.seconds += sum(each.seconds or 0.0 for each in detections)
        if error := next((each.error for each in detections if each.error is not None), None):
            raise Blocked(error)
        return detections

    def _counted(self, text: str, found: list[Candidate]) -> list[Candidate]:
        wanted = self._method.overrides.wanted(text, found)
        self.score = max([self.score, *(each.score for each in wanted)])
        return [each for each in wanted if each.score >= self._method.threshold]

    def _open_from(self, query: Query, detection: Detection) -> int:
        return max(0, len(query.text) - self._held_blindly) if detection.open_from is None else detection.open_from

    def _masks_in(self, text: str) -> list[tuple[int, int]]:
        return [each.span() for each in MASK.finditer(text) if each[1] in self._method.mask_types]


def _apart(spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    reached = 0
    for start, end in spans:
        if end > reached:
            yield max(start, reached), end
            reached = end


def _outside(text: str, found: Iterable[Candidate], hidden: Sequence[tuple[int, int]]) -> Iterator[Candidate]:
    """The pieces of each candidate that are not hidden already, without the punctuation beside what is."""
    for each in found:
        inner = hidden[bisect_right(hidden, each.start, key=lambda span: span[1]) : bisect_left(hidden, (each.end,))]
        edges = [each.start, *(edge for span in inner for edge in span), each.end]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            while inner and start < end and not text[start].isalnum():
                start += 1
            while inner and start < end and not text[end - 1].isalnum():
                end -= 1
            if start < end:
                yield each._replace(start=start, end=end)


def _shared_out(found: Sequence[Candidate], values: Sequence[Value]) -> Iterator[tuple[Value, list[Candidate]]]:
    """Give each value its part of what was found in the written text. JSON's and a table's punctuation gets none."""
    for value in values if found else ():
        if not value.text:
            continue
        low, high = value.span(0, len(value.text))
        near = found[
            bisect_right(found, low, key=lambda each: each.end) : bisect_left(found, high, key=lambda each: each.start)
        ]
        parts = [
            each._replace(start=value.place(max(each.start, low)), end=value.place(min(each.end, high) - 1) + 1)
            for each in near
        ]
        if parts := merged(each for each in parts if value.text[each.start : each.end].strip()):
            yield value, parts
