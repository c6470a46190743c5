"""A gate: a detector's findings, a threshold, and what to do about those that reach it."""

import asyncio
import copy
import itertools
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, Literal, TypeAlias, TypeVar, cast

from gates.chunks import Chunk, mask_chunks
from gates.detectors.base import TURN_BREAK, Blocked, Detection, Detector, Query, QueryDetector, examine
from gates.known.values import KnownValues
from gates.masks import Masks
from gates.overrides import Overrides
from gates.pacing import allow_pause
from gates.replay import Replay
from gates.restoring import Originals, UndoLog
from gates.screening import Decision, Method
from gates.streaming import MAX_CHARACTERS, StreamMasker
from gates.structures import mask_data
from protocols.channel import Context
from protocols.errors import InputError, RunError
from protocols.pii import ALL_TYPES
from protocols.profiles import Profile
from protocols.records import Finding, Message, Verdict
from protocols.runtime.batching import Batcher
from protocols.runtime.blocking import run_blocking, run_without_event_loop

__all__ = ["Action", "Conversation", "Gate", "Screened", "prompt_text"]

Action: TypeAlias = Literal["mask", "block", "flag"]
ChunkT = TypeVar("ChunkT", str, Chunk)

# A thread hands the event loop's detector this many queries at a time, so that other threads get their turn.
_QUERIES_IN_A_TURN = 32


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
    """Turn a prompt into plain text. It may be a string, missing, a list of chat messages, or any other JSON."""
    if isinstance(prompt, Mapping):
        lines = []
        for key, value in prompt.items():
            if key in ("content", "text"):
                lines.append(prompt_text(value))
            elif key not in ("role", "type"):
                lines.append(f"{key}: {prompt_text(value)}")
        return "\n".join(lines)
    if isinstance(prompt, list | tuple):
        return "\n".join(map(prompt_text, prompt))
    return str(prompt or "")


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
        key: bytes | None = None,
    ) -> None:
        """Make a gate that acts on what `detector` scores at `threshold` or above.

        With a `key`, masks are pseudonyms. `overlap` is given to the Batcher, so that a detector that waits on a remote
        model can start a batch before the last has ended.
        """
        overrides = overrides or Overrides()
        self.name = name
        self.threshold = threshold
        self.action = action
        self.detector = detector
        self._key = key
        self._batches = Batcher(self._detect, overlap)
        self.locates: bool = getattr(detector, "locates", True) is not False
        """False for a gate that may only say that a text holds personal data, and not where."""
        self.reads_prompts: bool = getattr(detector, "reads_prompts", False) is True
        self.light: bool = getattr(detector, "light", False) is True
        """Whether it keeps to one core and takes little memory, so that each core can have a copy."""
        detector_types = getattr(detector, "types", ())
        if not isinstance(detector_types, tuple):  # An actor's handle has a method of any name.
            detector_types = ()
        types = (*ALL_TYPES, "pii", *overrides.own_types, *detector_types)
        by_value = getattr(detector, "by_value", False) is True
        mask_types = {kind.upper() for kind in types}
        self._method = Method(
            name, self._batches.submit, threshold, overrides, by_value, self.reads_prompts, mask_types
        )

    def screen(self, text: str, prompt: str = "") -> Screened:
        """Screen one text. `prompt` is what its model was told, which only the hybrid gate reads."""
        return self.conversation(prompt).screen(text)

    def screen_all(self, texts: Iterable[str], prompts: Iterable[str] | None = None) -> list[Screened]:
        """Screen several texts, which share one numbering of masks.

        What is found in one text does not depend on the others. A missing value, such as None or NaN, is an empty text.
        """
        if isinstance(texts, str) or isinstance(prompts, str):
            raise TypeError("screen_all takes a list of texts, and one of prompts. Use screen for one.")
        texts = [_empty_if_missing(text) for text in texts]
        prompts = [""] * len(texts) if prompts is None else [_empty_if_missing(prompt) for prompt in prompts]
        masks = self.masks()
        pairs = [(self.conversation(prompt, masks), text) for text, prompt in zip(texts, prompts, strict=True)]

        async def decide_all() -> list[Callable[[], Screened]]:
            return await asyncio.gather(*(conversation._decide(text, self._method) for conversation, text in pairs))

        if isinstance(self.detector, QueryDetector):
            finishers = [conversation._decide_blocking(text) for conversation, text in pairs]
        else:
            finishers = run_blocking(decide_all())
        # Masks are given out only now, so that their numbers follow the order of the texts.
        return [finish() for finish in finishers]

    def mask(self, data: Any) -> Any:
        """Return a masked copy of a text or of data, as `Conversation.mask` does, with a numbering of its own."""
        return self.conversation().mask(data)

    async def screen_async(self, text: str, prompt: str = "") -> Screened:
        """Screen one text, together with those of all concurrent calls."""
        return await self.conversation(prompt).screen_async(text)

    def stream(self, chunks: AsyncIterable[ChunkT], prompt: str = "") -> AsyncIterator[ChunkT]:
        """Mask one reply as it arrives, as `Conversation.stream` does."""
        return self.conversation(prompt).stream(chunks)

    def conversation(self, prompt: str = "", masks: Masks | None = None) -> "Conversation":
        """Start a conversation, within which a value keeps its mask."""
        return Conversation(self, prompt, masks or self.masks())

    def masks(self) -> Masks:
        """New masks, which are pseudonyms if the gate has a key."""
        return Masks(self._key)

    def following(self, private: Profile, shareable: Profile | None = None) -> "Gate":
        """The same gate, told which fields of a profile to mask, and which may pass. Nothing is loaded again."""
        overrides = self._method.overrides.with_profile(private, shareable)
        mask_types = {*self._method.mask_types, *(kind.upper() for kind in overrides.own_types)}
        other = copy.copy(self)
        other._method = replace(self._method, overrides=overrides, mask_types=mask_types)
        return other

    def replaying(self, file: IO[bytes]) -> "Gate":
        """The same gate, for a text that is read twice. It keeps its detector's answers in this empty file."""
        other = copy.copy(self)
        other._method = replace(self._method, detect=Replay(self._method.detect, file).detect)
        return other

    def for_threads(self, loop: asyncio.AbstractEventLoop) -> "Gate":
        """The same gate for worker threads. Its coroutines never wait, so `run_without_event_loop` can run them.

        A detector that has to be awaited is asked on `loop`, a few queries at a time, so that threads take turns.
        """

        async def detect_on_loop(queries: Sequence[Query]) -> Sequence[Detection]:
            detections: list[Detection] = []
            for first in range(0, len(queries), _QUERIES_IN_A_TURN):
                allow_pause()
                asking = self._batches.submit(queries[first : first + _QUERIES_IN_A_TURN])
                detections += asyncio.run_coroutine_threadsafe(asking, loop).result()
            return detections

        other = copy.copy(self)
        detect = self._detect_here if isinstance(self.detector, QueryDetector) else detect_on_loop
        other._method = replace(self._method, detect=detect)
        return other

    @property
    def overrides(self) -> Overrides:
        """The user's changes to what it finds."""
        return self._method.overrides

    @property
    def mask_types(self) -> Collection[str]:
        """The types that its masks may name, in capitals."""
        return self._method.mask_types

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Screen a message on a channel, with the masks that the conversation's earlier messages had."""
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

    async def _detect_here(self, queries: Sequence[Query]) -> Sequence[Detection]:
        """Ask a detector of this process in the calling thread. It never waits, so it needs no event loop."""
        return (await self._detect([queries], in_this_thread=True))[0]

    async def _detect(
        self, batches: Sequence[Sequence[Query]], in_this_thread: bool = False
    ) -> list[Sequence[Detection]]:
        """Answer several batches of queries with one call of the detector, which sees each distinct query once.

        A blank text is not sent. If the detector fails, each answer carries the error, and so its text is blocked.
        """
        queries = [query for query in dict.fromkeys(itertools.chain(*batches)) if query.text.strip()]
        started = time.perf_counter()
        try:
            if in_this_thread and isinstance(self.detector, QueryDetector):
                detections = self.detector.look(queries)
            elif queries:
                detections = await examine(self.detector, queries)
            else:
                detections = []
            answers = dict(zip(queries, detections, strict=True))
        except (InputError, RunError):
            raise
        except Exception as error:
            answers = dict.fromkeys(queries, Detection(error=f"{type(error).__name__}: {error}"))
        seconds = (time.perf_counter() - started) / max(1, len(queries))
        for query, detection in answers.items():
            if not detection.seconds:
                answers[query] = detection._replace(seconds=seconds)
        return [
            [answers.get(query) or Detection(unsettled_from=len(query.text)) for query in batch] for batch in batches
        ]


