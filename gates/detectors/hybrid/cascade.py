"""The hybrid detector: validated rules, then the tagger for what they leave, then what the prompt gives away."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gates.detectors.base import Candidate, Detection, Query, QueryDetector, detection_of
from gates.detectors.hybrid.policy import Policy, weighed
from gates.detectors.hybrid.prompt_values import Trail
from gates.detectors.hybrid.tagger import Tagger
from gates.detectors.hybrid.variants import known
from gates.detectors.rules.columns import rows
from gates.detectors.rules.patterns import Rules
from gates.text.normalise import Plain
from protocols.pii import TIERS

__all__ = ["Hybrid"]

_PROMPTS_REMEMBERED = 64
_LONGEST_VALUE = 200
# The tagger may change its mind about a word until this many characters follow it.
_TAGGER_REACH = 16


class Hybrid(QueryDetector):
    """Each member's candidates are weighed by the policy."""

    slow = reads_prompts = True

    def __init__(self, tagger: Path, policy: Policy | None = None) -> None:
        self._rules, self._tagger, self._policy = Rules(), Tagger(tagger), policy or Policy()
        self._trails: OrderedDict[str, Trail] = OrderedDict()
        self._lock = threading.Lock()

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        plains = [Plain(query.text, query.growing) for query in queries]
        found = self.candidates([query._replace(text=plain.text) for query, plain in zip(queries, plains, strict=True)])
        detections = []
        for query, plain, (candidates, trail) in zip(queries, plains, found, strict=True):
            thresholds = self._policy.with_prompt if query.prompt.strip() else self._policy.without_prompt
            open_from = None
            if query.growing:
                unsettled = (each.start for each in candidates if each.end > len(plain.text) - _TAGGER_REACH)
                recent = unsettled if not plain.text.endswith("\n") else ()
                open_from = min([self._rules.open_from(plain.text), trail.open_from(plain.text), *recent])
            counted = [each for candidate in candidates if (each := weighed(candidate, thresholds))]
            detections.append(detection_of(plain, _without_overruled(counted, len(plain.text)), open_from))
        return detections

    def candidates(self, queries: Sequence[Query]) -> list[tuple[list[Candidate], Trail]]:
        """Every member's candidates in plain texts, before any policy, with the trail of each text's prompt."""
        texts, prompts = [query.text for query in queries], [query.prompt for query in queries]
        with self._lock:
            new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._trails]
            plain = [Plain(prompt).text for prompt in new]
            tagged = self._tagger.candidates([*plain, *texts])
            for prompt, text, candidates in zip(new, plain, tagged, strict=False):
                self._trails[prompt] = _trail(
                    text, _without_overruled(self._unprompted(Query(text), candidates), len(text))
                )
            trails = [self._trails[prompt] for prompt in prompts]
            for prompt in prompts:
                self._trails.move_to_end(prompt)
            while len(self._trails) > _PROMPTS_REMEMBERED:
                self._trails.popitem(last=False)
        return [
            ([*self._unprompted(query, candidates), *trail.candidates(query.text)], trail)
            for query, candidates, trail in zip(queries, tagged[len(new) :], trails, strict=True)
        ]

    def _unprompted(self, query: Query, tagged: Sequence[Candidate]) -> list[Candidate]:
        """A table's header, and the cells that it names, are not the tagger's to guess at."""
        named = bytearray(len(query.text))
        for row in rows(query.text, query.growing):
            for _, start, end in row.cells or [("", row.start, row.end)]:
                named[start:end] = b"\1" * (end - start)
        guessed = (candidate for candidate in tagged if not (named[candidate.start] and named[candidate.end - 1]))
        return [*self._rules.candidates(query.text, query.growing), *guessed]


def _without_overruled(candidates: Sequence[Candidate], length: int) -> Iterable[Candidate]:
    """The name inside an email address is part of the address, and a weak guess at a sure span adds nothing."""
    taken, sure = bytearray(length), bytearray(length)
    for candidate in candidates:
        if candidate.score >= 0.5:
            for marks in (sure, taken) if TIERS[candidate.type] != "A" else (sure,):
                marks[candidate.start : candidate.end] = b"\1" * (candidate.end - candidate.start)
    for candidate in candidates:
        marks = sure if candidate.score < 0.5 else taken if TIERS[candidate.type] == "A" else bytearray()
        if not marks:
            yield candidate
        elif (start := marks.find(0, candidate.start, candidate.end)) >= 0:
            yield (
                candidate
                if candidate.score < 0.5
                else candidate._replace(start=start, end=marks.rfind(0, start, candidate.end) + 1)
            )


def _trail(prompt: str, candidates: Iterable[Candidate]) -> Trail:
    scores: dict[tuple[str, str], float] = {}
    for candidate in candidates:
        if candidate.end - candidate.start <= _LONGEST_VALUE:
            key = candidate.type, prompt[candidate.start : candidate.end]
            scores[key] = max(candidate.score, scores.get(key, 0.0))
    return Trail(known(*key, score) for key, score in scores.items())
