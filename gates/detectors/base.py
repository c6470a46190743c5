"""What a detector is asked, and what it answers."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from gates.text.edits import Edited
from gates.text.values import Kind

__all__ = [
    "OWN_PRIORITY", "TURN_BREAK", "Blocked", "Candidate", "Detection", "Detector", "Query", "QueryDetector",
    "TextDetector", "examine", "merged", "to_source_offsets", "whole_text",
]  # fmt: skip

TURN_BREAK = "\n\x1e\n"
"""Stands between the turns of a prompt, so that a detector need read each only once."""
OWN_PRIORITY = 101
"""The priority of the user's own patterns and private fields, which is above every rule's."""


class Blocked(Exception):
    """A detector or a pattern failed, and nothing may pass."""


class Query(NamedTuple):
    """A text, what the model that wrote it was told, and whether more of it is to come.

    A detector that goes `by_value` is asked about each value of a text, with the fields of its `Value`. If there is a
    prompt, it is also asked about the `whole`, in which it only follows the prompt's values.
    """

    text: str
    prompt: str = ""
    growing: bool = False
    kind: Kind | Literal["whole"] = "prose"
    keys: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    in_code: bool = False


class Candidate(NamedTuple):
    """A span that may be personal data. `member` is the part of the detector that suspects it, such as `tagger`."""

    type: str
    start: int
    end: int
    score: float
    member: str = ""
    rule: str = ""
    """The id of the rule that found it. Empty if the member as a whole did."""
    priority: int = 50
    """Where candidates overlap, the highest names the type. A rule's is in its entry, and a model's is this default."""


class Detection(NamedTuple):
    """All that a detector suspects in one text, however weakly, or why it could not tell."""

    candidates: Sequence[Candidate] = ()
    error: str | None = None
    seconds: float | None = None
    locates: bool = True
    """False where the candidates say only that there is personal data somewhere in the text."""
    unsettled_from: int | None = None
    """In a growing text, nothing before this place can change. None if the detector cannot tell."""


class Detector(Protocol):
    """Looks at a batch of texts. Its method is async, so that it can be an actor.

    One that reads prompts, or knows what a growing text may become, also has `examine`, which takes queries.
    """

    async def detect(self, texts: Sequence[str]) -> list[Detection]: ...


async def examine(detector: Detector, queries: Sequence[Query]) -> list[Detection]:
    """Ask a detector about queries. One that has no method `examine` is given only their texts."""
    if method := getattr(detector, "examine", None):
        return list(await method(queries))
    return await detector.detect([query.text for query in queries])


class TextDetector(ABC):
    """A detector that computes in its own process, from the text alone."""

    locates = True

    @abstractmethod
    def find(self, texts: Sequence[str]) -> list[list[Candidate]]:
        """Find the candidates in each text."""

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        started = time.perf_counter()
        candidates_by_text = self.find(texts)
        seconds = (time.perf_counter() - started) / max(1, len(texts))
        return [Detection(candidates, None, seconds, self.locates) for candidates in candidates_by_text]


class QueryDetector(ABC):
    """A detector that computes in its own process, from whole queries. A `slow` one leaves the event loop free."""

    slow = False
    by_value = True

    @abstractmethod
    def look(self, queries: Sequence[Query]) -> list[Detection]:
        """Answer each query, in the calling thread."""

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await self.examine([*map(Query, texts)])

    async def examine(self, queries: Sequence[Query]) -> list[Detection]:
        if self.slow:
            return await asyncio.to_thread(self._look_and_time, queries)
        return self._look_and_time(queries)

    def _look_and_time(self, queries: Sequence[Query]) -> list[Detection]:
        started = time.perf_counter()
        detections = self.look(queries)
        seconds = (time.perf_counter() - started) / max(1, len(queries))
        return [detection._replace(seconds=seconds) for detection in detections]


def to_source_offsets(candidates: Iterable[Candidate], text: Edited, offset: int = 0) -> list[Candidate]:
    """Candidates in an edited text, at their places in the original, which itself starts at `offset`."""
    moved = []
    for candidate in candidates:
        start, end = text.span(candidate.start, candidate.end)
        moved.append(candidate._replace(start=offset + start, end=offset + end))
    return moved


def whole_text(text: str, score: float) -> Candidate:
    """A candidate that covers all of a text, for a detector that only classifies."""
    return Candidate("pii", 0, len(text), score)


def merged(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Join candidates that overlap, under the type, score and rule of the one with the highest priority."""
    joined: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: (candidate.start, -candidate.end)):
        if joined and candidate.start < joined[-1].end:
            earlier = joined.pop()
            leading = max(earlier, candidate, key=lambda rival: (rival.priority, rival.score))
            candidate = leading._replace(start=earlier.start, end=max(earlier.end, candidate.end))
        joined.append(candidate)
    return joined
