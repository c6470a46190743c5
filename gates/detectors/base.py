"""What a detector is asked, and what it answers."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

from gates.text.edits import Edited
from gates.text.values import Kind
from protocols.records import Finding

__all__ = [
    "TURN_BREAK", "Blocked", "Candidate", "Detection", "Detector", "Query", "QueryDetector", "TextDetector",
    "carried_back", "detection_of", "examine", "merged", "whole_text",
]  # fmt: skip

TURN_BREAK = "\n\x1e\n"
"""Stands between the turns of a prompt, so that a detector need read each only once."""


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
    strays: tuple[str, ...] = ()


class Candidate(NamedTuple):
    """A span that one `member` of a detector suspects. `identity` names the value, where its spelling does not."""

    type: str
    start: int
    end: int
    score: float
    member: str = ""
    identity: str = ""


@dataclass(frozen=True)
class Detection:
    """All that a detector suspects in one text, however weakly, or why it could not tell."""

    findings: tuple[Finding, ...] = ()
    error: str | None = None
    seconds: float | None = None
    locates: bool = True
    """False where the findings say only that there is personal data somewhere in the text."""
    identities: Mapping[int, str] = field(default_factory=dict)
    """By a finding's start."""
    open_from: int | None = None
    """In a growing text, nothing before this place can change. None if the detector cannot tell."""

    def candidates(self) -> list[Candidate]:
        """The findings, each with its identity."""
        return [
            Candidate(each.type, each.start, each.end, each.score, "", self.identities.get(each.start, ""))
            for each in self.findings
        ]


class Detector(Protocol):
    """Looks at a batch of texts. Its method is async, so that it can be an actor.

    One that reads prompts, or knows what a growing text may become, also has `examine`, which takes queries.
    """

    async def detect(self, texts: Sequence[str]) -> list[Detection]: ...


async def examine(detector: Detector, queries: Sequence[Query]) -> list[Detection]:
    """Give a detector as much of the queries as it can use."""
    if method := getattr(detector, "examine", None):
        return list(await method(queries))
    return await detector.detect([query.text for query in queries])


class TextDetector(ABC):
    """A detector that computes in its own process, from the text alone."""

    locates = True

    @abstractmethod
    def find(self, texts: Sequence[str]) -> list[list[Finding]]: ...

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        started = time.perf_counter()
        found = self.find(texts)
        seconds = (time.perf_counter() - started) / max(1, len(texts))
        return [Detection(tuple(findings), None, seconds, self.locates) for findings in found]


class QueryDetector(ABC):
    """A detector that computes in its own process, from whole queries. A `slow` one leaves the event loop free."""

    slow, by_value = False, True

    @abstractmethod
    def look(self, queries: Sequence[Query]) -> list[Detection]: ...

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await self.examine([*map(Query, texts)])

    async def examine(self, queries: Sequence[Query]) -> list[Detection]:
        return await asyncio.to_thread(self._timed, queries) if self.slow else self._timed(queries)

    def _timed(self, queries: Sequence[Query]) -> list[Detection]:
        started = time.perf_counter()
        found = self.look(queries)
        seconds = (time.perf_counter() - started) / max(1, len(queries))
        return [replace(each, seconds=seconds) for each in found]


def detection_of(candidates: Iterable[Candidate], open_from: int | None) -> Detection:
    """The answer of a detector that has these candidates."""
    findings, identities = [], {}
    for each in candidates:
        findings.append(Finding(type=each.type, start=each.start, end=each.end, score=each.score))
        if each.identity:
            identities[each.start] = each.identity
    return Detection(tuple(findings), identities=identities, open_from=open_from)


def carried_back(candidates: Iterable[Candidate], text: Edited, offset: int = 0) -> list[Candidate]:
    """Candidates in an edited text, at their places in the original, which itself starts at `offset`."""
    spans = ((each, *text.span(each.start, each.end)) for each in candidates)
    return [each._replace(start=offset + start, end=offset + end) for each, start, end in spans]


def whole_text(text: str, score: float) -> Finding:
    """The finding of a detector that only classifies."""
    return Finding(type="pii", start=0, end=len(text), score=score)


def merged(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Join candidates that overlap, under the type and score of the surest."""
    joined: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: (each.start, -each.end)):
        if joined and candidate.start < joined[-1].end:
            last = joined.pop()
            surest = max(last, candidate, key=lambda each: each.score)
            identity = surest.identity or next(
                (each.identity for each in (last, candidate) if each.type == surest.type and each.identity), ""
            )
            candidate = surest._replace(start=last.start, end=max(last.end, candidate.end), identity=identity)
        joined.append(candidate)
    return joined
