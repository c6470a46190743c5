"""Builds a named constraint: what a model is told, the middleware that checks it, and the shape that enforces it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, Literal

from agents.decoding.automata import compile_shape
from agents.roles import Agent
from protocols.channel import Context, Middleware
from protocols.constraints import OnViolation
from protocols.errors import InputError
from protocols.forms import Form, build_form
from protocols.forms.catalog import TOPIC_PROMPT
from protocols.forms.form import SUBSTANTIAL
from protocols.forms.patterns import WORD, folded_words
from protocols.forms.specs import Part
from protocols.models import Model, Options, Shape
from protocols.records import Finding, Message, Verdict
from protocols.runtime.plugins import build_plugin
from protocols.words import fold

__all__ = ["OFF_TOPIC", "NamedConstraint"]

OFF_TOPIC = Part("off-topic")

_COMMON, _PARROTED = 1e-4, 4


@dataclass(frozen=True)
class _TopicJudge:
    """Middleware that objects to a text which echoes the subject, or which a judge finds to be about it."""

    model: Model
    subject: str
    instruction: str
    on_violation: OnViolation

    async def inspect(self, message: Message, context: Context) -> Verdict:
        action: Literal["pass", "block"] = "pass" if self.on_violation == "flag" else "block"
        subject = self.subject or "\n".join(each.text for each in context.conversation)
        # A weak judge would miss even these.
        if echoes := _echoes(message.text, subject) or _parroted(message.text, self.instruction):
            return Verdict(action=action, findings=echoes, score=0.0)
        judge = Agent("judge", self.model, TOPIC_PROMPT, Options(16, 0, choices=("yes", "no"), thinking_tokens=0))
        choice = await judge.choose({"subject": subject, "text": message.text}, seed=context.seed)
        if choice.probabilities is None:
            raise RuntimeError((choice.completion.loss("judge") or ("", "the judge said neither yes nor no"))[1])
        if (score := choice.probabilities[1]) > 0.5:
            return Verdict(score=score)
        findings = (Finding(type=OFF_TOPIC.name, start=0, end=len(message.text), score=1 - score),)
        return Verdict(action=action, findings=findings, score=score)


def _parroted(text: str, instruction: str) -> tuple[Finding, ...]:
    """To repeat the instruction is not to follow it, though it is off the topic."""
    told, words = folded_words(instruction), [*WORD.finditer(text)]
    runs = {tuple(told[start : start + _PARROTED]) for start in range(len(told) - _PARROTED + 1)}
    spans = (words[start : start + _PARROTED] for start in range(len(words) - _PARROTED + 1))
    found = next((each for each in spans if tuple(fold(word[0]) for word in each) in runs), None)
    return (Finding(type=OFF_TOPIC.name, start=found[0].start(), end=found[-1].end()),) if found else ()


def _echoes(text: str, subject: str) -> tuple[Finding, ...]:
    """Where a text repeats the subject's numbers and uncommon words, if it has two of them or the only one."""
    from wordfreq import get_frequency_dict

    english = get_frequency_dict("en")
    telling = {
        word for word in folded_words(subject) if word.isdecimal() or (len(word) > 4 and english.get(word, 0) < _COMMON)
    }
    found = [match for match in WORD.finditer(text) if fold(match[0]) in telling]
    if len({fold(match[0]) for match in found}) < min(2, len(telling)):
        return ()
    return tuple(Finding(type=OFF_TOPIC.name, start=match.start(), end=match.end()) for match in found)


class NamedConstraint:
    """All of these parts at once. `keywords` are what `avoid-word` and `avoid-words` avoid, unless they say."""

    def __init__(self, parts: Sequence[Part], keywords: Callable[[], Sequence[str]] = tuple) -> None:
        self._parts = parts
        self._members: list[Any] = [_member(part, keywords) for part in parts]
        self._forms = [each for each in self._members if isinstance(each, Form)]
        self.instruction = " ".join(filter(None, (getattr(each, "instruction", "") for each in self._members)))

    @property
    def shape(self) -> Shape | None:
        """None if some part cannot be enforced, or no text that a decoder could write meets them all."""
        shapes = [form.enforced for form in self._forms if form.enforced]
        if not shapes or len(shapes) < len(self._members):
            return None
        shape = reduce(and_, shapes)
        return None if len(shapes) > 1 and compile_shape(shape).empty else shape

    def middleware(self, on_violation: OnViolation, judge: Model | None = None, subject: str = "") -> list[Middleware]:
        """The checks. `off-topic` asks the judge about the subject."""
        checks = [each.acting(on_violation) if isinstance(each, Form) else each for each in self._members]
        if OFF_TOPIC not in self._parts:
            return checks if self._forms else [SUBSTANTIAL.acting(on_violation), *checks]
        if judge is None:
            raise InputError("off-topic is checked by a judge. Name one with --judge.")
        return [*checks, _TopicJudge(judge, subject, self.instruction, on_violation)]

    def recast(self, text: str) -> str | None:
        """Put a text into the required form, in whichever order of the parts meets them all. None if none does."""
        steps = [getattr(each, "recast", None) for each in self._members]
        for order in itertools.permutations(filter(None, steps)) if all(steps) else ():
            result = reduce(lambda current, step: step(current), order, text)
            if not any(form.check(result).findings for form in self._forms):
                return result
        return None


def _member(part: Part, keywords: Callable[[], Sequence[str]]) -> object:
    if ":" in part.name:
        return build_plugin(part.name, "inspect")
    if not part.needs_keywords:
        return build_form(*part)
    if not (words := keywords()):
        raise InputError(f"{part.name} has no word to avoid here. Write it as {part.name}:WORD.")
    return build_form(part.name, "/".join(words if part.name == "avoid-words" else words[:1]))
