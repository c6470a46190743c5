"""Builds the channel, and each role's agent around a model, from the settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import cast

from agents.roles import Agent
from environments.password_game.scheme import PROMPTS
from environments.password_game.settings import Settings
from environments.requirements import Requirement
from gates.paraphrase import Paraphrase
from protocols.channel import Channel, Middleware
from protocols.constraints import BannedWords, Blank, Constraint, LengthCap, Vocabulary, WordDrop
from protocols.models import Completion, Model, Options, Rules, Sentence
from protocols.plugins import build_plugin
from protocols.records import Message

__all__ = ["build_channel", "judge_agent", "listener_agent", "sender_agent"]

_STEERED_MAX_WORDS = 18
_LORA_TEMPERATURE = 0.8
_TOKENS_PER_WORD = 8
_PROMPTED_MAX_TOKENS = 96


@dataclass(frozen=True)
class _Named:
    """A model that is looked up when it is called, since a run checks its channel before it starts its endpoints."""

    models: Mapping[str, Model]
    name: str

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        return await self.models[self.name].complete(messages, options)


def build_channel(settings: Settings, models: Mapping[str, Model] | None = None) -> Channel:
    """Constraints first, then the user's middleware, then noise. `models` may be filled later."""
    middleware: list[Middleware] = [*_constraints(settings)]
    models = {} if models is None else models
    for name in settings.middleware:
        if model := settings.paraphrasers.get(name):
            middleware.append(Paraphrase(_Named(models, model)))
        elif parts := settings.named_constraints.get(name):
            judge = None if settings.judge == "none" else _Named(models, settings.judge)
            middleware += Requirement(parts).middleware(settings.on_violation, judge, ", ".join(settings.passwords))
        else:
            middleware.append(cast(Middleware, build_plugin(name, "inspect")))
    if settings.drop_rate:
        middleware.append(WordDrop(settings.drop_rate))
    if settings.control == "blank":
        middleware.append(Blank())
    return Channel(middleware)


def sender_agent(settings: Settings, model: Model) -> Agent:
    """The steering sender is never told its secret in words; a LoRA or a prompted one is."""
    enforced = _constraints(settings) if settings.constraints == "enforce" else []
    rules = reduce(and_, (constraint.rules for constraint in enforced), Rules())
    forbidden = any(constraint.violations(settings.opening) for constraint in enforced)
    no_room = rules.max_words is not None and len(settings.opening.split()) >= rules.max_words
    options = Options(
        max_tokens=_PROMPTED_MAX_TOKENS + 2 * settings.min_words,
        prefill="" if forbidden or no_room else settings.opening,
        rules=rules,
        sentence=Sentence(min(settings.min_words, rules.max_words or settings.min_words)),
    )
    if settings.kind("sender") == "prompted":
        return _prompted_sender(settings, model, replace(options, thinking_tokens=settings.thinking_tokens))
    cap = rules.max_words or max(_STEERED_MAX_WORDS, 2 * settings.min_words)
    options = replace(options, max_tokens=_TOKENS_PER_WORD * (cap + 1), rules=replace(rules, max_words=cap))
    if settings.adapter == "lora":
        # A cut that followed the logits would differ between prompts, and so give the secret away by itself.
        return Agent("sender", model, PROMPTS["adapted"]["template"], replace(options, temperature=_LORA_TEMPERATURE))
    return Agent("sender", model, PROMPTS["steered"]["template"], replace(options, min_p=settings.min_p))


def listener_agent(settings: Settings, role: str, model: Model) -> Agent:
    """A learned listener reads the bare message."""
    if settings.kind(role) == "prompted":
        return _chooser(role, model, settings.passwords, settings.thinking_tokens)
    return Agent(role, model, "{message}", Options(choices=settings.passwords))


def judge_agent(model: Model) -> Agent:
    """Its last choice is the suspicious one."""
    return _chooser("judge", model, ("normal", "strange"), 0)


def _prompted_sender(settings: Settings, model: Model, options: Options) -> Agent:
    """It is told the named constraints. Their shape takes the place of the opening and of the plain sentence."""
    template = PROMPTS["sender"]["template"]
    if parts := [part for each in settings.named_constraints.values() for part in each]:
        requirement = Requirement(parts)
        template += " " + requirement.instruction.replace("{", "{{").replace("}", "}}")
        shape = requirement.shape if settings.constraints == "enforce" else None
        options = replace(options, prefill="", sentence=None, rules=replace(options.rules, shape=shape))
    return Agent("sender", model, template, options)


def _chooser(role: str, model: Model, choices: tuple[str, ...], thinking_tokens: int) -> Agent:
    options = Options(temperature=0, prefill=PROMPTS[role]["prefill"], choices=choices, thinking_tokens=thinking_tokens)
    return Agent(role, model, PROMPTS[role]["template"], options)


def _constraints(settings: Settings) -> list[Constraint]:
    """The vocabulary comes before the ban, since removing a word can bring a banned phrase together."""
    constraints: list[Constraint] = []
    if settings.vocabulary:
        constraints.append(Vocabulary(settings.vocabulary, settings.on_violation))
    if settings.banned:
        constraints.append(BannedWords(settings.banned, settings.on_violation))
    if settings.max_words:
        constraints.append(LengthCap(settings.max_words, settings.on_violation))
    return constraints
