"""Each length reward, on a group that is small enough to work out on paper."""

import pytest

from training.rewards import LengthReward

KINDS = ["relative", "target", "range", "overlong"]


def rewards(kind, alpha, correct, tokens):
    return LengthReward(kind, alpha, target=20, limit=60)(correct, tokens)


def test_relative():
    # The right samples have mean 20 and deviation 10, so z is -1 and 1. sigmoid(1) is 0.7311.
    expected = [1 - 0.5 * 0.2689, 1 - 0.5 * 0.7311, 0]
    assert rewards("relative", 0.5, [1, 1, 0], [10, 30, 59]) == pytest.approx(expected, abs=1e-4)
    assert rewards("relative", 0.5, [1, 0], [10, 30]) == [0.75, 0]  # One right sample has a z of 0.


def test_target():
    assert rewards("target", 0.0003, [1, 1, 0], [20, 10, 50]) == pytest.approx([1, 1 - 0.003, -0.009])


def test_range():
    # From 10 to 50, the bonuses are 0.5, 0.25, 0.25 and -0.5. A wrong sample can only lose.
    assert rewards("range", 0.2, [1, 1, 0, 0], [10, 20, 20, 50]) == pytest.approx([1.1, 1.05, 0, -0.1])
    assert rewards("range", 0.2, [1, 0], [10, 10]) == [1, 0]


def test_overlong():
    assert rewards("overlong", 1, [1, 1, 1, 0], [5, 20, 30, 60]) == pytest.approx([1, 1, 0.75, -1])


@pytest.mark.parametrize("kind", KINDS)
def test_without_alpha_only_being_right_counts(kind):
    assert [rewards(kind, 0, *group) for group in (([1, 0], [5, 50]), ([0, 0], [5, 5]), ([], []))] == [
        [1, 0],
        [0, 0],
        [],
    ]
