"""The hybrid detector: validated rules, then the tagger for what they leave, then what the prompt gives away."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from gates.detectors.base import TURN_BREAK, Candidate, Detection, Query, QueryDetector, carried_back, detection_of
from gates.detectors.hybrid.policy import Policy, weighed
from gates.detectors.hybrid.reading import SentenceReader
from gates.detectors.hybrid.regrouped import REGROUPED
from gates.detectors.hybrid.tagger import Tagger
from gates.detectors.rules.detector import Rules
from gates.text.normalise import normalised
from gates.text.sentences import last_boundary
from gates.text.structure import values_of
from gates.weights import TAGGER_GRAPH, is_classifier
from protocols.pii import ALL_TYPES, tier

if TYPE_CHECKING:
    from gates.detectors.hybrid.prompt_values import Trail

__all__ = ["Hybrid"]

_PROMPTS_REMEMBERED, _TURNS_REMEMBERED = 128, 16_384
_LONGEST_VALUE = 200


class Hybrid(QueryDetector):
    """Each member's candidates are weighed by the policy."""

    slow = reads_prompts = True

    def __init__(self, tagger: Path, policy: Policy | None = None) -> None:
        """`tagger` is one of Sottovoce's, or any token classifier's folder."""
        self._rules, self._policy = Rules(guess=False, more=REGROUPED), policy or Policy()
        self._trail = lru_cache(_PROMPTS_REMEMBERED)(self._new_trail)
        # An agent sends its whole history again with each turn.
        self._in_turn = cached(LRUCache(_TURNS_REMEMBERED), _digest, threading.Lock())(self._values_in)
        self.types: Sequence[str] = ALL_TYPES
        self.light = tagger.is_file() or (tagger / TAGGER_GRAPH).is_file()
        if is_classifier(tagger):
            from gates.detectors.classifier import TokenClassifier

            self._reader = SentenceReader(classifier := TokenClassifier(tagger), simplifies=False)
            self.types = classifier.types
        else:
            self._reader = SentenceReader(Tagger(tagger), simplifies=True)

    def use_cores(self, count: int) -> None:
        """Answer sooner, for a little more work. Only a light tagger can be run on several sentences at once."""
        self._reader.threads = ThreadPoolExecutor(count) if self.light and count > 1 else None

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        detections = []
        for query in queries:
            thresholds = self._policy.with_prompt if query.prompt.strip() else self._policy.without_prompt
            counted = [each for candidate in self._candidates(query) if (each := weighed(candidate, thresholds))]
            open_from = self._open_from(query) if query.growing else None
            detections.append(detection_of(_without_overruled(counted, len(query.text)), open_from))
        return detections

    def suspected(self, text: str, prompt: str) -> Iterator[Candidate]:
        """Every member's candidates in a whole text, before any policy. Their places are in their own values."""
        for query in (Query(text, prompt, kind="whole"), *_queries(text)):
            yield from self._candidates(query)

    def _candidates(self, query: Query) -> list[Candidate]:
        if query.kind == "whole":
            plain = normalised(query.text)
            return carried_back(self._trail(query.prompt).candidates(plain.text), plain)
        ruled = self._rules.candidates(query)
        if query.keys and any(each.score >= 0.5 and each.end - each.start >= len(query.text.strip()) for each in ruled):
            return ruled
        return [*ruled, *self._reader.candidates(query, ruled)]

    def _open_from(self, query: Query) -> int:
        plain = normalised(query.text)
        if query.kind == "whole":
            return plain.origin(self._trail(query.prompt).open_from(plain.text))
        return min(self._rules.open_from(query) or 0, plain.origin(last_boundary(plain.text, len(plain.text))))

    def _new_trail(self, prompt: str) -> "Trail":
        scores: dict[tuple[str, str], float] = {}
        for turn in prompt.split(TURN_BREAK):
            for key, score in self._in_turn(turn):
                scores[key] = max(score, scores.get(key, 0.0))
        return _trail_of(tuple(scores.items()))

    def _values_in(self, turn: str) -> tuple[tuple[tuple[str, str], float], ...]:
        return tuple(
            ((each.type, normalised(query.text[each.start : each.end]).text), each.score)
            for query in _queries(turn)
            for each in _without_overruled(self._candidates(query), len(query.text))
            if each.end - each.start <= _LONGEST_VALUE
        )


@lru_cache(_PROMPTS_REMEMBERED)
def _trail_of(values: tuple[tuple[tuple[str, str], float], ...]) -> "Trail":
    # These load a list of word frequencies, which a gate that is given no prompt never needs.
    from gates.detectors.hybrid.prompt_values import Trail
    from gates.detectors.hybrid.variants import known

    return Trail(known(*key, score) for key, score in values)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _queries(text: str) -> Iterator[Query]:
    return (Query(each.text, "", False, each.kind, each.keys, each.strays) for each in values_of(text))


def _without_overruled(candidates: Sequence[Candidate], length: int) -> Iterable[Candidate]:
    """The name inside a street's is part of the address, and a weak guess at a sure span adds nothing."""
    taken, sure = bytearray(length), bytearray(length)
    for each in candidates:
        if each.score >= 0.5:
            for marks in (sure, taken) if tier(each.type) != "A" else (sure,):
                marks[each.start : each.end] = b"\1" * (each.end - each.start)
    for each in candidates:
        marks = sure if each.score < 0.5 else taken if tier(each.type) == "A" else bytearray()
        if not marks:
            yield each
        elif (start := marks.find(0, each.start, each.end)) >= 0:
            yield each if each.score < 0.5 else each._replace(start=start, end=marks.rfind(0, start, each.end) + 1)
