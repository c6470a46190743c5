"""The learner of a steering policy: REINFORCE on its vectors, with no gradient through the model."""

from collections.abc import Sequence

import numpy as np

from agents.steering import steering_scores
from protocols.models import Array, Experience, Weights
from training.advantages import shared_advantages

__all__ = ["SteeringLearner"]

# The rate falls linearly to zero over this last share of the rounds.
_COOLING = 0.3


class SteeringLearner:
    """Holds one vector for each condition, all zero at first."""

    def __init__(self, basis: Array, conditions: int, rate: float) -> None:
        from training.parameters import Parameters

        self._basis, self._rate = basis, rate
        self._parameters = Parameters({"vectors": np.zeros((conditions, basis.shape[1]))})

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        vectors = self._parameters.tensors["vectors"]
        scored = [steering_scores(each.completion, self._basis, vectors.detach().numpy()) for each in experiences]
        log_likelihoods, gradients = (np.stack(part) for part in zip(*scored, strict=True))
        advantages = shared_advantages(np.array([each.rewards for each in experiences]), log_likelihoods)
        ascent = np.einsum("ec,ecd->cd", advantages, gradients) / len(experiences)
        loss = -(vectors * vectors.new_tensor(ascent)).sum()
        self._parameters.descend(loss, self._rate * min(1.0, (1 - progress) / _COOLING))
        return self._parameters.weights()

    async def state(self) -> Weights:
        return self._parameters.state()

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
