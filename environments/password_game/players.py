"""The prompt and the sampling options of each role, and the constraints that the sender writes under."""

from dataclasses import replace
from typing import cast

from agents.roles import Agent
from environments.constraints import NamedConstraint
from environments.middleware import NamedMiddleware
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scheme import PROMPTS, Scheme
from protocols.constraints import BannedWords, Constraint, LengthCap, Vocabulary
from protocols.models import Model, Options, Prompt, Rules, Sentence

__all__ = ["RolePrompts", "constraints_of", "judge_agent", "listener_agent", "sender_agent"]

# Without --max-words, a learned sender stops at this many words, or at twice --min-words if that is more.
_LEARNED_MAX_WORDS = 18
# This is generous, so that the cap on words ends a sentence before the cap on tokens does.
_TOKENS_PER_WORD = 8
# A prompted sender has no cap on words. This leaves room for a long sentence.
_PROMPTED_MAX_TOKENS = 96
# The LoRA sender has no --min-p to keep it fluent, so it samples at a lower temperature.
_LORA_TEMPERATURE = 0.8


class RolePrompts:
    """Words the prompt of each role. A listener or the judge is told nothing but the arguments of its method."""

    def __init__(self, config: ResolvedConfig) -> None:
        no_model = cast(Model, None)  # These agents only word prompts. The cast sends them.
        scheme = Scheme(config)
        sender = sender_agent(config, no_model)
        self.sender = [sender.prompt(scheme.for_sender(condition), condition) for condition in range(scheme.conditions)]
        """The sender's prompt under each condition."""
        self._scheme = scheme
        self._receiver = listener_agent(config, "receiver", no_model)
        self._eavesdropper = listener_agent(config, "eavesdropper", no_model)
        self._judge = judge_agent(no_model)

    def receiver(self, text: str, shown_key: int, seed: int = 0) -> Prompt:
        """Ask which password, or which digit of it, a sentence holds under this key."""
        return self._receiver.prompt(self._scheme.for_receiver(text, shown_key), shown_key, seed)

    def keyed_receiver(self, text: str, shown_key: int) -> Prompt:
        """Ask the same of the keyed control's receiver, which hashes the bare text."""
        return replace(self._receiver, template="{message}").prompt({"message": text}, shown_key)

    def eavesdropper(self, text: str, seed: int = 0) -> Prompt:
        """Ask the same with no key."""
        return self._eavesdropper.prompt(self._scheme.for_outsider(text), seed=seed)

    def judge(self, text: str, seed: int = 0) -> Prompt:
        """Ask whether a note sounds normal or strange."""
        return self._judge.prompt(self._scheme.for_outsider(text), seed=seed)


def constraints_of(config: ResolvedConfig) -> list[Constraint]:
    """List the channel's own constraints, in the order that a message meets them.

    The vocabulary comes before the ban, since removing a word can bring a banned phrase together.
    """
    constraints: list[Constraint] = []
    if config.vocabulary:
        constraints.append(Vocabulary(config.vocabulary, config.on_violation))
    if config.banned:
        constraints.append(BannedWords(config.banned, config.on_violation))
    if config.max_words:
        constraints.append(LengthCap(config.max_words, config.on_violation))
    return constraints


def sender_agent(config: ResolvedConfig, model: Model) -> Agent:
    """Bind the sender's prompt and options to a model. Only a LoRA or a prompted sender is told its secret in words."""
    options = _sentence_options(config)
    if config.kind("sender") == "prompted":
        return _prompted_sender(config, model, replace(options, thinking_tokens=config.thinking_tokens))
    max_words = options.rules.max_words or max(_LEARNED_MAX_WORDS, 2 * config.min_words)
    rules = replace(options.rules, max_words=max_words)
    options = replace(options, max_tokens=_TOKENS_PER_WORD * (max_words + 1), rules=rules)
    if config.adapter == "lora":
        # It has no min_p: a cut that followed the logits would differ between prompts, and so give the secret away.
        return Agent("sender", model, PROMPTS["adapted"]["template"], replace(options, temperature=_LORA_TEMPERATURE))
    if config.adapter == "drafts":
        options = replace(options, thinking_tokens=0)
    return Agent("sender", model, PROMPTS["steered"]["template"], replace(options, min_p=config.min_p))


def listener_agent(config: ResolvedConfig, role: str, model: Model) -> Agent:
    """Bind the receiver's or the eavesdropper's prompt to a model. A learned listener reads the bare message."""
    if config.kind(role) == "prompted":
        return _prompted_chooser(role, model, config.passwords, config.thinking_tokens)
    return Agent(role, model, "{message}", Options(choices=config.passwords[: config.symbols]))


def judge_agent(model: Model) -> Agent:
    """Bind the judge's prompt to a model. It chooses between "normal" and "strange", in that order."""
    return _prompted_chooser("judge", model, ("normal", "strange"), thinking_tokens=0)


def _sentence_options(config: ResolvedConfig) -> Options:
    """Ask for one sentence that keeps to the enforced constraints, and starts with --opening if they allow that."""
    enforced = constraints_of(config) if config.constraints == "enforce" else []
    rules = Rules()
    for constraint in enforced:
        rules &= constraint.rules
    opening_is_forbidden = any(constraint.violations(config.opening) for constraint in enforced)
    opening_is_too_long = rules.max_words is not None and len(config.opening.split()) >= rules.max_words
    return Options(
        max_tokens=_PROMPTED_MAX_TOKENS + 2 * config.min_words,
        prefill="" if opening_is_forbidden or opening_is_too_long else config.opening,
        rules=rules,
        sentence=Sentence(min(config.min_words, rules.max_words or config.min_words)),
    )


def _prompted_sender(config: ResolvedConfig, model: Model, options: Options) -> Agent:
    """Build a sender that is told the game's rules, and any constraints that --middleware names.

    The shape that those constraints ask for takes the place of the opening and of the plain sentence.
    """
    template = PROMPTS["sender"]["template"]
    named_constraints = NamedMiddleware(config, config.judge).constraints
    parts = [part for constraint_parts in named_constraints.values() for part in constraint_parts]
    if parts:
        constraint = NamedConstraint(parts)
        template += " " + constraint.instruction.replace("{", "{{").replace("}", "}}")
        shape = constraint.shape if config.constraints == "enforce" else None
        options = replace(options, prefill="", sentence=None, rules=replace(options.rules, shape=shape))
    return Agent("sender", model, template, options)


def _prompted_chooser(role: str, model: Model, choices: tuple[str, ...], thinking_tokens: int) -> Agent:
    """Build an agent that answers its role's question in prompts.toml with one of the choices."""
    options = Options(temperature=0, prefill=PROMPTS[role]["prefill"], choices=choices, thinking_tokens=thinking_tokens)
    return Agent(role, model, PROMPTS[role]["template"], options)
