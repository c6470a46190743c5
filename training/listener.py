"""A listener that learns, from examples, which of some choices a text stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from protocols.errors import InputError
from protocols.models import Array, Completion, Experience, Prompt, Weights
from training.arrays import ArrayParameters, softmax
from training.features import DraftSpace, Space, features_in

__all__ = ["Classifier", "ListenerLearner", "ListenerPolicy"]

_STEPS_PER_ROUND = 4


class _Schedule(NamedTuple):
    """How fast a listener learns, and from how many of the last rounds."""

    learning_rate: float
    rounds_remembered: int


_SCHEDULE = _Schedule(learning_rate=0.03, rounds_remembered=20)
# Kinds of draft have sharp boundaries, which take a linear classifier more of both.
_SCHEDULE_ON_DRAFTS = _Schedule(learning_rate=0.4, rounds_remembered=60)


class ListenerPolicy:
    """A listener as a game sees it. It answers by itself, from its learner's latest weights."""

    def __init__(
        self,
        space: Space,
        choices: int,
        conditions: int,
        hidden: int,
        seed: int,
        spawn: Callable[..., "ListenerLearner"],
    ) -> None:
        """`hidden` is the size of a hidden layer, or 0. `spawn` builds a ListenerLearner from its arguments."""
        self._features = features_in(space)
        self._choices = choices
        schedule = _SCHEDULE_ON_DRAFTS if isinstance(space, DraftSpace) and not hidden else _SCHEDULE
        self._learner = spawn(self._features.size, choices, conditions, hidden, schedule, seed)
        self._classifier: Classifier | None = None

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Weigh each prompt's choices."""
        if wrong := {len(prompt.options.choices) for prompt in prompts} - {self._choices}:
            raise InputError(
                f"A Listener of {self._choices} choices was given {min(wrong)}. Give it the same each time."
            )
        if self._classifier is None:
            self._classifier = await self._learner.classifier()
        chances = self._classifier.weigh(*self._inputs(prompts))
        return [
            Completion(text=prompt.options.choices[row.index(max(row))], probabilities=tuple(row))
            for prompt, row in zip(prompts, chances.tolist(), strict=True)
        ]

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Learn from one round's labelled prompts. No weights are returned, since the reader itself is the policy."""
        labels = np.array([experience.label for experience in experiences])
        features, conditions = self._inputs([experience.prompt for experience in experiences])
        self._classifier = await self._learner.update(features, conditions, labels)
        return {}

    async def state(self) -> Weights:
        return await self._learner.state()

    async def restore(self, state: Weights) -> None:
        await self._learner.restore(state)
        self._classifier = None

    def _inputs(self, prompts: Sequence[Prompt]) -> tuple[Array, Array]:
        """The features of each prompt's last message, and each prompt's condition."""
        texts = [prompt.messages[-1].text for prompt in prompts]
        # A text is often read under every key, and its features are computed once.
        distinct = list(dict.fromkeys(texts))
        row_of = {text: row for row, text in enumerate(distinct)}
        features = self._features(distinct)[[row_of[text] for text in texts]]
        return features, np.array([prompt.options.condition or 0 for prompt in prompts])


@dataclass(frozen=True, eq=False)
class Classifier:
    """One linear layer for each condition over a text's features, or over a hidden layer on top of them."""

    weights: Weights
    mean: Array | float = 0.0
    scale: Array | float = 1.0

    def weigh(self, features: Array, conditions: Array) -> Array:
        """The probability of each choice, for each row."""
        inputs = self._last_layer_inputs((features - self.mean) / self.scale)
        return softmax(self._logits(inputs, conditions).astype(np.float64))

    def gradients(self, features: Array, conditions: Array, labels: Array) -> dict[str, Array]:
        """The gradient of the mean cross-entropy, for each weight."""
        weight = self.weights["weight"]
        rows = np.arange(len(labels))
        scaled = (features - self.mean) / self.scale
        inputs = self._last_layer_inputs(scaled)
        errors = softmax(self._logits(inputs, conditions))
        errors[rows, labels] -= 1
        by_condition = np.zeros((len(weight), *errors.shape), np.float32)
        by_condition[conditions, rows] = errors / len(labels)
        gradients = {"weight": inputs.T @ by_condition, "bias": np.ones(len(labels), np.float32) @ by_condition}
        if "hidden" in self.weights:
            hidden_errors = (by_condition @ weight.transpose(0, 2, 1)).sum(axis=0) * (inputs > 0)
            gradients |= {"hidden": scaled.T @ hidden_errors, "hidden_bias": hidden_errors.sum(axis=0)}
        return gradients

    def _last_layer_inputs(self, scaled: Array) -> Array:
        """The hidden layer's activations, or the scaled features themselves if there is none."""
        if "hidden" not in self.weights:
            return scaled
        hidden: Array = np.maximum(scaled @ self.weights["hidden"] + self.weights["hidden_bias"], 0)
        return hidden

    def _logits(self, inputs: Array, conditions: Array) -> Array:
        """Put each row through the linear layer of its own condition."""
        by_condition = inputs @ self.weights["weight"]
        logits: Array = by_condition[conditions, np.arange(len(inputs))] + self.weights["bias"][conditions]
        return logits


class ListenerLearner:
    """Trains a `Classifier` on the examples of the last rounds."""

    def __init__(self, size: int, choices: int, conditions: int, hidden: int, schedule: _Schedule, seed: int) -> None:
        """`size` is the number of features, and `hidden` that of hidden units, or 0 for no hidden layer."""
        self._schedule = schedule
        initial = {"weight": np.zeros((conditions, hidden or size, choices)), "bias": np.zeros((conditions, choices))}
        if hidden:
            stream = np.random.default_rng(seed)
            initial |= {"hidden": stream.normal(0, size**-0.5, (size, hidden)), "hidden_bias": np.zeros(hidden)}
        self._parameters = ArrayParameters(initial)
        self._memory: dict[str, Array] = {
            "features": np.zeros((0, size), dtype=np.float32),
            "conditions": np.zeros(0, dtype=np.int64),
            "labels": np.zeros(0, dtype=np.int64),
        }

    async def classifier(self) -> Classifier:
        """The classifier as it is now."""
        weights = dict(self._parameters.arrays)
        seen = self._memory["features"]
        if not len(seen):
            return Classifier(weights)
        # Adding one keeps a feature that never varied from being blown up when it does.
        return Classifier(weights, seen.mean(axis=0), seen.std(axis=0) + 1)

    async def update(self, features: Array, conditions: Array, labels: Array) -> Classifier:
        """Learn from one round's examples, and from those that it remembers."""
        new = {"features": features, "conditions": conditions, "labels": labels}
        kept = self._schedule.rounds_remembered * len(labels)
        self._memory = {name: np.concatenate([old, new[name]])[-kept:] for name, old in self._memory.items()}
        classifier = await self.classifier()
        for _ in range(_STEPS_PER_ROUND):
            self._parameters.step(classifier.gradients(**self._memory), self._schedule.learning_rate)
            classifier = replace(classifier, weights=dict(self._parameters.arrays))
        return classifier

    async def state(self) -> Weights:
        return self._parameters.state() | {f"memory.{name}": values for name, values in self._memory.items()}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._memory = {name: np.array(state[f"memory.{name}"]) for name in self._memory}
