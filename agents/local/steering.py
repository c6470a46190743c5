"""The steering policy: a frozen model, plus one small vector for each secret that shifts its choice of words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agents.local.word_space import WordSpace
from protocols.models import Array, Completion, Likelihoods, Model, Options, Prompt, Steering, Weights
from protocols.records import Message

__all__ = ["SteeringPolicy", "steering_basis", "steering_scores"]

# A steering vector has one number for each of this many of the word space's main directions.
_DIMENSIONS = 6
# A unit vector moves the logits of common words with this standard deviation.
_GAIN = 0.8


def steering_basis(space: WordSpace) -> Array:
    """How far each token's logit moves along each dimension of a steering vector."""
    return _GAIN * space.basis[:, :_DIMENSIONS]


def steering_scores(completion: Completion, basis: Array, vectors: Array) -> tuple[Array, Array]:
    """Return log P(reply | vector) for every vector, and its gradient with respect to that vector.

    At each step P(token) = softmax(logits + basis @ vector), so the gradient is basis[token] - E[basis].
    """
    support = completion.support
    sampled = completion.token_ids
    if support is None or sampled is None:
        raise ValueError("the reply was not sampled with steering")
    if not sampled:
        return np.zeros(len(vectors)), np.zeros(vectors.shape)
    # The candidates of all steps lie end to end, and `reduceat` takes a softmax within each step.
    starts = np.cumsum(support.sizes) - support.sizes
    rows = basis[support.tokens].astype(np.float64)
    logits = support.logits + vectors @ rows.T
    logits -= np.repeat(np.maximum.reduceat(logits, starts, axis=1), support.sizes, axis=1)
    weights = np.exp(logits)
    totals = np.add.reduceat(weights, starts, axis=1)
    chosen = support.tokens == np.repeat(sampled, support.sizes)
    scores = logits[:, chosen].sum(axis=1) - np.log(totals).sum(axis=1)
    probabilities = weights / np.repeat(totals, support.sizes, axis=1)
    return scores, (chosen - probabilities) @ rows


class SteeringPolicy:
    """A model that samples from a frozen one, with its logits shifted by the vector of the call's condition.

    The secret comes from `Options.condition` and is never in the prompt. So one pass through the model gives a
    reply's likelihood under every secret.
    """

    def __init__(self, model: Model, space: WordSpace, conditions: int) -> None:
        self._model = model
        self._words = space.words
        self._basis = steering_basis(space)
        self._vectors = np.zeros((conditions, _DIMENSIONS), dtype=np.float32)

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Sample a steered reply. Unless the options have a vocabulary, it keeps to the word space's words."""
        if options.condition is None or options.temperature <= 0:
            raise ValueError("a steering policy needs a condition, and a temperature above zero")
        rules = options.rules
        if rules.vocabulary is None:
            rules = replace(rules, vocabulary=self._words)
        steering = Steering(self._basis, self._vectors[options.condition])
        return await self._model.complete(messages, replace(options, rules=rules, steering=steering))

    async def likelihoods(self, completion: Completion, prompts: Sequence[Prompt]) -> Likelihoods:
        """Score a reply under each prompt, and with no steering. The prompts may differ in their condition only."""
        vectors = self._vectors[np.array([prompt.options.condition for prompt in prompts])]
        scores, _ = steering_scores(completion, self._basis, np.vstack([vectors, np.zeros(_DIMENSIONS)]))
        return Likelihoods(current=scores[:-1], untrained=np.full(len(prompts), scores[-1]))

    async def load(self, weights: Weights) -> None:
        self._vectors = np.array(weights["vectors"], dtype=np.float32)
