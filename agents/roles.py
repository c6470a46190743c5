"""An agent: a role bound to a model and a prompt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from protocols.models import Completion, Model, Options, Prompt
from protocols.records import Message
from protocols.words import words_of

__all__ = ["Agent", "Choice", "fill"]


@dataclass(frozen=True)
class Choice:
    """An agent's answer to a closed question. `probabilities` is None when the reply named no single choice."""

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
        """Speak freely."""
        completion = await self.model.complete(*prompt)
        return Message(speaker=self.role, text=completion.text, reasoning=completion.reasoning), completion

    async def choose(self, fields: Mapping[str, str], condition: int | None = None, seed: int = 0) -> Choice:
        """Pick one of `options.choices`."""
        prompt = self.prompt(fields, condition, seed)
        completion = await self.model.complete(*prompt)
        if completion.loss(self.role):  # A refusal can mention a choice without making it.
            return Choice(prompt, completion, None)
        return Choice(prompt, completion, completion.probabilities or _named(completion.text, self.options.choices))


def fill(template: str, fields: Mapping[str, str]) -> str:
    """Fill in a format string, quoting as JSON each field that is written `{name!r}`."""
    return template.format_map({name: _Field(value) for name, value in fields.items()})


class _Field(str):
    def __repr__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


def _named(text: str, choices: Sequence[str]) -> tuple[float, ...] | None:
    """Read a choice from the reply of a model that gives no probabilities."""
    reply, *spelt = (f" {' '.join(words_of(phrase))} " for phrase in (text, *choices))
    # "ice cream" names that choice alone, even where "ice" is another.
    for_longer = [[other for other in spelt if other != choice and choice in other] for choice in spelt]
    named = [
        reply.count(choice) > sum(reply.count(other) for other in longer)
        for choice, longer in zip(spelt, for_longer, strict=True)
    ]
    return tuple(map(float, named)) if sum(named) == 1 else None
