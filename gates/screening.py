"""Decides what to mask in a text's values, and reads the masked values again until nothing more is found."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gates.detectors.base import Blocked, Candidate, Detection, Query, merged, to_source_offsets
from gates.known.values import KnownValues, Reach
from gates.overrides import Overrides
from gates.pacing import allow_pause
from gates.text.edits import Edited, edited
from gates.text.labels import label_words
from gates.text.mask_format import HIDDEN, MASK
from gates.text.sentences import surrounding_sentences
from gates.text.values import Value
from protocols.pii import tier

__all__ = ["Decision", "Method", "Screening"]

_Span: TypeAlias = tuple[int, int]
_Spans: TypeAlias = dict[Value, list[Candidate]]

# Masking one value can expose another, so a text is read again. This bounds how often.
_MOST_READINGS = 12
# Keywords and identifiers are not worth a detector's time unless they have one of these.
_MAY_HOLD_A_VALUE = re.compile(
    r"""
      \d.*\d | [A-Za-z]{4}\d      # two digits, or a word with a digit
    | \w@                         # an email address
    | \w{19}                      # a long key
    | \w=(?:[A-Z]|[a-z]{6})       # a name that is assigned
    | /\w+/                       # a path
    | PRIVATE                     # a private key's first line
    | [ ]--?\w                    # a command's flag
    """,
    re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Method:
    """The settings with which one gate looks at a text: its detector, its threshold and the user's overrides."""

    name: str
    """What findings are credited to that name no rule."""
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

    spans: _Spans = field(default_factory=dict)
    """What to mask in each value, in order, at places in the value's own text."""
    verdicts: list[Candidate] = field(default_factory=list)
    """The candidates of a detector that cannot locate what it finds."""
    locates: bool = True
    unsettled_from: float = float("inf")
    """In a growing text, nothing before this place can change."""

    def in_source_order(self) -> list[Candidate]:
        """All the candidates at their places in the whole text, in order, with those that overlap joined."""
        candidates = list(self.verdicts)
        for value, in_value in self.spans.items():
            for candidate in in_value:
                start, end = value.span(candidate.start, candidate.end)
                candidates.append(candidate._replace(start=start, end=end))
        return merged(candidates)


class _View(NamedTuple):
    """A stretch of a value as a detector is shown it, with what is masked already hidden."""

    value: Value
    start: int
    text: Edited
    hidden: list[_Span]


