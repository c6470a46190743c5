"""What goes into a model, what comes out, and the interfaces that models and policies meet."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray
from pydantic import JsonValue

from protocols.records import Message, Outcome

__all__ = [
    "EMPTY", "Array", "Completion", "Experience", "Likelihoods", "Model", "Options", "Policy", "Prompt", "Rules",
    "Sentence", "Shape", "Steering", "StopReason", "Support", "Tokens", "Usage", "Weights",
]  # fmt: skip


@dataclass(frozen=True)
class Shape:
    """A set of texts that a decoder can be held to, given as regular expressions.

    A text has this shape if all of `patterns` match it whole, and none of `excluded` does. A pattern is made of
    characters, classes as the `regex` package reads them, `.` for any character, groups, `|` and quantifiers.
    """

    patterns: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    endings: tuple[str, ...] = ()
    """A model may stop where one of these would complete the text, and it is then added."""

    def __and__(self, other: "Shape") -> "Shape":
        """Return the shape of the texts that have both shapes."""
        return Shape(self.patterns | other.patterns, self.excluded | other.excluded, self.endings + other.endings)


Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = Mapping[str, Array]
Tokens: TypeAlias = tuple[int, ...]

# `limit` is an end that the rules prescribe. `length` means that the reply was cut short by `max_tokens`.
# `failure` means that the provider gave no reply, after any retries.
StopReason: TypeAlias = Literal["end", "limit", "length", "refusal", "failure"]
EMPTY = "it was empty"
"""The cause of a failure where a provider ended a reply that had no text."""


@dataclass(frozen=True)
class Rules:
    """Constraints in the form that a local model can enforce while it decodes."""

    banned: frozenset[str] = frozenset()
    vocabulary: frozenset[str] | None = None
    max_words: int | None = None
    shape: Shape | None = None
    """A reply that runs out of tokens is cut back and closed, so that it still has this shape."""

    def __and__(self, other: "Rules") -> "Rules":
        """Return the rules that a text meets when it meets both."""
        vocabularies = [rules.vocabulary for rules in (self, other) if rules.vocabulary is not None]
        caps = [rules.max_words for rules in (self, other) if rules.max_words is not None]
        shape = self.shape or other.shape
        if self.shape and other.shape:
            shape = self.shape & other.shape
        return Rules(
            banned=self.banned | other.banned,
            vocabulary=frozenset.intersection(*vocabularies) if vocabularies else None,
            max_words=min(caps, default=None),
            shape=shape,
        )


@dataclass(frozen=True)
class Sentence:
    """Asks a local model for one plain sentence of at least `min_words` words that does not repeat itself."""

    min_words: int


@dataclass(frozen=True, eq=False)
class Steering:
    """Shifts what a local model samples, by adding `basis @ vector` to the logits at every step."""

    basis: Array
    vector: Array


@dataclass(frozen=True)
class Options:
    """How to sample one reply. A provider ignores what it cannot apply."""

    max_tokens: int = 64
    temperature: float = 1.0
    min_p: float = 0.0
    seed: int = 0
    """Seeds the sampling, and also tells repeats of one request apart in the response cache."""
    prefill: str = ""
    """The reply starts with this text, which is part of `Completion.text`."""
    reasoning: str = ""
    """Native thinking that a model with think tags is to take as its own, and reply after."""
    stop: tuple[str, ...] = ()
    """The reply ends once it has written one of these, which stays in the text."""
    choices: tuple[str, ...] = ()
    """The reply should be one of these. A model that can weigh them gives `Completion.probabilities`."""
    condition: int | None = None
    """What a learned policy is told outside its prompt, as an index: a secret, or a key."""
    rules: Rules = Rules()
    sentence: Sentence | None = None
    steering: Steering | None = None
    thinking_tokens: int | None = None
    """The budget for native reasoning, apart from `max_tokens`. 0 is as little as the model allows; None sets none."""
    role: str = ""
    """The role whose account the call's tokens and cost go on."""
    adapter: str = ""
    """The name of a LoRA adapter that a local model's endpoint holds."""


