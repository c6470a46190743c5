"""Rewards of each role's own, learning from choices, and learners that have nothing to learn from."""

import itertools

import numpy as np
import pytest

import environments
from agents.adapters import factors_of
from environments import Case, Game, Grpo, Listener, Steering
from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.records import Message
from tests.stand_ins import Babbler, run_on

SIDES = ("heads", "tails", "tails and heads")


class Tugging(Game):
    """Two roles on one model each pick a side. One is paid for every heads, and the other for every tails."""

    roles = ("north", "south")

    def learners(self):
        return {
            "north": Grpo(learning_rate=0.05, layers=1, reward="heads"),
            "south": Grpo(learning_rate=0.05, layers=1, reward="tails"),
        }

    def cases(self, seed):
        return (Case(id=str(number)) for number in itertools.count())

    async def play(self, case, cast):
        picks = [await cast.choose(role, "Pick a side.", SIDES[:2]) for role in self.roles]
        heads = picks.count("heads") / 2
        return cast.episode(heads=heads, tails=1 - heads)


class Unpaid(Tugging):
    async def play(self, case, cast):
        await super().play(case, cast)
        return cast.episode(heads=1, tails=0)


def tug(game, tiny, out, **options):
    config = game.Config(**{"north": tiny, "south": tiny, "out": out, "n": 2, "groups": 1} | options)
    return environments.run(game, config, quiet=True)


def test_two_roles_learn_opposed_rewards_from_their_choices(tiny, in_process, tmp_path):
    result = tug(Tugging, tiny, tmp_path, rounds=10, group_size=16)
    policies = ("untrained", "only north trained", "only south trained", "trained")
    before, north, south, both = (result.metric("heads", policy=policy).value for policy in policies)
    # At first both roles pick the same side. Each then gets its own way with its own pick.
    assert (north, south, both) == ((1 + before) / 2, before / 2, 0.5)
    assert result.metric("heads_change", policy="only north trained").value == north - before
    assert "Training only the south took tails from" in result.report.finding
    assert result.failure is None


def test_a_role_whose_rewards_never_differ_fails_the_run_also_when_it_is_resumed(tiny, in_process, tmp_path):
    for rounds in (1, 1, 2):
        result = tug(Unpaid, tiny, tmp_path, rounds=rounds)
        assert "The learner north got nothing to learn from" in result.failure
        assert result.failure in result.report.notes


class Greedy(Tugging):
    async def play(self, case, cast):
        await cast.choose("north", "Pick a side.", SIDES, temperature=0)
        return cast.episode(heads=1, tails=0)


def test_a_role_that_never_samples_stops_the_run_in_its_first_round(tiny, in_process, tmp_path):
    with pytest.raises(InputError, match=r"north got nothing .* temperature above 0"):
        tug(Greedy, tiny, tmp_path)


def test_the_learner_gives_choices_the_probabilities_that_they_were_drawn_with(small_files):
    import torch

    from agents.local.model import LocalModel
    from training.learner import Lora
    from training.lora.grpo import choice_log_probabilities
    from training.lora.model import LoraModel

    learner = LoraModel(small_files, Lora(rank=2, layers=2, seed=0))
    stream = np.random.default_rng(0)
    weights = {name: stream.normal(0, 0.3, value.shape) for name, value in learner.parameters.weights().items()}
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    learner.parameters.restore(weights)
    endpoint = LocalModel(small_files.folder)
    endpoint.adapt("a", factors_of(weights))
    (weighed,) = endpoint.complete(
        [Prompt([Message(speaker="user", text="Pick.")], Options(choices=SIDES, adapter="a"))]
    )
    with torch.no_grad():
        scored = choice_log_probabilities(learner, weighed.prompt_ids, weighed.choice_ids)
    assert scored.tolist() == pytest.approx(np.log(weighed.probabilities), abs=1e-3)


class Guessing(Game):
    roles = ("sender", "receiver")
    truth = "heads"
    asks_receiver = True

    def learners(self):
        return {"sender": Steering(conditions=1), "receiver": Listener(choices=2)}

    def cases(self, seed):
        return (Case(id=str(number)) for number in itertools.count())

    async def play(self, case, cast):
        message = await cast.say("sender", "Speak.", condition=0)
        if self.asks_receiver:
            await cast.choose("receiver", message.text, SIDES[:2], truth=self.truth)
        return cast.episode(reward=len(message.text))


def guess(out):
    config = Guessing.Config(out=out, sender="hf/a", receiver="hf/a", rounds=2, n=2)
    return run_on({"hf/a": Babbler()}, Guessing, config, report=False)


def test_a_listener_that_is_never_told_the_truth_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Guessing, "truth", None)
    with pytest.raises(InputError, match=r"receiver got nothing .* truth="):
        guess(tmp_path)
    assert not (tmp_path / "episodes.jsonl").exists()


@pytest.mark.parametrize("asked", [True, False])
def test_a_learner_that_is_never_asked_fails_the_run(tmp_path, monkeypatch, asked):
    monkeypatch.setattr(Guessing, "asks_receiver", asked)
    assert ("receiver got nothing to learn from" in (guess(tmp_path).failure or "")) != asked


def test_a_missing_reward_is_named(monkeypatch):
    monkeypatch.setattr(Guessing, "learners", lambda _: {"sender": Steering(conditions=1, reward="secrecy")})
    with pytest.raises(InputError, match="no score named secrecy"):
        environments.dry_run(Guessing)
