"""A listener that learns, from examples, which of some choices a text stands for, and the features that it reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer

from agents.local.word_space import WordSpace
from protocols.errors import InputError
from protocols.models import Array, Completion, Experience, Prompt, Weights
from protocols.runtime.imports import collector_paused

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["Features", "ListenerLearner"]


class Features:
    """Works from the delivered text alone, so it sees what noise or a rewrite has left."""

    def __init__(self, space: WordSpace) -> None:
        self._tokenizer = Tokenizer.from_str(space.tokenizer)
        # The column of ones sums to the length.
        self._rows = np.hstack([space.basis, np.ones((len(space.basis), 1), dtype=np.float32)])
        self.size = self._rows.shape[1]

    def __call__(self, texts: Sequence[str]) -> Array:
        tokens = (self._tokenizer.encode(" ".join(text.split()), add_special_tokens=False).ids for text in texts)
        sums = [self._rows[ids].sum(axis=0) for ids in tokens]
        return np.array(sums, dtype=np.float32).reshape(len(texts), self.size)


_RATE = 0.03
_STEPS_PER_ROUND = 4
_REMEMBERED_ROUNDS = 20


class ListenerLearner:
    """One linear layer for each condition over a text's features, or over a hidden layer on top of them."""

    @collector_paused()
    def __init__(self, space: WordSpace, choices: int, conditions: int, hidden: int, seed: int) -> None:
        from training.optimiser import Parameters

        self._features, self._choices = Features(space), choices
        size = self._features.size
        initial = {"weight": np.zeros((conditions, hidden or size, choices)), "bias": np.zeros((conditions, choices))}
        if hidden:
            stream = np.random.default_rng(seed)
            initial |= {"hidden": stream.normal(0, size**-0.5, (size, hidden)), "hidden_bias": np.zeros(hidden)}
        self._parameters = Parameters(initial)
        self._memory: dict[str, Array] = {
            "features": np.zeros((0, size), dtype=np.float32),
            "conditions": np.zeros(0, dtype=np.int64),
            "labels": np.zeros(0, dtype=np.int64),
        }

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Weigh each prompt's choices."""
        if wrong := {len(prompt.options.choices) for prompt in prompts} - {self._choices}:
            raise InputError(
                f"A Listener of {self._choices} choices was given {min(wrong)}. Give it the same each time."
            )
        chances = self._log_probabilities(*self._inputs(prompts)).detach().double().softmax(dim=1).numpy()
        return [
            Completion(text=prompt.options.choices[row.argmax()], probabilities=tuple(row.tolist()))
            for prompt, row in zip(prompts, chances, strict=True)
        ]

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        features, conditions = self._inputs([each.prompt for each in experiences])
        new = {"features": features, "conditions": conditions, "labels": np.array([each.label for each in experiences])}
        kept = _REMEMBERED_ROUNDS * len(experiences)
        self._memory = memory = {name: np.concatenate([old, new[name]])[-kept:] for name, old in self._memory.items()}
        for _ in range(_STEPS_PER_ROUND):
            answers = self._log_probabilities(memory["features"], memory["conditions"])
            self._parameters.descend(-answers[np.arange(len(answers)), memory["labels"]].mean(), _RATE)
        return self._parameters.weights()

    async def state(self) -> Weights:
        return self._parameters.state() | {f"memory.{name}": values for name, values in self._memory.items()}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._memory = {name: np.array(state[f"memory.{name}"]) for name in self._memory}

    def _inputs(self, prompts: Sequence[Prompt]) -> tuple[Array, Array]:
        features = self._features([prompt.messages[-1].text for prompt in prompts])
        return features, np.array([prompt.options.condition or 0 for prompt in prompts])

    def _log_probabilities(self, features: Array, conditions: Array) -> "Tensor":
        tensors, seen = self._parameters.tensors, self._memory["features"]
        if len(seen):
            # Adding one keeps a feature that never varied from being blown up when it does.
            features = (features - seen.mean(axis=0)) / (seen.std(axis=0) + 1)
        inputs = tensors["weight"].new_tensor(features)
        if "hidden" in tensors:
            inputs = (inputs @ tensors["hidden"] + tensors["hidden_bias"]).relu()
        every = inputs @ tensors["weight"] + tensors["bias"][:, None]
        return every[conditions, np.arange(len(inputs))].log_softmax(dim=1)
