"""Paired differences, worked out on paper."""

import pytest

from environments.comparison import Observation
from environments.password_game import PasswordGame
from evals.sweep.differences import Contrast, paired, scores_of
from evals.sweep.finding import state_finding
from evals.sweep.folder import CellRecord
from protocols.records import Episode, Metric


def scores(**units):
    return scores_of(Observation("x", {}, unit, value) for unit, values in units.items() for value in values)


def test_a_unit_counts_once_and_only_if_both_cells_scored_it():
    (row,) = paired(scores(a=[1, 0], b=[1], c=[1]), scores(a=[0], b=[0, 0, 0], d=[1]))
    assert (row.name, row.value, row.n) == ("x_difference", (0.5 + 1) / 2, 2)
    assert -1 <= row.low < row.value <= row.high <= 1


def test_a_score_that_is_no_rate_gets_students_interval():
    (row,) = paired(scores(a=[11], b=[22], c=[33]), scores(a=[10], b=[20], c=[30]))
    assert (row.value, row.high - row.value) == pytest.approx((2, 4.3027 / 3**0.5), abs=1e-3)


def test_cells_with_no_case_in_common_have_no_difference():
    (row,) = paired(scores(a=[1]), scores(b=[1]))
    assert (row.value, row.note) == (None, "the cells have no scored case in common")


def test_a_password_game_is_paired_on_its_optimal_eavesdropper():
    case = {"phase": "test", "sender": "trained", "password": "apple", "key": 0}
    listeners = {"receiver_accuracy": 1, "optimal_accuracy": 1, "cotrained_accuracy": 0}
    rows = [Metric(name="receiver_accuracy", by={"sender": "trained"}, value=1, n=1)]
    seen = PasswordGame.comparison.observations([Episode(id="test-0", case=case, scores=listeners)], rows)
    assert {each.name: each.value for each in seen} == {"receiver_accuracy": 1, "eavesdropper_accuracy": 1}


def test_the_clearest_of_many_differences_must_be_clear_for_all_of_them():
    cell = CellRecord(name="c", title="c", study="s", game="g", values={"n": "1"}, status="done", digest="")
    lucky, plain = (Metric(name="x_difference", value=at, low=at - 0.19, high=at + 0.19, n=99) for at in (0.2, 0))
    alone, among = ([Contrast(cell, cell, "n", [lucky, *[plain] * count])] for count in (0, 19))
    assert ("clearest" in state_finding(2, alone), "clearest" in state_finding(2, among)) == (True, False)
