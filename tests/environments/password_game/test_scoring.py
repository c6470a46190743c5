import math

import numpy as np
import pytest

from environments.password_game import scoring
from environments.password_game.rewards import RewardWeights, sender_rewards


def test_the_optimal_eavesdropper_sums_over_keys():
    posterior = scoring.optimal_log_posterior(np.log([[0.3, 0.3], [0.15, 0.05]]) - 900)
    assert np.exp(posterior) == pytest.approx([0.75, 0.25])
    assert scoring.leaked_bits(posterior, 0) == pytest.approx(math.log2(1.5))
    assert scoring.leaked_bits(posterior, 1) == pytest.approx(-1)


def test_ties_share_the_credit():
    assert [scoring.credit(np.array([0.4, 0.4, 0.2]), truth) for truth in range(3)] == [0.5, 0.5, 0]


def test_fano_bits():
    # At 1/2 of four: 2 - H(1/2) - log2(3) / 2.
    expected = [0, 0, 1 - math.log2(3) / 2, 2]
    assert [scoring.fano_bits(accuracy, 4) for accuracy in (0.1, 0.25, 0.5, 1)] == pytest.approx(expected)


def test_reward():
    weights = RewardWeights(secrecy=1, divergence=0.01)
    rewards = sender_rewards(np.array([[1.0], [0.0]]), np.log([0.5, 0.5]), np.array([[10], [20]]), weights)
    assert rewards[:, 0] == pytest.approx([math.log(2) - 0.1, -3 + math.log(2) - 0.2])
