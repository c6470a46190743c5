"""Whole runs on a stand-in for a local model: calls that do not wait for each other, stopping, and progress."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from agents.local.progress import TokenCounts
from agents.serving.hosts import InProcess
from environments import Case, Game, Grpo
from environments.runner.episodes import Played
from environments.runner.interrupts import stop_requests
from environments.runner.loop import Runner
from environments.runner.progress import ProgressDisplay, Stage
from protocols.errors import Halted
from protocols.models import Completion, Experience, Options, Prompt
from protocols.records import Episode
from protocols.run_folder import Manifest, RunFolder
from tests.stand_ins import Scripted, StandInEndpoint, run_on
from training.checkpoints import load_checkpoint
from training.learner import Trainee


class Echoing(Game):
    roles = ("speaker",)

    def cases(self, seed):
        return (Case(id=str(number)) for number in range(100))

    async def play(self, case, cast):
        try:
            await cast.say("speaker", case.id)
        except Halted:
            return cast.episode(heard=0)
        return cast.episode(heard=1)


def echo(out, model):
    run_on({"hf/echo": model}, Echoing, Echoing.Config(speaker="hf/echo", n=100, out=out), report=False)
    return (out / "episodes.jsonl").read_bytes()


def test_a_slow_reply_holds_up_no_other_and_a_stop_loses_only_it(tmp_path):
    class SlowAtFirst:
        async def complete(self, messages, options):
            if messages[-1].text != "0":
                return Completion(messages[-1].text)
            while len([*RunFolder(tmp_path / "stopped").ahead()]) < 99:
                await asyncio.sleep(0.01)
            stop.set()
            raise Halted("The run was stopped.")

    with stop_requests() as stop, pytest.raises(KeyboardInterrupt, match="Stopped, and saved"):
        echo(tmp_path / "stopped", SlowAtFirst())
    model = Scripted(str)
    assert echo(tmp_path / "stopped", model) == echo(tmp_path / "whole", Scripted(str))
    assert [prompt.messages[-1].text for prompt in model.prompts] == ["0"]


def test_a_stop_does_not_wait_for_a_model_to_load(tmp_path, monkeypatch):
    async def load_for_ever(*_):
        stop.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(StandInEndpoint, "start", load_for_ever)
    with stop_requests() as stop, pytest.raises(KeyboardInterrupt, match="before any episode"):
        echo(tmp_path, Scripted(str))


def test_a_stop_drops_an_adapters_update_and_its_round(tmp_path):
    class Training(Echoing):
        def learners(self):
            return {"speaker": Grpo()}

    class SlowInRoundTwo:
        updates = 0

        async def update(self, experiences, progress):
            self.updates += 1
            if self.updates == 2:
                stop.set()
                await asyncio.Event().wait()

        async def state(self):
            return {"updates": np.array([self.updates])}

    async def play(case, training):
        experience = Experience(Prompt((), Options()), Completion(""))
        return Played(Episode(id=case.id, case={}, scores={"reward": 1}), {"speaker": [experience]})

    stop, folder = threading.Event(), RunFolder(tmp_path)
    with folder.writing(Manifest(command="training", seed=0, config={})):
        runner = Runner(Training(Training.Config(rounds=3)), folder, ProgressDisplay({}, quiet=True))
        asyncio.run(runner.play(play, {"speaker": Trainee(SlowInRoundTwo())}, InProcess(), stop))
    checkpoint = load_checkpoint(folder)
    assert (runner.round, checkpoint.round, checkpoint.states["speaker"]["updates"].item()) == (1, 1, 1)
    assert {episode.round for episode in folder.episodes()} == {1}


def test_a_log_shows_loading_and_then_tokens_and_the_time_left_before_any_episode_ends(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr("environments.runner.progress.time", SimpleNamespace(monotonic=lambda: now))
    display = ProgressDisplay({})
    display.wait_for("Loading hf/echo")
    now = 20
    display.tick(None)
    display.evaluated(InProcess(), 0, 128, under_way=64)
    display.tick(TokenCounts(owed=1000))
    now = 30
    display.tick(TokenCounts(read=150, reused=7, written=50, owed=800))
    # The first 64 cases take 10 s and 800 / 20 s more, and the other 64 as long again.
    assert capsys.readouterr().err.splitlines() == [
        "Loading hf/echo  0:20 so far",
        "Evaluation 0/128  tokens read 150  reused 7  written 50  20/s  about 1:30 left",
    ]


def test_the_time_left_of_a_resumed_run_follows_the_rounds_of_this_start():
    stage = Stage("Round", total=20, done=12, done_at_start=10, started=0, last_step=60)
    assert stage.seconds_left(now=70, seconds_owed=5) == 8 * 30 - 10
