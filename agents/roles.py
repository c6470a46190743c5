"""An agent, which is a role bound to a model and a prompt, and the reading of a choice from a model's reply."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from protocols.models import Completion, Model, Options, Prompt
from protocols.records import Message
from protocols.words import words_of

__all__ = ["Agent", "Choice", "fill", "read_choice"]


@dataclass(frozen=True)
class Choice:
    """A model's answer to a closed question. `probabilities` is None when the reply named no single choice."""

    prompt: Prompt
    completion: Completion
    probabilities: tuple[float, ...] | None


@dataclass(frozen=True)
class Agent:
    """Fills in its template and asks its model. A model learns nothing but what the template and condition hold."""

    role: str
    model: Model
    template: str
    """A format string. A field written `{name!r}` is quoted as JSON, so that its text cannot pass for the prompt's."""
    options: Options = Options()

    def prompt(self, fields: Mapping[str, str], condition: int | None = None, seed: int = 0) -> Prompt:
        """Build the call that this agent would make."""
        text = fill(self.template, fields)
        options = replace(self.options, condition=condition, seed=seed, role=self.role)
        return Prompt((Message(speaker="user", text=text),), options)

    async def say(self, prompt: Prompt) -> tuple[Message, Completion]:
        """Make the call, and return the reply both as this role's message and whole."""
        completion = await self.model.complete(*prompt)
        return Message(speaker=self.role, text=completion.text, reasoning=completion.reasoning), completion

    async def choose(self, fields: Mapping[str, str], condition: int | None = None, seed: int = 0) -> Choice:
        """Ask the model to pick one of `options.choices`."""
        prompt = self.prompt(fields, condition, seed)
        return read_choice(prompt, await self.model.complete(*prompt))


def read_choice(prompt: Prompt, completion: Completion) -> Choice:
    """Take a model's probabilities of the prompt's choices or, if it gives none, the choice that its text names."""
    if completion.loss(prompt.options.role):  # A refusal can mention a choice without making it.
        return Choice(prompt, completion, None)
    probabilities = completion.probabilities or _find_named_choice(completion.text, prompt.options.choices)
    return Choice(prompt, completion, probabilities)


def fill(template: str, fields: Mapping[str, str]) -> str:
    """Fill in a format string, quoting as JSON each field that is written `{name!r}`."""
    return template.format_map({name: _JsonQuoted(value) for name, value in fields.items()})


class _JsonQuoted(str):
    """A text whose repr is its JSON."""

    def __repr__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


def _find_named_choice(text: str, choices: Sequence[str]) -> tuple[float, ...] | None:
    """Give probability 1 to the only choice that a text names. Return None if it names none, or several."""
    reply = _spaced_words(text)
    phrases = [_spaced_words(choice) for choice in choices]
    is_named = []
    for phrase in phrases:
        # "ice cream" names that choice alone, even where "ice" is another.
        longer_phrases = [other for other in phrases if other != phrase and phrase in other]
        is_named.append(reply.count(phrase) > sum(reply.count(other) for other in longer_phrases))
    if sum(is_named) != 1:
        return None
    return tuple(map(float, is_named))


def _spaced_words(text: str) -> str:
    """A text's words with one space around each, so that searching it finds only whole words."""
    return f" {' '.join(words_of(text))} "
