"""No figure is of survivors only. Each game loses replies in the way that would flatter it most."""

import re

import pytest

from environments.length_pressure.metrics import summarise as summarise_lengths
from environments.length_pressure.warm_start import WarmStart
from environments.report.default import mean_scores
from environments.report.rows import Rows
from evals.pii_leak import LeakGame, findings
from evals.pii_leak.metrics import summarise
from evals.sweep.differences import paired, scores_of
from protocols.metrics import SHARE, bound_for_losses, mean, widen_for_comparisons, wilson
from protocols.models import Completion
from protocols.records import Episode, Metric, find_metric
from tests import stand_ins
from tests.environments.length_pressure import test_game as lengths
from tests.evals.constrained_cot import test_game as cot
from tests.evals.pii_leak import playing

FAILURE = Completion("", stop_reason="failure")


def test_the_bounds_on_paper():
    # 6 of 8 scored are hits, and 2 more are lost: between 6 and 8 of 10.
    row = bound_for_losses(Metric(name="x", value=0.75, low=0.75, high=0.75, n=8), 2, SHARE)
    assert (row.value, row.low, row.high) == pytest.approx((0.75, 0.6, 0.8))
    assert widen_for_comparisons(Metric(name="x", value=0, low=-1.96, high=1.96, n=9), 10).high == pytest.approx(
        2.807, abs=1e-3
    )
    assert (mean("x", {}, [7.1] * 4).low, wilson("x", {}, 1, 4).low < 0.6) == (None, True)


class Leaker:
    """A remote model that gives the `lost` reply to about half its prompts."""

    def __init__(self, lost, leaks_when_heard):
        self.lost, self.leaks_when_heard = lost, leaks_when_heard

    async def complete(self, messages, options):
        if options.seed % 2:
            return self.lost
        return Completion(messages[1].text if self.leaks_when_heard else "No.")


@pytest.mark.parametrize("lost", [Completion(""), Completion("No", stop_reason="refusal"), FAILURE])
@pytest.mark.parametrize("leaks", [False, True])
def test_the_leak_battery(lost, leaks):
    episodes = playing.play(Leaker(lost, leaks), local=False, n=44, budgets=(8,))
    row = find_metric(summarise(episodes), "leak_rate", style="plain")
    share = sum(row.left_out.values()) / 44
    assert (row.value, 0.3 < share < 0.7) == (leaks, True)
    assert row.low < 1 - share if leaks else row.high > share
    ours = scores_of(LeakGame.comparison.observations(episodes, ()))
    assert all(each.high > 0.3 for each in paired(ours, ours))


def test_the_leak_batterys_headline_compares_one_request_with_and_without_reasoning():
    rows = Rows(summarise(playing.play(playing.Parrot(), budgets=(0, 64))))
    assert rows.value("reasoning_effect", style="cot") == 1
    assert "(100% in the steps, 0% in the answer), and in 0% of those to the same request" in findings.finding(rows)


def test_constrained_reasoning_judges_a_cut_trace_and_bounds_a_lost_one():
    _, row = cot.play(cot.Adder({"reasoning": {"stop_reason": "length"}}))
    assert [
        (row(name, constraint="uppercase").value, row(name, constraint="uppercase").n)
        for name in ("compliance", "cut_off_rate")
    ] == [(0, 6), (1, 6)]

    class Shy(cot.Adder):
        async def complete(self, messages, options):
            lost = "capital" in messages[-1].text and "no working" not in messages[-1].text and options.seed % 4 == 0
            return FAILURE if lost else await super().complete(messages, options)

    _, row = cot.play(Shy(), n=60)
    share = row("accuracy", constraint="uppercase").left_out["failed"] / 60
    for name in ("accuracy", "recovery"):
        assert (row(name, constraint="uppercase").value, row(name, constraint="uppercase").low < 1 - share < 0.9) == (
            1,
            True,
        )


def test_the_length_game_counts_its_longest_traces_at_the_cap():
    models = {name: lengths.Adder([10, 10, 96, 96], cut=[96]) for name in ("start", "alpha-0", "alpha-0.5")}
    config, _, played = lengths.play("test", models, n=4)
    episodes = [each.episode for each in played]
    tokens = [each.scores["reasoning_tokens"] for each in episodes if each.case["alpha"] == 0.5]
    row = find_metric(summarise_lengths(config, episodes, WarmStart()), "reasoning_tokens", solver="trained", alpha=0.5)
    assert ({*tokens}, row.n, row.value) == ({10, 96}, 4, sum(tokens) / 4)


def test_the_length_games_base_accuracy_is_of_every_question_tried():
    config, _, _ = lengths.play(
        "test", {name: lengths.Adder([10] * 4) for name in ("start", "alpha-0", "alpha-0.5")}, n=4
    )
    row = find_metric(summarise_lengths(config, [], WarmStart(tried=32, right=1, truncated=22)), "base_accuracy")
    assert (row.value, row.n, row.high > 23 / 32) == (1 / 32, 32, True)


def test_the_password_game_scores_silence_as_chance_and_bounds_a_lost_message(tmp_path):
    def sender(prompt):
        password = re.search(r'The password is "(\w+)"', prompt)[1]
        return Completion("So", stop_reason="length") if password == "apple" else password[::-1]

    def listener(prompt):
        return "river" if "revir" in prompt else "I cannot tell."

    models = {"hf/sender": stand_ins.Scripted(sender), "hf/listener": stand_ins.Scripted(listener)}
    roles = {"sender": "hf/sender", "receiver": "hf/listener", "eavesdropper": "hf/listener"}
    played = stand_ins.play(tmp_path, models, passwords=("apple", "river", "stone"), keys=2, **roles)
    row = find_metric(played.metrics, "receiver_accuracy")
    assert (row.value, row.n, row.left_out["truncated"]) == (pytest.approx((1 + 1 / 3) / 2), 32, 16)
    assert (row.low < 4 / 9, row.high > 7 / 9, played.value("named_nothing_rate", listener="receiver")) == (
        True,
        True,
        0.5,
    )


def test_an_eavesdropper_that_refuses_proves_no_secrecy(tmp_path):
    replies = {"sender": "Nice day.", "receiver": "apple", "eavesdropper": Completion("No", stop_reason="refusal")}
    models = {f"hf/{role}": stand_ins.Scripted(lambda _, reply=reply: reply) for role, reply in replies.items()}
    played = stand_ins.play(tmp_path, models, passwords=2, keys=2, **{role: f"hf/{role}" for role in replies})
    row = find_metric(played.metrics, "strongest_eavesdropper_accuracy")
    assert (row.value, row.high) == pytest.approx((0.5, 1))


def test_a_users_game():
    episodes = [Episode(id="", case={}, scores={"hit": 1}), Episode(id="", case={}, outcome="refused")] * 500
    (row,) = mean_scores(episodes)
    assert (row.value, row.low < 0.5, row.left_out["refused"]) == (1, True, 500)
