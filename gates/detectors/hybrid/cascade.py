"""The hybrid detector: validated rules, then the tagger for what they leave, then what the prompt gives away."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from cachetools import LRUCache, cached

from gates.detectors.base import TURN_BREAK, Candidate, Detection, Query, QueryDetector, to_source_offsets
from gates.detectors.hybrid.policy import Policy, weigh
from gates.detectors.hybrid.reading import SentenceReader
from gates.detectors.hybrid.tagger import Tagger
from gates.detectors.rules.detector import Rules
from gates.pacing import allow_pause
from gates.readers.document import values_of
from gates.text.normalise import normalised
from gates.text.sentences import last_boundary
from gates.weights import PACKAGED_TAGGER, TAGGER_GRAPH, is_classifier
from protocols.pii import ALL_TYPES, tier

if TYPE_CHECKING:
    from gates.known.disguises import Disguises
from protocols.digests import text_digest

__all__ = ["Hybrid"]

_PromptValues: TypeAlias = tuple[tuple[tuple[str, str], float], ...]
"""Each type and spelling, with its score."""

_PROMPTS_REMEMBERED = 128
_TURNS_REMEMBERED = 16_384
_LONGEST_VALUE = 200
# A policy stretches each member's scores so that its threshold falls here.
_THRESHOLD = 0.5


class Hybrid(QueryDetector):
    """Finds candidates with three members, the rules, a tagger and the prompt's values, and weighs them by a policy."""

    slow = reads_prompts = True

    def __init__(self, tagger: Path, policy: Policy | None = None) -> None:
        """Load the members. `tagger` is the path of one of Sottovoce's taggers, or of any token classifier."""
        self._rules = Rules(with_tagger=True)
        self._policy = policy or Policy()
        self._disguises = lru_cache(_PROMPTS_REMEMBERED)(self._build_disguises)
        # An agent sends its whole history again with each turn.
        self._values_in_turn = cached(LRUCache(_TURNS_REMEMBERED), text_digest, threading.Lock())(self._find_values)
        self.types: Sequence[str] = ALL_TYPES
        self.light = tagger.is_file() or (tagger / TAGGER_GRAPH).is_file()
        if is_classifier(tagger):
            from gates.detectors.classifier import TokenClassifier

            classifier = TokenClassifier(tagger)
            self._reader = SentenceReader(classifier, simplifies=False)
            self.types = classifier.types
        else:
            self._reader = SentenceReader(Tagger(tagger), simplifies=True, is_packaged=tagger == PACKAGED_TAGGER)

    def use_cores(self, count: int) -> None:
        """Tag several sentences at once, which answers sooner for a little more work. Only an ONNX tagger can."""
        self._reader.threads = ThreadPoolExecutor(count) if self.light and count > 1 else None

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        """Answer each query with its candidates, scored so that the policy's thresholds fall on 0.5."""
        detections = []
        for query in queries:
            allow_pause()
            thresholds = self._policy.with_prompt if query.prompt.strip() else self._policy.without_prompt
            scored = (weigh(candidate, thresholds) for candidate in self._candidates(query))
            candidates = _drop_overruled([candidate for candidate in scored if candidate], len(query.text))
            unsettled_from = self._unsettled_from(query) if query.growing else None
            detections.append(Detection(candidates, unsettled_from=unsettled_from))
        return detections

    def raw_candidates(self, text: str, prompt: str) -> Iterator[Candidate]:
        """Every member's candidates in a whole text, before any policy. Their places are in their own values."""
        for query in (Query(text, prompt, kind="whole"), *_value_queries(text)):
            yield from self._candidates(query)

    def _candidates(self, query: Query) -> list[Candidate]:
        """Find the prompt's values in a `whole` text, or the rules' and the tagger's candidates in a value."""
        if query.kind == "whole":
            plain = normalised(query.text)
            matches = self._disguises(query.prompt).matches(plain.text)
            return to_source_offsets((match.candidate for match in matches), plain)
        by_rules = self._rules.candidates(query)
        length = len(query.text.strip())
        # The tagger has nothing to add to a labelled value that a rule covers whole.
        if query.keys and any(span.score >= _THRESHOLD and span.end - span.start >= length for span in by_rules):
            return by_rules
        return [*by_rules, *self._reader.candidates(query, by_rules)]

    def _unsettled_from(self, query: Query) -> int:
        """The first place in a growing text at which more text could change any member's findings."""
        plain = normalised(query.text)
        if query.kind == "whole":
            return plain.origin(self._disguises(query.prompt).unsettled_from(plain.text))
        last_sentence = plain.origin(last_boundary(plain.text, len(plain.text)))
        return min(self._rules.unsettled_from(query) or 0, last_sentence)

    def _build_disguises(self, prompt: str) -> "Disguises":
        """Build the matcher of all the values in a prompt, each with its highest score in any turn."""
        scores: dict[tuple[str, str], float] = {}
        for turn in prompt.split(TURN_BREAK):
            for value, score in self._values_in_turn(turn):
                scores[value] = max(score, scores.get(value, 0.0))
        return _disguises_of(tuple(scores.items()))

    def _find_values(self, turn: str) -> _PromptValues:
        """Find the personal values in one turn of a prompt."""
        values = []
        for query in _value_queries(turn):
            for candidate in _drop_overruled(self._candidates(query), len(query.text)):
                if candidate.end - candidate.start <= _LONGEST_VALUE:
                    spelling = normalised(query.text[candidate.start : candidate.end]).text
                    values.append(((candidate.type, spelling), candidate.score))
        return tuple(values)


@lru_cache(_PROMPTS_REMEMBERED)
def _disguises_of(values: _PromptValues) -> "Disguises":
    """The matcher of these values in any disguise. Prompts that hold the same values share one."""
    # These load a parser of dates, which a gate that is given no prompt never needs.
    from gates.known.disguises import Disguises
    from gates.known.variants import value_forms

    return Disguises(value_forms(*value, score) for value, score in values)


def _value_queries(text: str) -> Iterator[Query]:
    """Yield a query for each value of a text."""
    for value in values_of(text):
        yield Query(value.text, "", False, value.kind, value.keys, value.suspects, value.in_code)


def _drop_overruled(candidates: Sequence[Candidate], length: int) -> Sequence[Candidate]:
    """Drop weak candidates that lie within sure ones, and trim sure ones of tier A to what lies outside tiers B and C.

    So the name in a street's name stays a part of the address. `length` is that of the text.
    """
    if len(candidates) < 2:
        return candidates
    # Each has a 1 for every character that a sure candidate covers: any, or one of tier B or C.
    sure = bytearray(length)
    sensitive = bytearray(length)
    for candidate in candidates:
        if candidate.score >= _THRESHOLD:
            ones = b"\1" * (candidate.end - candidate.start)
            sure[candidate.start : candidate.end] = ones
            if tier(candidate.type) != "A":
                sensitive[candidate.start : candidate.end] = ones
    kept = []
    for candidate in candidates:
        if candidate.score < _THRESHOLD:
            if sure.find(0, candidate.start, candidate.end) >= 0:
                kept.append(candidate)
        elif tier(candidate.type) != "A":
            kept.append(candidate)
        else:
            start = sensitive.find(0, candidate.start, candidate.end)
            if start >= 0:
                end = sensitive.rfind(0, start, candidate.end) + 1
                kept.append(candidate._replace(start=start, end=end))
    return kept
