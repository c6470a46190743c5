"""A gate: a detector's findings, a threshold, and what to do about those that reach it."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, TypeVar, cast

from agents.batching import Batcher
from gates.detectors.base import Detection, Detector, Query, examine, merged
from gates.masks import Masks
from gates.overrides import Overrides
from gates.streaming import Chunk, StreamMasker, sifted
from gates.text.json import JsonReader
from protocols.blocking import run_blocking
from protocols.channel import Context
from protocols.errors import InputError, RunError
from protocols.records import Finding, Message, Verdict

__all__ = ["MAX_CHARACTERS", "Action", "Conversation", "Gate", "Screened", "prompt_text"]

Action: TypeAlias = Literal["mask", "block", "flag"]
ChunkT = TypeVar("ChunkT", str, Chunk)

MAX_CHARACTERS = 10_000_000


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


def prompt_text(prompt: object) -> str:
    """A prompt may also be missing, or a list of chat messages, or any other JSON."""
    if isinstance(prompt, Mapping):
        fields = ((key, prompt_text(value)) for key, value in prompt.items() if key not in ("role", "type"))
        return "\n".join(text if key in ("content", "text") else f"{key}: {text}" for key, text in fields)
    return "\n".join(map(prompt_text, prompt)) if isinstance(prompt, list | tuple) else str(prompt or "")


class Gate:
    """Screens texts from Python, and is channel middleware. One that cannot locate what it finds blocks instead."""

    def __init__(
        self,
        name: str,
        detector: Detector,
        threshold: float,
        action: Action = "mask",
        overlap: int | None = None,
        overrides: Overrides | None = None,
    ) -> None:
        """`overlap` is as for a Batcher, for a detector that waits on a remote model."""
        self.name, self.threshold, self.action = name, threshold, action
        self._detector, self._overrides = detector, overrides or Overrides()
        self._batches = Batcher(self._detect, overlap)
        self.locates: bool = getattr(detector, "locates", True) is not False
        """False for a gate that may only say that a text holds personal data, and not where."""
        self.reads_prompts: bool = getattr(detector, "reads_prompts", False) is True

    def screen(self, text: str, prompt: str = "") -> Screened:
        """Screen one text. `prompt` is what its model was told, which only the hybrid gate reads."""
        return self.screen_all([text], [prompt])[0]

    def screen_all(self, texts: Iterable[str], prompts: Iterable[str] | None = None) -> list[Screened]:
        """Screen several texts, which is faster than one by one. Each has its own numbering of masks."""
        if isinstance(texts, str) or isinstance(prompts, str):
            raise TypeError("screen_all takes a list of texts, and one of prompts. Use screen for one.")
        pairs = ((text, "") for text in texts) if prompts is None else zip(texts, prompts, strict=True)
        queries = [Query(text, prompt_text(prompt)) for text, prompt in pairs]
        detections = run_blocking(self._detect(queries))
        return [self._act(query.text, each, Masks()) for query, each in zip(queries, detections, strict=True)]

    async def screen_async(self, text: str, prompt: str = "") -> Screened:
        """Screen one text, together with those of all concurrent calls."""
        return await self.conversation(prompt).screen_async(text)

    def stream(self, chunks: AsyncIterable[ChunkT], prompt: str = "") -> AsyncIterator[ChunkT]:
        """As `Conversation.stream`, for a conversation of one reply."""
        return self.conversation(prompt).stream(chunks)

    def conversation(self, prompt: str = "") -> "Conversation":
        """Start a conversation, within which a value keeps its mask."""
        return Conversation(self, prompt)

    async def inspect(self, message: Message, context: Context) -> Verdict:
        conversation = self.conversation()
        for earlier in context.conversation:
            # Numbering the earlier messages again gives each value the mask that it had there.
            await conversation.screen_async(earlier.text)
            conversation.tell(earlier.text)
        screened = await conversation.screen_async(message.text)
        if screened.blocked:
            return Verdict(action="block", findings=screened.findings, error=screened.error)
        if screened.text != message.text:
            return Verdict(action="rewrite", findings=screened.findings, text=screened.text)
        return Verdict(findings=screened.findings)

    async def _detect(self, queries: Sequence[Query]) -> list[Detection]:
        fitting = (each for each in queries if max(len(each.text), len(each.prompt)) <= MAX_CHARACTERS)
        readable = list(dict.fromkeys(each for each in fitting if each.text.strip()))
        started = time.perf_counter()
        try:
            detections = await examine(self._detector, readable) if readable else []
            found = {
                query: self._overrides.apply(query, each) for query, each in zip(readable, detections, strict=True)
            }
        except (InputError, RunError):
            raise
        except Exception as error:
            found = dict.fromkeys(readable, Detection(error=f"{type(error).__name__}: {error}"))
        seconds = (time.perf_counter() - started) / max(1, len(readable))
        found = {query: each if each.seconds else replace(each, seconds=seconds) for query, each in found.items()}
        too_long = Detection(error=f"the text is over the limit of {MAX_CHARACTERS:,} characters")
        return [
            found.get(each) or (too_long if each.text.strip() else Detection(open_from=len(each.text)))
            for each in queries
        ]

    def _counted(self, detection: Detection) -> tuple[Finding, ...]:
        return merged(finding for finding in detection.findings if finding.score >= self.threshold)

    def _act(self, text: str, detection: Detection, masks: Masks) -> Screened:
        findings = self._counted(detection)
        stops = self.action == "block" or (self.action == "mask" and not detection.locates)
        if blocked := detection.error is not None or (bool(findings) and stops):
            text = ""
        elif findings and self.action == "mask":
            text = masks.apply(text, findings, detection.identities, JsonReader())
        score = max((finding.score for finding in detection.findings), default=0.0)
        return Screened(text, findings, blocked, detection.error, score, detection.seconds or 0.0)


class Conversation:
    """Made by `Gate.conversation`. It holds the prompts that it is told, and the numbers of its masks."""

    def __init__(self, gate: Gate, prompt: str) -> None:
        self._gate, self._prompt, self._masks = gate, prompt_text(prompt), Masks()

    def tell(self, prompt: str) -> None:
        """Add to what the model has been told."""
        self._prompt = f"{self._prompt}\n{prompt_text(prompt)}"

    def screen(self, text: str) -> Screened:
        """Screen one text."""
        return run_blocking(self.screen_async(text))

    async def screen_async(self, text: str) -> Screened:
        """Screen one text, together with those of all concurrent calls to the gate."""
        return self._gate._act(text, await self._gate._batches.submit(Query(text, self._prompt)), self._masks)

    async def stream(self, chunks: AsyncIterable[ChunkT]) -> AsyncIterator[ChunkT]:
        """Mask strings, or Chunks of reasoning and answer, as they arrive. If the gate blocks, it raises RunError."""
        if self._gate.action != "mask":
            raise InputError(f"A stream is masked, so it needs a gate whose action is mask, not {self._gate.action}.")
        bare = False

        async def labelled() -> AsyncIterator[Chunk]:
            nonlocal bare
            async for chunk in chunks:
                bare = isinstance(chunk, str)
                yield Chunk("answer", chunk) if isinstance(chunk, str) else Chunk(*chunk)

        async with aclosing(sifted(labelled(), self.sieve)) as released:  # type: ignore[type-var]
            async for chunk in released:
                yield cast(ChunkT, chunk.text if bare else chunk)

    def sieve(self) -> StreamMasker:
        """Start a text that will be fed in pieces."""

        async def decide(text: str, growing: bool) -> Detection:
            detection = await self._gate._batches.submit(Query(text, self._prompt, growing))
            return replace(detection, findings=self._gate._counted(detection))

        return StreamMasker(decide, self._masks)
