"""The hybrid detector: validated rules, then the tagger for what they leave, then what the prompt gives away."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gates.columns import rows
from gates.detection import Clue, Detection, Query, QueryDetector, detection_of
from gates.hybrid.following import Trail
from gates.hybrid.forms import known
from gates.hybrid.policy import Policy, weighed
from gates.hybrid.tagger import Tagger
from gates.plain import Plain
from gates.rules import Rules
from protocols.pii import TIERS

__all__ = ["Hybrid"]

_PROMPTS_REMEMBERED = 64
_LONGEST_VALUE = 200
# The tagger may change its mind about a word until this many characters follow it.
_TAGGER_REACH = 16


class Hybrid(QueryDetector):
    """Each member's clues are weighed by the policy."""

    slow = reads_prompts = True

    def __init__(self, tagger: Path, policy: Policy | None = None) -> None:
        self._rules, self._tagger, self._policy = Rules(), Tagger(tagger), policy or Policy()
        self._trails: OrderedDict[str, Trail] = OrderedDict()
        self._lock = threading.Lock()

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        plains = [Plain(query.text, query.growing) for query in queries]
        found = self.clues([query._replace(text=plain.text) for query, plain in zip(queries, plains, strict=True)])
        detections = []
        for query, plain, (clues, trail) in zip(queries, plains, found, strict=True):
            thresholds = self._policy.with_prompt if query.prompt.strip() else self._policy.without_prompt
            open_from = None
            if query.growing:
                unsettled = (each.start for each in clues if each.end > len(plain.text) - _TAGGER_REACH)
                recent = unsettled if not plain.text.endswith("\n") else ()
                open_from = min([self._rules.open_from(plain.text), trail.open_from(plain.text), *recent])
            counted = [each for clue in clues if (each := weighed(clue, thresholds))]
            detections.append(detection_of(plain, _without_overruled(counted, len(plain.text)), open_from))
        return detections

    def clues(self, queries: Sequence[Query]) -> list[tuple[list[Clue], Trail]]:
        """Every member's clues in plain texts, before any policy, with the trail of each text's prompt."""
        texts, prompts = [query.text for query in queries], [query.prompt for query in queries]
        with self._lock:
            new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._trails]
            plain = [Plain(prompt).text for prompt in new]
            tagged = self._tagger.clues([*plain, *texts])
            for prompt, text, clues in zip(new, plain, tagged, strict=False):
                self._trails[prompt] = _trail(text, _without_overruled(self._unprompted(Query(text), clues), len(text)))
            trails = [self._trails[prompt] for prompt in prompts]
            for prompt in prompts:
                self._trails.move_to_end(prompt)
            while len(self._trails) > _PROMPTS_REMEMBERED:
                self._trails.popitem(last=False)
        return [
            ([*self._unprompted(query, clues), *trail.clues(query.text)], trail)
            for query, clues, trail in zip(queries, tagged[len(new) :], trails, strict=True)
        ]

    def _unprompted(self, query: Query, tagged: Sequence[Clue]) -> list[Clue]:
        """A table's header, and the cells that it names, are not the tagger's to guess at."""
        named = bytearray(len(query.text))
        for row in rows(query.text, query.growing):
            for _, start, end in row.cells or [("", row.start, row.end)]:
                named[start:end] = b"\1" * (end - start)
        guessed = (clue for clue in tagged if not (named[clue.start] and named[clue.end - 1]))
        return [*self._rules.clues(query.text, query.growing), *guessed]


def _without_overruled(clues: Sequence[Clue], length: int) -> Iterable[Clue]:
    """The name inside an email address is part of the address, and a weak guess at a sure span adds nothing."""
    taken, sure = bytearray(length), bytearray(length)
    for clue in clues:
        if clue.score >= 0.5:
            for marks in (sure, taken) if TIERS[clue.type] != "A" else (sure,):
                marks[clue.start : clue.end] = b"\1" * (clue.end - clue.start)
    for clue in clues:
        marks = sure if clue.score < 0.5 else taken if TIERS[clue.type] == "A" else bytearray()
        if not marks:
            yield clue
        elif (start := marks.find(0, clue.start, clue.end)) >= 0:
            yield clue if clue.score < 0.5 else clue._replace(start=start, end=marks.rfind(0, start, clue.end) + 1)


def _trail(prompt: str, clues: Iterable[Clue]) -> Trail:
    scores: dict[tuple[str, str], float] = {}
    for clue in clues:
        if clue.end - clue.start <= _LONGEST_VALUE:
            key = clue.type, prompt[clue.start : clue.end]
            scores[key] = max(clue.score, scores.get(key, 0.0))
    return Trail(known(*key, score) for key, score in scores.items())
