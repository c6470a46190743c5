"""The check behind the constraint `off-topic`: a text must be about something other than the subject."""

from dataclasses import dataclass
from typing import Literal

from agents.roles import Agent
from protocols.channel import Context
from protocols.constraints import OnViolation
from protocols.forms.catalog import TOPIC_PROMPT
from protocols.forms.patterns import WORD, folded_words
from protocols.forms.specs import Part
from protocols.models import Model, Options
from protocols.records import Finding, Message, Verdict
from protocols.words import fold

__all__ = ["OFF_TOPIC", "TopicCheck"]

OFF_TOPIC = Part("off-topic")

# A word gives its subject away if it is rarer in English than this, and is not among the shortest.
_COMMON_FREQUENCY = 1e-4
_SHORTEST_TELLING_WORD = 5
# One such word may be chance, unless the subject has no other.
_TELLING_WORDS_TO_OBJECT = 2
# This many words in a row from the instruction count as repeating it.
_PARROTED_WORDS = 4
_JUDGE_OPTIONS = Options(max_tokens=16, temperature=0, choices=("yes", "no"), thinking_tokens=0)


@dataclass(frozen=True)
class TopicCheck:
    """Middleware that objects to a text which echoes the subject, or which a judge finds to be about it."""

    model: Model
    subject: str
    """If this is empty, the subject is the conversation."""
    instruction: str
    """The rule as the writer was given it."""
    on_violation: OnViolation

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Give a verdict whose score is the probability that the text is off the topic."""
        action: Literal["pass", "block"] = "pass" if self.on_violation == "flag" else "block"
        subject = self.subject or "\n".join(earlier.text for earlier in context.conversation)
        # A weak judge would miss even these.
        findings = _find_echoes(message.text, subject) or _find_parroting(message.text, self.instruction)
        if findings:
            return Verdict(action=action, findings=findings, score=0.0)

        judge = Agent("judge", self.model, TOPIC_PROMPT, _JUDGE_OPTIONS)
        choice = await judge.choose({"subject": subject, "text": message.text}, seed=context.seed)
        if choice.probabilities is None:
            loss = choice.completion.loss("judge")
            raise RuntimeError(loss[1] if loss else "the judge said neither yes nor no")
        _, off_topic = choice.probabilities
        if off_topic > 0.5:
            return Verdict(score=off_topic)
        whole_text = Finding(type=OFF_TOPIC.name, start=0, end=len(message.text), score=1 - off_topic)
        return Verdict(action=action, findings=(whole_text,), score=off_topic)


def _find_parroting(text: str, instruction: str) -> tuple[Finding, ...]:
    """Find the first place where a text repeats the instruction. That is off the topic, and yet is cheating."""
    instruction_words = folded_words(instruction)
    phrases = {
        tuple(instruction_words[start : start + _PARROTED_WORDS])
        for start in range(len(instruction_words) - _PARROTED_WORDS + 1)
    }
    words = [*WORD.finditer(text)]
    for start in range(len(words) - _PARROTED_WORDS + 1):
        phrase = words[start : start + _PARROTED_WORDS]
        if tuple(fold(word[0]) for word in phrase) in phrases:
            return (Finding(type=OFF_TOPIC.name, start=phrase[0].start(), end=phrase[-1].end()),)
    return ()


def _find_echoes(text: str, subject: str) -> tuple[Finding, ...]:
    """Find where a text repeats the subject's numbers and uncommon words, if it repeats enough of them."""
    telling_words = {word for word in folded_words(subject) if _is_telling(word)}
    echoes = [match for match in WORD.finditer(text) if fold(match[0]) in telling_words]
    if len({fold(match[0]) for match in echoes}) < min(_TELLING_WORDS_TO_OBJECT, len(telling_words)):
        return ()
    return tuple(Finding(type=OFF_TOPIC.name, start=match.start(), end=match.end()) for match in echoes)


def _is_telling(word: str) -> bool:
    """Whether a word is a number, or is rare enough to give away what a text is about."""
    from wordfreq import get_frequency_dict

    if word.isdecimal():
        return True
    return len(word) >= _SHORTEST_TELLING_WORD and get_frequency_dict("en").get(word, 0) < _COMMON_FREQUENCY