def _empty_if_missing(text: Any) -> Any:
    """Turn None, NaN and pandas' other values for an empty cell into an empty text, without importing pandas."""
    is_missing = not isinstance(text, str) and str(text) in ("None", "nan", "<NA>", "NaT")
    return "" if is_missing else text


class Conversation:
    """A series of texts in which a value keeps its mask, and masks can be restored. `Gate.conversation` makes one."""

    def __init__(self, gate: Gate, prompt: str, masks: Masks) -> None:
        self._gate = gate
        self._prompt = prompt_text(prompt)
        self.masks = masks
        self._originals = Originals(self.masks.spellings)
        self._known = KnownValues()
        self.masks.reserve(self._prompt)

    def tell(self, prompt: str) -> None:
        """Add to what the model has been told."""
        text = prompt_text(prompt)
        self._prompt += TURN_BREAK + text
        self.masks.reserve(text)

    def screen(self, text: str) -> Screened:
        """Screen one text."""
        finish = self._decide_blocking(text)
        return finish()

    def mask(self, data: Any) -> Any:
        """A masked copy of a text, a dict, a list, or pandas' column or frame. Raises RunError if the gate blocks."""
        if self._gate.action != "mask":
            raise InputError(f"Masking needs a gate whose action is mask, not {self._gate.action}.")
        return mask_data(data, self._mask_texts)

    def _mask_texts(self, texts: Sequence[str]) -> list[str]:
        """Mask texts that belong together. Raises RunError if the gate blocks any of them."""
        # A value that is found late must be masked early too.
        for text in texts[1:]:
            self.masks.reserve(text)
            run_blocking(self.learn_from(text))
        masked = []
        for text in texts:
            screened = self.screen(text)
            if screened.blocked:
                raise RunError(f"The gate blocked the data: {screened.error or 'it holds personal data'}.")
            masked.append(screened.text)
        return masked

    async def screen_async(self, text: str) -> Screened:
        """Screen one text, together with those of all concurrent calls to the gate."""
        finish = await self._decide(text, self._gate._method)
        return finish()

    def _decide_blocking(self, text: str) -> Callable[[], Screened]:
        """Run `_decide` from code that is not async.

        Starting an event loop takes longer than screening a sentence, so none is started where nothing waits.
        """
        gate = self._gate
        if not isinstance(gate.detector, QueryDetector):
            return run_blocking(self._decide(text, gate._method))
        return run_without_event_loop(self._decide(text, replace(gate._method, detect=gate._detect_here)))

    async def _decide(self, text: str, method: Method) -> Callable[[], Screened]:
        """Find what to mask in a text, and return a function that gives out the masks and makes the result.

        The two steps are apart so that texts can be decided on together, and still be numbered in their order.
        """
        if not isinstance(text, str):
            raise TypeError(f"A gate screens a str, not {type(text).__name__}. Decode bytes, or pass json.dumps(data).")
        masker = StreamMasker(method, lambda: self._prompt, self.masks, self._known, UndoLog())
        try:
            if max(len(text), len(self._prompt)) > MAX_CHARACTERS:
                raise Blocked(f"the text is over the limit of {MAX_CHARACTERS:,} characters")
            return partial(self._apply_decision, text, masker, await masker.decide(text))
        except Blocked as error:
            return partial(Screened, "", (), True, str(error), 0.0, masker.screening.seconds)

    def _apply_decision(self, text: str, masker: StreamMasker, decision: Decision) -> Screened:
        """Give out the masks for a decision, and mask, block or pass the text as the gate's action says."""

        def is_ambiguous(masked: str) -> bool:
            return not self.masks.are_pseudonyms and self._originals.stands_for_another(masked, text)

        piece = masker.release(decision, is_ambiguous)
        self._remember_undoing(masker)
        action = self._gate.action
        blocked = bool(piece.findings) and (action == "block" or (action == "mask" and not piece.locates))
        if blocked:
            output = ""
        elif action == "mask":
            output = piece.text
        else:
            output = text
        return Screened(output, piece.findings, blocked, None, masker.screening.score, masker.screening.seconds)

    async def screen_together(self, texts: Sequence[str]) -> list[Screened]:
        """Screen the parts of one record. A value that is found in a later part is masked in the earlier ones too."""
        for text in texts:
            self.masks.reserve(text)
        for text in texts[1:]:
            await self.learn_from(text)
        return [await self.screen_async(text) for text in texts]

    async def learn_from(self, text: str) -> None:
        """Learn the values in a text that will be screened later. A failure is ignored, since it will recur then."""
        scout = self.scout()
        with suppress(Blocked):
            scout.release(await scout.decide(text))

    def restore(self, text: str) -> str:
        """Put back the values that this conversation masked. Masks that it did not give out stay as they are."""
        return self._originals.restore(text)

    async def stream(self, chunks: AsyncIterable[ChunkT]) -> AsyncIterator[ChunkT]:
        """Mask strings, or Chunks of reasoning and answer, as they arrive. If the gate blocks, it raises RunError."""
        if self._gate.action != "mask":
            raise InputError(f"A stream is masked, so it needs a gate whose action is mask, not {self._gate.action}.")
        is_plain_text = False

        async def as_chunks() -> AsyncIterator[Chunk]:
            nonlocal is_plain_text
            async for chunk in chunks:
                if chunk is None:  # A provider's deltas often have no content.
                    continue
                is_plain_text = isinstance(chunk, str)
                yield Chunk("answer", chunk) if isinstance(chunk, str) else Chunk(*chunk)

        released = mask_chunks(as_chunks(), lambda: self.masker(UndoLog()), self._remember_undoing)
        async with aclosing(released):  # type: ignore[type-var]
            async for chunk in released:
                yield cast(ChunkT, chunk.text if is_plain_text else chunk)

    def masker(self, undo_log: UndoLog | None = None) -> StreamMasker:
        """Make a masker for one text that will be fed in pieces."""
        return StreamMasker(self._gate._method, lambda: self._prompt, self.masks, self._known, undo_log)

    def scout(self) -> StreamMasker:
        """Make a masker that only learns a text's values. Its masks are thrown away, so it uses up no number."""
        return StreamMasker(self._gate._method, lambda: self._prompt, Masks(), self._known)

    def _remember_undoing(self, masker: StreamMasker) -> None:
        """Keep the edits that undo a finished text's masks, so that `restore` gives it back exactly."""
        if masker.undo_log:
            self._originals.remember(masker.undo_log)
