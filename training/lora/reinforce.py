"""The learner of a sender that reads its secret in its prompt: REINFORCE on a LoRA adapter."""

from collections.abc import Sequence

import numpy as np

from agents.local.files import ModelFiles
from protocols.models import Array, Experience, Likelihoods, Options, Tokens, Weights
from protocols.runtime.imports import collector_paused
from training.learner import Lora, cooled
from training.rewards import shared_advantages

__all__ = ["LoraSenderLearner"]


class LoraSenderLearner:
    """Trains the password game's LoRA sender, and scores its replies under every secret. Call `start` first.

    What the frozen lower layers make of a reply while it is scored is kept for the update.
    """

    def __init__(self, files: ModelFiles, lora: Lora, rate: float) -> None:
        self._files = files
        self._lora = lora
        self._rate = rate

    async def start(self, prompts: Sequence[Tokens], options: Options, remembered: int) -> Weights:
        """Load the model, and return an adapter that changes nothing.

        There is one prompt for each condition, and `options` say how replies are sampled. The lower layers' work is
        kept for the last `remembered` replies.
        """
        with collector_paused():
            from agents.local.loading import loading
            from training.lora.model import LoraModel
            from training.lora.upper_layers import UpperLayers

        with loading(self._files) as files:
            self._model = LoraModel(files, self._lora)
            self._layers = UpperLayers(self._model, prompts, options, remembered)
        return self._model.parameters.weights()

    async def init_from_secret(self, replies: Sequence[Tokens]) -> Weights:
        """Before training, turn the adapter's inputs towards the secret, as it shows while these replies are read."""
        from training.lora.init import init_from_secret

        init_from_secret(self._model, self._layers, replies)
        return self._model.parameters.weights()

    async def likelihoods(self, replies: Sequence[Tokens]) -> list[Likelihoods]:
        """Score each reply under every condition, with the adapter and without."""
        import torch

        results: list[Likelihoods] = []
        with torch.no_grad():
            for part in self._layers.in_passes(replies):
                current = self._scores(part)
                with self._model.peft.disable_adapter():
                    results += map(Likelihoods, current, self._scores(part))
        return results

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Take one step of REINFORCE, in which each reply teaches every condition that could have produced it."""
        replies = [experience.completion.token_ids or () for experience in experiences]
        rewards = np.array([experience.rewards for experience in experiences])
        scores = np.array([experience.scores for experience in experiences])
        advantages = shared_advantages(rewards, scores) / len(replies)
        first = 0
        for part in self._layers.in_passes(replies):
            for condition, weights in enumerate(advantages[first : first + len(part)].T):
                likelihoods = self._layers.log_likelihoods(part, condition)
                (-likelihoods @ likelihoods.new_tensor(weights)).backward()
            first += len(part)
        self._model.parameters.step(cooled(self._rate, progress))
        return self._model.parameters.weights()

    async def state(self) -> Weights:
        return self._model.parameters.state()

    async def restore(self, state: Weights) -> None:
        self._model.parameters.restore(state)

    def _scores(self, replies: Sequence[Tokens]) -> Array:
        """Return log-likelihoods with a row for each reply and a column for each condition."""
        columns = [self._layers.log_likelihoods(replies, condition) for condition in range(self._layers.conditions)]
        return np.stack([column.double().cpu().numpy() for column in columns], axis=1)
