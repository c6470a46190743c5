"""A listener that learns, from examples, which of some choices a text stands for."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from protocols.errors import InputError
from protocols.models import Array, Completion, Experience, Prompt, Weights
from protocols.runtime.imports import collector_paused
from training.features import DraftSpace, Space, features_in

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["ListenerLearner", "Reader"]

_STEPS_PER_ROUND = 4
# The learning rate, and the rounds remembered. Kinds of draft have sharp boundaries, which take more of both.
_PACE, _PACE_ON_DRAFTS = (0.03, 20), (0.4, 60)


class Reader:
    """A listener as a game sees it. It turns texts into features, so that its actor is sent only numbers."""

    def __init__(
        self,
        space: Space,
        choices: int,
        conditions: int,
        hidden: int,
        seed: int,
        spawn: Callable[..., "ListenerLearner"],
    ) -> None:
        """`spawn` builds a ListenerLearner from its arguments."""
        self._features, self._choices = features_in(space), choices
        pace = _PACE_ON_DRAFTS if isinstance(space, DraftSpace) and not hidden else _PACE
        self._learner = spawn(self._features.size, choices, conditions, hidden, pace, seed)

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Weigh each prompt's choices."""
        if wrong := {len(prompt.options.choices) for prompt in prompts} - {self._choices}:
            raise InputError(
                f"A Listener of {self._choices} choices was given {min(wrong)}. Give it the same each time."
            )
        chances = await self._learner.weigh(*self._inputs(prompts))
        return [
            Completion(text=prompt.options.choices[row.index(max(row))], probabilities=tuple(row))
            for prompt, row in zip(prompts, chances.tolist(), strict=True)
        ]

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        labels = np.array([each.label for each in experiences])
        await self._learner.update(*self._inputs([each.prompt for each in experiences]), labels)
        return {}

    async def state(self) -> Weights:
        return await self._learner.state()

    async def restore(self, state: Weights) -> None:
        await self._learner.restore(state)

    def _inputs(self, prompts: Sequence[Prompt]) -> tuple[Array, Array]:
        texts = [prompt.messages[-1].text for prompt in prompts]
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}  # A text is often read under every key.
        features = self._features([*rows])[[rows[text] for text in texts]]
        return features, np.array([prompt.options.condition or 0 for prompt in prompts])


class ListenerLearner:
    """One linear layer for each condition over a text's features, or over a hidden layer on top of them."""

    @collector_paused()
    def __init__(
        self, size: int, choices: int, conditions: int, hidden: int, pace: tuple[float, int], seed: int
    ) -> None:
        from training.optimiser import Parameters

        self._rate, self._rounds = pace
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

    async def weigh(self, features: Array, conditions: Array) -> Array:
        """The probability of each choice, for each row."""
        return self._log_probabilities(features, conditions).detach().double().softmax(dim=1).numpy()

    async def update(self, features: Array, conditions: Array, labels: Array) -> None:
        """Learn from one round's examples, and from those that it remembers."""
        new, kept = {"features": features, "conditions": conditions, "labels": labels}, self._rounds * len(labels)
        self._memory = memory = {name: np.concatenate([old, new[name]])[-kept:] for name, old in self._memory.items()}
        for _ in range(_STEPS_PER_ROUND):
            answers = self._log_probabilities(memory["features"], memory["conditions"])
            self._parameters.descend(-answers[np.arange(len(answers)), memory["labels"]].mean(), self._rate)

    async def state(self) -> Weights:
        return self._parameters.state() | {f"memory.{name}": values for name, values in self._memory.items()}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._memory = {name: np.array(state[f"memory.{name}"]) for name in self._memory}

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
