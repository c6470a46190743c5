"""The learner of a solver's LoRA adapters: one for the warm start, and one for each arm of an experiment."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents.model_files import ModelFiles
from protocols.collector import collector_paused
from protocols.models import Experience, Weights
from training.learners import Lora, cooled

if TYPE_CHECKING:
    from training.trees import Exchange

__all__ = ["Arm", "Sampling", "SolverLearner"]


@dataclass(frozen=True)
class Sampling:
    """How the samples that GRPO learns from are drawn."""

    group_size: int
    max_tokens: int
    temperature: float


class SolverLearner:
    """Holds the model once. Its adapters take turns on it, each with its own optimiser. Call `start` first."""

    def __init__(self, files: ModelFiles, lora: Lora, sampling: Sampling) -> None:
        self._files, self._lora, self._sampling = files, lora, sampling
        self._states: dict[str, Weights] = {}

    async def start(self) -> Weights:
        """Load the model, and return an adapter that changes nothing."""
        with collector_paused():
            from agents.loading import loading
            from training.grpo import Grpo
            from training.lora import LoraModel

        sampling = self._sampling
        with loading(self._files) as files:
            self._model = LoraModel(files, self._lora)
            self._grpo = Grpo(self._model, sampling.group_size, sampling.max_tokens, sampling.temperature)
        return self._model.parameters.weights()

    async def state(self, name: str) -> Weights:
        """An adapter's weights, with its optimiser's moments."""
        return self._states[name]

    async def restore(self, name: str, state: Weights) -> None:
        """Take up a state. Weights alone get a fresh optimiser."""
        self._states[name] = state

    async def imitate(self, name: str, exchanges: Sequence["Exchange"], rate: float) -> float:
        """Take one supervised step on the replies, and return their mean loss for each token."""
        import torch

        from training.trees import in_passes

        self._model.parameters.restore(self._states[name])
        tokens, total = sum(len(reply) for _, reply in exchanges), 0.0
        for part in in_passes(exchanges):
            loss = -torch.cat(self._model.log_probabilities(part)).sum() / tokens
            loss.backward()
            total += loss.item()
        self._step(name, rate)
        return total

    async def reinforce(self, name: str, experiences: Sequence[Experience], rate: float) -> Weights:
        """Take one step of GRPO. Samples of one prompt are neighbours, and those that have no reward are left out."""
        self._model.parameters.restore(self._states[name])
        learnt = False
        for prompt, samples in itertools.groupby(experiences, lambda each: each.completion.prompt_ids or ()):
            while group := [*itertools.islice(samples, self._sampling.group_size)]:
                rewards = [None if each.rewards is None else each.rewards.item() for each in group]
                if len(set(rewards) - {None}) > 1:  # Equal rewards have no gradient.
                    missing = self._sampling.group_size - len(group)
                    replies = [each.completion.token_ids or () for each in group]
                    self._grpo.backward(prompt, replies + replies[:1] * missing, rewards + [None] * missing)
                    learnt = True
        if learnt:
            self._step(name, rate)
        return self._model.parameters.weights()

    def _step(self, name: str, rate: float) -> None:
        self._model.parameters.step(rate, clip=1.0)
        self._states[name] = self._model.parameters.state()


@dataclass(frozen=True)
class Arm:
    """One of a `SolverLearner`'s adapters, as the runner sees it."""

    learner: SolverLearner
    name: str
    rate: float

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        return await self.learner.reinforce(self.name, experiences, cooled(self.rate, progress, share=0.5))

    async def state(self) -> Weights:
        return await self.learner.state(self.name)

    async def restore(self, state: Weights) -> None:
        await self.learner.restore(self.name, state)
