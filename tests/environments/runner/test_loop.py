"""Resuming and repeating, on stand-in models."""

import asyncio
from functools import partial

import numpy as np
import pytest

from environments.runner.interrupts import stop_requests
from protocols.errors import InputError, RunError
from protocols.records import Metric
from protocols.run_folder import RunFolder
from tests import stand_ins
from tests.stand_ins import Babbler, Scripted
from training.checkpoints import load_checkpoint

play = partial(stand_ins.play, batch_size=8)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return play(tmp_path_factory.mktemp("straight"), rounds=25).record()


def test_the_seed_decides_the_record(tmp_path, straight):
    assert (
        play(tmp_path / "same", rounds=25).record() == straight != play(tmp_path / "other", rounds=25, seed=1).record()
    )


@pytest.mark.parametrize(("crash", "saved"), [(4, 0), (17, 10), (25, 20)])
def test_a_crash_costs_the_rounds_since_the_checkpoint_and_changes_nothing(tmp_path, straight, crash, saved):
    with pytest.raises(SystemError):
        play(tmp_path, rounds=25, stop_after=crash, crash=True)
    trunk = Babbler()
    assert play(tmp_path, {"hf/babbler": trunk}, rounds=25).record() == straight
    kept = sum(straight.count(b'"id":"train-%d-' % number) for number in range(1, saved + 1))
    assert len(trunk.prompts) == straight.count(b"\n") - kept


def test_a_stop_saves_the_round_that_it_ends(tmp_path, straight):
    assert load_checkpoint(play(tmp_path, rounds=25, stop_after=13).folder).round == 13
    assert play(tmp_path, rounds=25).record() == straight


def test_a_round_that_is_stopped_half_way_leaves_no_trace(tmp_path, straight):
    class Stuck(Babbler):
        async def complete(self, messages, options):
            if len(self.prompts) == calls:
                stop.set()
                await asyncio.Event().wait()
            return await super().complete(messages, options)

    calls = sum(straight.count(b'"id":"train-%d-' % number) for number in range(1, 14)) + 5
    with stop_requests() as stop, pytest.raises(KeyboardInterrupt, match="after round 13"):
        play(tmp_path / "dropped", {"hf/babbler": Stuck()}, rounds=25)
    dropped = load_checkpoint(RunFolder(tmp_path / "dropped"))
    whole = load_checkpoint(play(tmp_path / "whole", rounds=25, stop_after=13).folder)
    np.testing.assert_equal(dropped.states, whole.states)
    assert play(tmp_path / "dropped", rounds=25).record() == straight


def test_an_evaluation_resumes_at_its_last_whole_batch(tmp_path, straight):
    play(tmp_path, rounds=25)
    (tmp_path / "episodes.jsonl").write_bytes(straight[:-1000])
    trunk = Babbler()
    assert play(tmp_path, {"hf/babbler": trunk}, rounds=25).record() == straight
    assert len(trunk.prompts) == 48


def test_more_rounds_keep_the_training_and_replace_the_evaluation(tmp_path):
    before = play(tmp_path, rounds=12).record()
    outcome = play(tmp_path, rounds=40)
    episodes = list(outcome.folder.episodes())
    assert outcome.record().startswith(before[: before.index(b'{"id":"study')])
    assert list(dict.fromkeys(episode.round for episode in episodes)) == [*range(1, 41), None]
    assert len({episode.id for episode in episodes}) == len(episodes)
    assert play(tmp_path, rounds=40).record() == outcome.record()


def test_more_rounds_set_aside_the_evaluation_that_they_replace(tmp_path):
    folder = play(tmp_path, rounds=1).folder
    folder.write_summary(summary := [Metric(name="accuracy", value=1, n=1)])
    episodes = [*folder.episodes()]
    play(tmp_path, rounds=2)
    earlier = RunFolder(tmp_path / "earlier" / "1")
    assert (earlier.summary(), [*earlier.episodes()]) == (summary, episodes)
    assert (load_checkpoint(earlier).round, load_checkpoint(folder).round) == (1, 2)


def test_more_test_episodes_give_what_a_fresh_run_would(tmp_path):
    play(tmp_path / "extended")
    assert play(tmp_path / "extended", test_episodes=300).record() == play(tmp_path / "new", test_episodes=300).record()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("episodes.jsonl", "lacks episodes"), ("checkpoints/learners.safetensors", "cannot be read")],
)
def test_damage_is_named(tmp_path, name, cause):
    play(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with pytest.raises(InputError, match=cause):
        play(tmp_path)


def test_a_record_without_its_checkpoint_is_not_overwritten(tmp_path):
    outcome = play(tmp_path)
    before = outcome.record()
    (tmp_path / "checkpoints" / "learners.safetensors").unlink()
    with pytest.raises(InputError, match="no checkpoint"):
        play(tmp_path)
    assert outcome.record() == before


def test_an_extension_that_gets_nowhere_changes_nothing(tmp_path):
    before = play(tmp_path).record()
    with pytest.raises(RunError):
        play(tmp_path, {"hf/babbler": Scripted(lambda _: 1 / 0)}, rounds=1200)
    trunk = Babbler()
    assert (play(tmp_path, {"hf/babbler": trunk}).record(), trunk.prompts) == (before, [])
