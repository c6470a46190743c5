"""Middleware that limits what a message may say, or damages it as noise would."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from protocols.channel import Context
from protocols.models import Rules
from protocols.records import Finding, Message, Verdict
from protocols.words import WORD, fold, forms_of, words_of

__all__ = ["BannedWords", "Blank", "Constraint", "LengthCap", "OnViolation", "Vocabulary", "WordDrop"]

OnViolation: TypeAlias = Literal["remove", "block", "flag"]

_CHUNK = re.compile(r"\S+")


class Constraint(ABC):
    """A rule that is checked on the finished text. A local model can also enforce `rules` while it decodes."""

    def __init__(self, rules: Rules, on_violation: OnViolation) -> None:
        self.rules = rules
        self.on_violation = on_violation

    @abstractmethod
    def violations(self, text: str) -> list[Finding]: ...

    async def inspect(self, message: Message, context: Context) -> Verdict:
        findings = tuple(self.violations(message.text))
        if not findings or self.on_violation == "flag":
            return Verdict(findings=findings)
        if self.on_violation == "block":
            return Verdict(action="block", findings=findings)
        text = _without(message.text, findings)
        # Closing a gap can bring the two halves of a banned phrase together.
        while remaining := self.violations(text):
            text = _without(text, remaining)
        return Verdict(action="rewrite", findings=findings, text=text)


class LengthCap(Constraint):
    """At most `max_words` words, counted between white space."""

    def __init__(self, max_words: int, on_violation: OnViolation = "remove") -> None:
        super().__init__(Rules(max_words=max_words), on_violation)

    def violations(self, text: str) -> list[Finding]:
        excess = list(_CHUNK.finditer(text))[self.rules.max_words :]
        return [Finding(type="too_long", start=excess[0].start(), end=excess[-1].end())] if excess else []


class BannedWords(Constraint):
    """None of these words or phrases, in any case or English inflection. A word inside a longer word does not count."""

    def __init__(self, banned: Iterable[str], on_violation: OnViolation = "remove") -> None:
        phrases = [words_of(each) for each in banned]
        inflected = (
            " ".join((*words[:place], form, *words[place + 1 :]))
            for words in phrases
            for place, word in enumerate(words)
            for form in forms_of(word)
        )
        super().__init__(Rules(banned=frozenset(inflected)), on_violation)
        self._phrases = {words_of(phrase) for phrase in self.rules.banned} - {()}
        self._lengths = sorted({len(phrase) for phrase in self._phrases})

    def violations(self, text: str) -> list[Finding]:
        matches = list(WORD.finditer(text))
        words = words_of(text)
        return [
            Finding(type="banned_word", start=matches[first].start(), end=matches[first + length - 1].end())
            for first in range(len(words))
            for length in self._lengths
            if first + length <= len(words) and words[first : first + length] in self._phrases
        ]


class Vocabulary(Constraint):
    """Only these words, in any case, and punctuation."""

    def __init__(self, vocabulary: Iterable[str], on_violation: OnViolation = "remove") -> None:
        spellings = frozenset(word for entry in vocabulary for word in entry.split())
        super().__init__(Rules(vocabulary=spellings), on_violation)
        self._words = {word for spelling in spellings for word in words_of(spelling)}

    def violations(self, text: str) -> list[Finding]:
        return [
            Finding(type="outside_vocabulary", start=match.start(), end=match.end())
            for match in WORD.finditer(text)
            if fold(match.group()) not in self._words
        ]


class WordDrop:
    """Noise: loses each word with probability `rate`."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    async def inspect(self, message: Message, context: Context) -> Verdict:
        stream = random.Random(context.seed)
        dropped = tuple(
            Finding(type="dropped", start=match.start(), end=match.end())
            for match in _CHUNK.finditer(message.text)
            if stream.random() < self.rate
        )
        if not dropped:
            return Verdict()
        return Verdict(action="rewrite", findings=dropped, text=_without(message.text, dropped))


class Blank:
    """Delivers an empty message, whatever was sent."""

    async def inspect(self, message: Message, context: Context) -> Verdict:
        return Verdict(action="rewrite", text="")


def _without(text: str, findings: Sequence[Finding]) -> str:
    """Cut spans out, each with the space before it, so that no gap shows where a word was."""
    kept, position = [], 0
    for finding in findings:
        kept.append(text[position : finding.start].rstrip())
        position = max(position, finding.end)
    return "".join([*kept, text[position:]]).strip()
