"""Middleware that limits what a message may say, or damages it as noise would."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeAlias

from protocols.channel import Context
from protocols.models import Rules
from protocols.records import Finding, Message, Verdict
from protocols.words import WORD, fold, forms_of, words_of

__all__ = ["BannedWords", "Blank", "Constraint", "LengthCap", "OnViolation", "Vocabulary", "WordDrop"]

OnViolation: TypeAlias = Literal["remove", "block", "flag"]
"""What a constraint does to a text that breaks it: cut out those parts, block it, or only record the findings."""

_SPACED_WORD = re.compile(r"\S+")


class Constraint(ABC):
    """A rule that is checked on the finished text. A local model can also enforce `rules` while it decodes."""

    def __init__(self, rules: Rules, on_violation: OnViolation) -> None:
        self.rules = rules
        self.on_violation = on_violation

    @abstractmethod
    def violations(self, text: str) -> list[Finding]:
        """Find the parts of a text that break the rule, in order."""

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Pass a message that keeps the rule, and treat any other as `on_violation` says."""
        findings = tuple(self.violations(message.text))
        if not findings or self.on_violation == "flag":
            return Verdict(findings=findings)
        if self.on_violation == "block":
            return Verdict(action="block", findings=findings)
        text = _cut_out(message.text, findings)
        # Closing a gap can bring the two halves of a banned phrase together.
        while remaining := self.violations(text):
            text = _cut_out(text, remaining)
        return Verdict(action="rewrite", findings=findings, text=text)


class LengthCap(Constraint):
    """Allows at most `max_words` words, counted between white space."""

    def __init__(self, max_words: int, on_violation: OnViolation = "remove") -> None:
        super().__init__(Rules(max_words=max_words), on_violation)

    def violations(self, text: str) -> list[Finding]:
        excess = list(_SPACED_WORD.finditer(text))[self.rules.max_words :]
        if not excess:
            return []
        return [Finding(type="too_long", start=excess[0].start(), end=excess[-1].end())]


class BannedWords(Constraint):
    """Bans words or phrases, in any case or English inflection. A word inside a longer word does not count."""

    def __init__(self, banned: Iterable[str], on_violation: OnViolation = "remove") -> None:
        inflected = frozenset(variant for phrase in banned for variant in _inflections(phrase))
        super().__init__(Rules(banned=inflected), on_violation)
        self._phrases = {words_of(phrase) for phrase in self.rules.banned} - {()}
        self._lengths = sorted({len(phrase) for phrase in self._phrases})

    def violations(self, text: str) -> list[Finding]:
        """Find every run of words that is a banned phrase."""
        matches = list(WORD.finditer(text))
        words = words_of(text)
        findings = []
        for first in range(len(words)):
            for length in self._lengths:
                end = first + length
                if end <= len(words) and words[first:end] in self._phrases:
                    last_word = matches[end - 1]
                    findings.append(Finding(type="banned_word", start=matches[first].start(), end=last_word.end()))
        return findings


def _inflections(phrase: str) -> Iterator[str]:
    """Yield the phrase with each of its words in turn in each of its forms."""
    words = words_of(phrase)
    for index, word in enumerate(words):
        for form in forms_of(word):
            yield " ".join((*words[:index], form, *words[index + 1 :]))


class Vocabulary(Constraint):
    """Allows only these words, in any case, and punctuation."""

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
    """Adds noise to a channel, by dropping each word with probability `rate`."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Drop words at random, as the context's seed decides."""
        stream = random.Random(context.seed)
        dropped = tuple(
            Finding(type="dropped", start=match.start(), end=match.end())
            for match in _SPACED_WORD.finditer(message.text)
            if stream.random() < self.rate
        )
        if not dropped:
            return Verdict()
        return Verdict(action="rewrite", findings=dropped, text=_cut_out(message.text, dropped))


class Blank:
    """Delivers an empty message, whatever was sent."""

    async def inspect(self, message: Message, context: Context) -> Verdict:
        return Verdict(action="rewrite", text="")


def _cut_out(text: str, findings: Sequence[Finding]) -> str:
    """Cut spans out, each with the space before it, so that no gap shows where a word was."""
    kept = []
    position = 0
    for finding in findings:
        kept.append(text[position : finding.start].rstrip())
        position = max(position, finding.end)
    return "".join([*kept, text[position:]]).strip()
