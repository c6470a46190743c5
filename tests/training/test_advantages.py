import numpy as np

from training.rewards import shared_advantages


def test_replies_that_only_one_condition_could_give_get_a_leave_one_out_baseline():
    rewards = np.array([[1.0, 9], [3, 9], [9, 5], [9, 5]])
    likelihoods = np.array([[0, -99], [0, -99], [-99, 0], [-99, 0]])
    # 1 - 3 and 3 - 1, among eight entries whose standard deviation is 1.
    np.testing.assert_allclose(shared_advantages(rewards, likelihoods), [[-2, 0], [2, 0], [0, 0], [0, 0]], atol=1e-9)


def test_a_reply_teaches_each_condition_by_its_posterior():
    advantages = shared_advantages(np.array([[1.0, 0], [0, 2]]), np.log([[0.3, 0.1], [0.2, 0.2]]))
    raw = np.array([[0.75 * (1 - 0), 0.25 * (0 - 2)], [0.5 * (0 - 1), 0.5 * (2 - 0)]])
    np.testing.assert_allclose(advantages, raw / raw.std())


def test_unknown_and_equal_rewards_teach_nothing():
    rewards = np.array([[0.1, np.nan, 4], [0.1, np.nan, np.nan], [0.1, np.nan, np.nan]])
    assert not shared_advantages(rewards, np.zeros((3, 3))).any()