class Screening:
    """Puts one text to a gate's detector, and decides what to mask. It keeps the highest score, and the time taken."""

    def __init__(self, method: Method, holdback: int, known: KnownValues) -> None:
        """Start on a text. Its last `holdback` characters stay unsettled if the detector cannot tell how many do."""
        self._method = method
        self._holdback = holdback
        self._known = known
        self.score = 0.0
        self.seconds = 0.0

    async def decide(
        self, text: str, start: int, values: Sequence[Value], prompt: str, goes_on: bool, growing: Value | None
    ) -> Decision:
        """Decide what to mask in the `values` of `text`, which begins at the place `start` of the whole text.

        If the text `goes_on`, more will follow, and may extend the value that is `growing`.
        """
        decision = Decision()
        written_candidates = await self._search_written_text(text, start, prompt, goes_on, decision)
        fields = self._method.overrides.fields
        if fields:
            values = [value for value in values if not fields.is_exempt(value)]
        spans = dict(_split_among_values(written_candidates, values))
        if fields:
            self._add_policy_fields(values, spans)
        if self._method.by_value:
            await self._search_values(
                [value for value in values if value.text.strip()], spans, prompt, growing, decision
            )
        decision.spans = {value: spans[value] for value in values if value in spans}
        return decision

    def _add_policy_fields(self, values: Sequence[Value], spans: _Spans) -> None:
        """Add to `spans` the fields that the policy always masks, whatever it allows."""
        for value in values:
            candidates = self._method.overrides.fields.candidates(value)
            unmasked = list(_parts_outside(value.text, candidates, self._masks_in(value.text)))
            if unmasked:
                _merge_into(spans, {value: unmasked})
                self.score = 1.0

    async def _search_written_text(
        self, text: str, start: int, prompt: str, growing: bool, decision: Decision
    ) -> list[Candidate]:
        """Find what needs no regard to syntax: the user's patterns, the prompt's values, and most models' spans.

        It also notes in `decision` where a growing text is unsettled, and whether the detector can locate.
        """
        method = self._method
        asks_detector = not method.by_value or (method.reads_prompts and bool(prompt.strip()))
        if growing:
            decision.unsettled_from = start + len(text)
        if not (asks_detector or method.overrides.searches):
            return []
        masks = self._masks_in(text)
        # A mask's length is kept here, since patterns and the prompt's values go by distances.
        blanked = edited(text, ((low, high, HIDDEN * (high - low)) for low, high in masks))
        candidates, unsettled_from = method.overrides.search(blanked, growing)
        if asks_detector:
            query = Query(blanked if method.by_value else text, prompt, growing, "whole")
            (detection,) = await self._detect([query])
            candidates += detection.candidates
            decision.locates = detection.locates
            unsettled_from = min(unsettled_from, self._unsettled_from(query, detection))
        if growing:
            decision.unsettled_from = start + unsettled_from
        candidates = self._above_threshold(text, candidates)
        if decision.locates:
            candidates = list(_parts_outside(text, candidates, masks))
        candidates = [span._replace(start=start + span.start, end=start + span.end) for span in merged(candidates)]
        decision.verdicts = [] if decision.locates else candidates
        return candidates

    async def _search_values(
        self, values: Sequence[Value], spans: _Spans, prompt: str, growing: Value | None, decision: Decision
    ) -> None:
        """Ask the detector about each value, and add to `spans` until the masked text would have no findings.

        The inner loop reads again around each new finding. The outer one then looks for the other places of the values
        found so far. Those come last, since hiding one could cut a longer finding in two.
        """
        # What was found in the written text is not hidden yet, so that the values are first read whole.
        views = [self._view(value, [], 0, len(value.text)) for value in values if _is_worth_reading(value)]
        new_spans = await self._read_views(views, prompt, growing, decision)
        self._add_own_matches(values, new_spans)
        for value, candidates in spans.items():
            new_spans[value] = [*new_spans.get(value, ()), *candidates]
        learned = KnownValues()
        matchers = [self._known]
        for _ in range(_MOST_READINGS):
            for _ in range(_MOST_READINGS):
                _merge_into(spans, new_spans)
                views = []
                for value, candidates in new_spans.items():
                    views += self._views_around(value, candidates, spans[value])
                new_spans = await self._read_views(views, prompt, growing, decision)
                if not new_spans:
                    break
            _merge_into(spans, new_spans)
            matchers.append(_learn_values(spans, learned))
            new_spans = self._find_known_values([matcher for matcher in matchers if matcher], values, spans)
            if not new_spans:
                return
            matchers.clear()
        _merge_into(spans, new_spans)

    def _view(self, value: Value, to_hide: Sequence[Candidate], start: int, end: int) -> _View:
        """Make the view of a value from `start` to `end`, in which its masks and the spans `to_hide` are hidden."""
        allow_pause()
        text = value.text[start:end]
        first = bisect_right(to_hide, start, key=lambda candidate: candidate.end)
        last = bisect_left(to_hide, end, key=lambda candidate: candidate.start)
        within = [(max(0, span.start - start), min(end, span.end) - start) for span in to_hide[first:last]]
        hidden = list(_without_overlaps(sorted([*self._masks_in(text), *within])))
        return _View(value, start, Edited(text, ((low, high, HIDDEN) for low, high in hidden)), hidden)

    def _views_around(
        self, value: Value, new_spans: Sequence[Candidate], all_spans: Sequence[Candidate]
    ) -> Iterator[_View]:
        """Yield views of the sentences near the new spans, since only those can read differently now."""
        for start, end in surrounding_sentences(value.text, [(span.start, span.end) for span in merged(new_spans)]):
            view = self._view(value, all_spans, start, end)
            if view.text.text.strip(HIDDEN):
                yield view

    async def _read_views(
        self, views: Sequence[_View], prompt: str, growing: Value | None, decision: Decision
    ) -> _Spans:
        """Ask the detector about each view, and note in `decision` what is unsettled. What is hidden is left out."""
        queries = []
        for value, start, text, _ in views:
            allow_pause()
            is_growing = value is growing and start + text.origin(len(text.text)) == len(value.text)
            queries.append(Query(text.text, prompt, is_growing, value.kind, value.keys, value.suspects, value.in_code))
        new_spans: _Spans = {}
        for view, query, detection in zip(views, queries, await self._detect(queries), strict=True):
            allow_pause()
            if query.growing:
                place = view.start + view.text.origin(self._unsettled_from(query, detection))
                decision.unsettled_from = min(decision.unsettled_from, view.value.span(place, place + 1)[0])
            if not detection.candidates:
                continue
            stretch = view.value.text[view.start : view.start + view.text.origin(len(query.text))]
            candidates = self._above_threshold(stretch, to_source_offsets(detection.candidates, view.text))
            for candidate in _parts_outside(stretch, candidates, view.hidden):
                moved = candidate._replace(start=view.start + candidate.start, end=view.start + candidate.end)
                new_spans.setdefault(view.value, []).append(moved)
        return new_spans

    def _add_own_matches(self, values: Sequence[Value], spans: _Spans) -> None:
        """Add the matches of the user's patterns and rules in each value, now that its escapes are decoded."""
        overrides = self._method.overrides
        if not overrides.searches:
            return
        for value in values:
            # Plain prose reads as it is written, and the written text was searched already.
            if value.kind == "prose" and not value.parent:
                continue
            view = self._view(value, [], 0, len(value.text))
            label = " ".join(label_words(value.keys[-1])) if value.keys else ""
            matches, _ = overrides.search(view.text.text, growing=False, label=label)
            matches = self._above_threshold(value.text, to_source_offsets(matches, view.text))
            unmasked = list(_parts_outside(value.text, matches, view.hidden))
            if unmasked:
                spans.setdefault(value, []).extend(unmasked)

    def _find_known_values(self, matchers: Sequence[KnownValues], values: Sequence[Value], spans: _Spans) -> _Spans:
        """Find the places of known values that `spans` does not cover yet."""
        if not matchers:
            return {}
        new_spans = {}
        for value in values:
            covered = [(span.start, span.end) for span in spans.get(value, ())]
            matches = [match for matcher in matchers for match in matcher.find_in(value, Reach.USUAL, covered)]
            if matches:
                matches = self._above_threshold(value.text, matches)
            if matches:
                new_spans[value] = matches
        return new_spans

    async def _detect(self, queries: Sequence[Query]) -> Sequence[Detection]:
        """Ask the detector, and add up its time. Raises Blocked if it failed on any query."""
        detections = await self._method.detect(queries) if queries else []
        for detection in detections:
            self.seconds += detection.seconds or 0.0
            if detection.error is not None:
                raise Blocked(detection.error)
        return detections

    def _above_threshold(self, text: str, candidates: list[Candidate]) -> list[Candidate]:
        """Keep the candidates that the user wants and that reach the threshold, and note the highest score."""
        wanted = self._method.overrides.drop_unwanted(text, candidates)
        self.score = max([self.score, *(candidate.score for candidate in wanted)])
        return [candidate for candidate in wanted if candidate.score >= self._method.threshold]

    def _unsettled_from(self, query: Query, detection: Detection) -> int:
        """The first place in a growing query that more text could change, by the detector's word or else by a guess."""
        if detection.unsettled_from is None:
            return max(0, len(query.text) - self._holdback)
        return detection.unsettled_from

    def _masks_in(self, text: str) -> list[_Span]:
        """The spans of the masks that a text holds already."""
        if "[" not in text:
            return []
        return [mask.span() for mask in MASK.finditer(text) if mask[1] in self._method.mask_types]


