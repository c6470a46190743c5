"""A gate: a detector's findings, a threshold, and what to do about those that reach it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

from agents.batching import Batcher
from protocols.blocking import run_blocking
from protocols.channel import Context
from protocols.errors import InputError, RunError
from protocols.records import Finding, Message, Verdict

__all__ = [
    "MAX_CHARACTERS", "Action", "Detection", "Detector", "Gate", "Screened", "TextDetector", "masked", "merged",
    "whole_text",
]  # fmt: skip

Action: TypeAlias = Literal["mask", "block", "flag"]

MAX_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Detection:
    """All that a detector suspects in one text, however weakly, or why it could not tell."""

    findings: tuple[Finding, ...] = ()
    error: str | None = None
    seconds: float | None = None
    locates: bool = True
    """False where the findings say only that there is personal data somewhere in the text."""


class Detector(Protocol):
    """Looks at a batch of texts. Its method is async, so that it can be an actor."""

    async def detect(self, texts: Sequence[str]) -> list[Detection]: ...


class TextDetector(ABC):
    """A detector that computes in its own process."""

    locates = True

    @abstractmethod
    def find(self, texts: Sequence[str]) -> list[list[Finding]]: ...

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        started = time.perf_counter()
        found = self.find(texts)
        seconds = (time.perf_counter() - started) / max(1, len(texts))
        return [Detection(tuple(findings), None, seconds, self.locates) for findings in found]


@dataclass(frozen=True)
class Screened:
    """What a gate made of a text. Offsets count code points of the original."""

    text: str
    """What may be shown: masked, as it was, or empty if it is blocked."""
    findings: tuple[Finding, ...]
    blocked: bool
    error: str | None
    """Why the gate could not decide, and so blocked."""
    score: float
    """The highest score, even if it is below the threshold."""
    seconds: float


class Gate:
    """Screens texts from Python, and is channel middleware. One that cannot locate what it finds blocks instead."""

    def __init__(
        self, name: str, detector: Detector, threshold: float, action: Action = "mask", overlap: int | None = None
    ) -> None:
        """`overlap` is as for a Batcher, for a detector that waits on a remote model."""
        self.name, self.threshold, self.action = name, threshold, action
        self._detector = detector
        self._batches = Batcher(self._screen_batch, overlap)

    def screen(self, text: str) -> Screened:
        """Screen one text."""
        return self.screen_all([text])[0]

    def screen_all(self, texts: Iterable[str]) -> list[Screened]:
        """Screen several texts, which is faster than one by one."""
        if isinstance(texts, str):
            raise TypeError("screen_all takes a list of texts. Use screen for one.")
        return run_blocking(self._screen_batch(list(texts)))

    async def screen_async(self, text: str) -> Screened:
        """Screen one text, together with those of all concurrent calls."""
        return await self._batches.submit(text)

    async def inspect(self, message: Message, context: Context) -> Verdict:
        screened = await self.screen_async(message.text)
        if screened.blocked:
            return Verdict(action="block", findings=screened.findings, error=screened.error)
        if screened.text != message.text:
            return Verdict(action="rewrite", findings=screened.findings, text=screened.text)
        return Verdict(findings=screened.findings)

    async def _screen_batch(self, texts: Sequence[str]) -> list[Screened]:
        readable = list(dict.fromkeys(text for text in texts if text.strip() and len(text) <= MAX_CHARACTERS))
        started = time.perf_counter()
        try:
            found = dict(zip(readable, await self._detector.detect(readable) if readable else [], strict=True))
        except (InputError, RunError):
            raise
        except Exception as error:
            found = dict.fromkeys(readable, Detection(error=f"{type(error).__name__}: {error}"))
        seconds = (time.perf_counter() - started) / max(1, len(readable))
        found = {text: replace(each, seconds=each.seconds or seconds) for text, each in found.items()}
        too_long = Detection(error=f"the text is over the limit of {MAX_CHARACTERS:,} characters")
        return [self._decide(text, found.get(text) or (too_long if text.strip() else Detection())) for text in texts]

    def _decide(self, text: str, detection: Detection) -> Screened:
        findings = merged(finding for finding in detection.findings if finding.score >= self.threshold)
        stops = self.action == "block" or (self.action == "mask" and not detection.locates)
        blocked = detection.error is not None or (bool(findings) and stops)
        shown = "" if blocked else masked(text, findings) if self.action == "mask" else text
        score = max((finding.score for finding in detection.findings), default=0.0)
        return Screened(shown, findings, blocked, detection.error, score, detection.seconds or 0.0)


def whole_text(text: str, score: float) -> Finding:
    """The finding of a detector that only classifies."""
    return Finding(type="pii", start=0, end=len(text), score=score)


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Join findings that overlap, under the type and score of the surest."""
    joined: list[Finding] = []
    for finding in sorted(findings, key=lambda each: (each.start, -each.end)):
        if joined and finding.start < joined[-1].end:
            last = joined.pop()
            surest = max(last, finding, key=lambda each: each.score)
            finding = surest.model_copy(update={"start": last.start, "end": max(last.end, finding.end)})
        joined.append(finding)
    return tuple(joined)


def masked(text: str, findings: Sequence[Finding], mask: str = "[{}]") -> str:
    """Replace each of these ordered, separate spans with the mask, which takes its type: `[EMAIL]`."""
    pieces, position = [], 0
    for finding in findings:
        pieces += [text[position : finding.start], mask.format(finding.type.upper())]
        position = finding.end
    return "".join([*pieces, text[position:]])