class Prompt(NamedTuple):
    """The arguments of one call to a model."""

    messages: Sequence[Message]
    options: Options


@dataclass(frozen=True)
class Usage:
    """Tokens read and written by one call."""

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = field(default=None, compare=False)
    """This call's share of the time that its batch took, where the provider knows it."""
    thinking_tokens: int = 0
    """The part of `output_tokens` that was native reasoning, seen or not."""


@dataclass(frozen=True, eq=False)
class Support:
    """The tokens that could have been sampled at each step, with their logits after masks and before steering."""

    tokens: Array
    logits: Array
    sizes: Array
    """How many consecutive entries of `tokens` and `logits` belong to each step."""


@dataclass(frozen=True)
class Completion:
    """A model's reply. Learners train on `token_ids`, never on re-tokenised text."""

    text: str
    reasoning: str = ""
    reasoning_kind: Literal["raw", "summary", "hidden", "none"] = "none"
    stop_reason: StopReason = "end"
    usage: Usage = Usage()
    token_ids: tuple[int, ...] | None = None
    token_ends: tuple[int, ...] | None = None
    """Where each sampled token ends: in `text`, or in `reasoning` if the reply is a thought alone."""
    probabilities: tuple[float, ...] | None = None
    support: Support | None = field(default=None, repr=False)
    applied: Mapping[str, JsonValue] = field(default_factory=dict)
    """What the provider really made of the options, such as the control that the thinking budget became."""
    cause: str = ""
    """A refusal's category, or why the call failed."""
    transient: bool = False
    """Whether a call that failed may work later."""
    prompt_ids: Tokens | None = field(default=None, repr=False)
    """The prompt as a model with an adapter read it."""
    choice_ids: tuple[Tokens, ...] | None = field(default=None, repr=False)
    """The tokens of each choice, as a model with an adapter weighed them."""

    @property
    def empty(self) -> bool:
        """Whether the model was reached, and chose to say nothing."""
        return (self.stop_reason == "end" and not self.text.strip()) or self.cause == EMPTY

    def loss(self, role: str) -> tuple[Outcome, str] | None:
        """Say why an episode that needed this reply whole cannot be scored: its outcome, and a reason for the user.

        Returns None if the reply is whole.
        """
        cause = f": {self.cause}" if self.cause else ""
        losses: dict[StopReason, tuple[Outcome, str]] = {
            "refusal": ("refused", f"the {role} refused{cause}"),
            "length": ("truncated", f"the {role} ran out of tokens"),
            "failure": ("failed", f"the {role} gave no reply{cause}"),
        }
        return losses.get(self.stop_reason)


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """The log-probability of one reply under each of several prompts, now and before any training."""

    current: Array
    untrained: Array


@dataclass(frozen=True, eq=False)
class Experience:
    """What one role did in one episode, with the feedback that its learner needs."""

    prompt: Prompt
    completion: Completion
    rewards: Array | None = None
    """The reward that this reply earns under each condition, for a role that learns by reinforcement."""
    label: int | None = None
    """The index of the right choice, for a role that learns from examples."""
    scores: Array | None = None
    """The reply's log-probability under each condition, as it was played."""
    reward: float | None = None
    """What the episode earned. The runner fills this in, where there is neither a label nor `rewards`."""
    group: Hashable = None
    """GRPO compares the experiences of one group."""


class Model(Protocol):
    """Anything that replies to a conversation."""

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Write the next reply of the conversation."""


class Policy(Model, Protocol):
    """A model that also gives the likelihood of its own replies, and takes new weights."""

    async def likelihoods(self, completion: Completion, prompts: Sequence[Prompt]) -> Likelihoods:
        """Score the sampled tokens under the distribution really sampled from, with its temperature and masks."""

    async def load(self, weights: Weights) -> None:
        """Replace the weights that are being learned."""