def _is_worth_reading(value: Value) -> bool:
    return value.kind != "syntax" or bool(value.suspects or _MAY_HOLD_A_VALUE.search(value.text))


def _merge_into(spans: _Spans, new_spans: _Spans) -> None:
    for value, candidates in new_spans.items():
        spans[value] = merged([*spans.get(value, ()), *candidates])


def _learn_values(spans: _Spans, learned: KnownValues) -> KnownValues:
    """Add the values in these spans to `learned`, and return a matcher of those that were new to it."""
    new_values = KnownValues()
    for value, candidates in spans.items():
        for candidate in candidates:
            entry = (candidate.type, value.text[candidate.start : candidate.end], candidate.score)
            if learned.add(*entry):
                new_values.add(*entry)
    return new_values


def _without_overlaps(spans: Iterable[_Span]) -> Iterator[_Span]:
    """Trim each of these ordered spans so that it starts where the ones before it have ended."""
    reached = 0
    for start, end in spans:
        if end > reached:
            yield max(start, reached), end
            reached = end


def _parts_outside(text: str, candidates: Iterable[Candidate], hidden: Sequence[_Span]) -> Iterator[Candidate]:
    """The pieces of each candidate that are not hidden already, without the punctuation beside what is."""
    for candidate in candidates:
        first = bisect_right(hidden, candidate.start, key=lambda span: span[1])
        hidden_within = hidden[first : bisect_left(hidden, (candidate.end,))]
        edges = [candidate.start, *(edge for span in hidden_within for edge in span), candidate.end]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            while hidden_within and start < end and not text[start].isalnum():
                start += 1
            while hidden_within and start < end and not text[end - 1].isalnum():
                end -= 1
            if start < end:
                yield candidate._replace(start=start, end=end)


def _split_among_values(
    candidates: Sequence[Candidate], values: Sequence[Value]
) -> Iterator[tuple[Value, list[Candidate]]]:
    """Give each value its part of what was found in the written text. Quotation marks and the like get none."""
    if not candidates:
        return
    for value in values:
        if not value.text:
            continue
        value_start, value_end = value.span(0, len(value.text))
        first = bisect_right(candidates, value_start, key=lambda candidate: candidate.end)
        last = bisect_left(candidates, value_end, key=lambda candidate: candidate.start)
        parts = []
        for candidate in candidates[first:last]:
            start, end = value.part_at(candidate.start, candidate.end)
            if value.kind == "syntax":
                parts += _trim_to_words(value.text, candidate._replace(start=start, end=end))
            elif value.text[start:end].strip():
                parts.append(candidate._replace(start=start, end=end))
        if parts:
            yield value, merged(parts)


def _trim_to_words(text: str, candidate: Candidate) -> list[Candidate]:
    """Trim the punctuation off a candidate that lies in syntax. The list is empty if nothing is left to mask."""
    words = re.compile(r"\w(?:.*\w)?", re.DOTALL).search(text, candidate.start, candidate.end)
    if not words:
        return []
    # An identifier is no name, even if the prompt has such a one.
    if candidate.member == "prompt" and tier(candidate.type) == "A" and " " not in words[0]:
        return []
    return [candidate._replace(start=words.start(), end=words.end())]
