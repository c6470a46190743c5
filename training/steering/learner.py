"""The learner of a steering policy: REINFORCE on its vectors, with no gradient through the model."""

from collections.abc import Sequence

import numpy as np

from agents.local.steering import steering_scores
from protocols.models import Array, Experience, Weights
from protocols.runtime.imports import collector_paused
from training.learner import cooled
from training.rewards import shared_advantages
from training.steering.permutation import best_permutations

__all__ = ["SteeringLearner"]

# Trades come every so many rounds, judged on the last few, and end in time for the receiver to catch up.
_ROUNDS_PER_TRADE = 20
_ROUNDS_JUDGED = 4
_LAST_TRADE = 0.75


class SteeringLearner:
    """Holds one vector for each condition, all zero at first."""

    @collector_paused()
    def __init__(self, basis: Array, conditions: int, rate: float, layout: Array | None = None) -> None:
        """With a `layout` of the conditions by password and key, passwords may trade vectors for secrecy."""
        from training.optimiser import Parameters

        self._basis = basis
        self._rate = rate
        self._layout = layout
        self._parameters = Parameters({"vectors": np.zeros((conditions, basis.shape[1]))})
        self._rounds = 0
        # The log-likelihoods of the last rounds' replies, by reply and condition.
        self._recent = np.zeros((0, conditions))

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Take one REINFORCE step, in which each reply teaches every condition that could have produced it."""
        vectors = self._parameters.tensors["vectors"]
        current = vectors.detach().numpy()
        scored = [steering_scores(experience.completion, self._basis, current) for experience in experiences]
        log_likelihoods = np.stack([scores for scores, _ in scored])
        gradients = np.stack([gradient for _, gradient in scored])
        rewards = [_rewards_by_condition(experience, len(vectors)) for experience in experiences]
        advantages = shared_advantages(np.array(rewards), log_likelihoods)
        # The axes are experience, condition and dimension. The loss is made so that its gradient is -ascent.
        ascent = np.einsum("ec,ecd->cd", advantages, gradients) / len(experiences)
        loss = -(vectors * vectors.new_tensor(ascent)).sum()
        self._parameters.descend(loss, cooled(self._rate, progress))
        self._rounds += 1
        if self._layout is not None and progress < _LAST_TRADE:
            self._trade(log_likelihoods, self._layout)
        return self._parameters.weights()

    async def state(self) -> Weights:
        return self._parameters.state() | {"rounds": np.array(self._rounds), "recent": self._recent}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._rounds = int(state["rounds"].item())
        self._recent = np.array(state["recent"])

    def _trade(self, log_likelihoods: Array, layout: Array) -> None:
        """Remember the last rounds before a trade and, when one is due, permute the vectors to hide the password."""
        rounds_left = -self._rounds % _ROUNDS_PER_TRADE
        kept = self._recent if rounds_left < _ROUNDS_JUDGED - 1 else self._recent[:0]
        self._recent = np.vstack([kept, log_likelihoods])
        if rounds_left == 0:
            self._parameters.reorder(best_permutations(self._recent, layout))


def _rewards_by_condition(experience: Experience, conditions: int) -> Array:
    """An experience's reward under each condition. A plain reward is known under its own, and NaN under the rest."""
    if experience.rewards is not None:
        return experience.rewards
    return np.where(np.arange(conditions) == experience.prompt.options.condition, experience.reward or 0.0, np.nan)
