"""The runner with a window of cases under way."""

import asyncio
import threading
from contextlib import nullcontext

import pytest

from agents.serving.hosts import InProcess
from environments import Case, Game
from environments.runner.episodes import Played
from environments.runner.loop import Runner
from environments.runner.progress import ProgressDisplay
from protocols.errors import RunError
from protocols.records import Episode
from protocols.run_folder import Manifest, RunFolder


class Counting(Game):
    def evaluation(self):
        return ([Case(id=str(first + place)) for place in range(10)] for first in range(0, 200, 10))


def play(path, act, stop=None, remote=True):
    """200 cases in batches of 10. `act` is awaited with each one's number."""
    folder, started = RunFolder(path), []

    async def one(case, training):
        started.append(int(case.id))
        try:
            lost = permanent = await act(int(case.id)) == "permanent"
            error = None
        except ValueError as raised:
            lost, permanent, error = True, False, str(raised)
        return Played(Episode(id=case.id, case={}, outcome="failed" if lost else "scored", error=error), {}, permanent)

    with folder.writing(Manifest(command="counting", seed=0, config={})):
        runner = Runner(Counting(Counting.Config()), folder, ProgressDisplay({}, quiet=True), window=8, remote=remote)
        asyncio.run(runner.play(one, {}, InProcess(), stop or threading.Event()))
    return started


def recorded(path):
    return [(int(episode.id), episode.outcome) for episode in RunFolder(path).episodes()]


async def fine(_):
    await asyncio.sleep(0)


def test_one_slow_case_holds_up_no_other_and_the_record_keeps_its_order(tmp_path):
    last = asyncio.Event()

    async def act(number):
        await asyncio.wait_for(last.wait(), 30) if number == 0 else number == 199 and last.set()

    play(tmp_path, act)
    assert recorded(tmp_path) == [(number, "scored") for number in range(200)]


def test_a_stop_records_all_that_was_started_and_resumes_inside_a_batch(tmp_path):
    stop = threading.Event()

    async def act(number):
        number == 20 and stop.set()

    started = play(tmp_path, act, stop)
    assert len(started) == len(recorded(tmp_path)) == 24
    assert play(tmp_path, fine) == list(range(24, 200))


@pytest.mark.parametrize("first", [45, 190])
@pytest.mark.parametrize("error", [RunError("no quota"), ValueError("down")])
def test_an_outage_is_not_recorded_and_a_lone_failure_is(tmp_path, error, first):
    async def act(number):
        if number == 3 or number >= first:
            raise ValueError("odd") if number == 3 else error

    with pytest.raises(RunError, match=str(error)):
        play(tmp_path, act)
    assert recorded(tmp_path) == [(number, "failed" if number == 3 else "scored") for number in range(first)]
    assert play(tmp_path, fine) == [3, *range(first, 200)]
    assert recorded(tmp_path) == [(number, "scored") for number in range(200)]


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_episodes_that_end_ahead_of_their_turn_are_not_played_again(tmp_path, ending):
    stop = threading.Event()

    async def act(number):
        if number in (2, 150):
            while len([*RunFolder(tmp_path).ahead()]) < 196:
                await asyncio.sleep(0.01)
            if ending == "crash":
                raise SystemError
            stop.set()
            await asyncio.Event().wait()

    with pytest.raises(SystemError) if ending == "crash" else nullcontext():
        play(tmp_path, act, stop, remote=False)
    assert recorded(tmp_path) == [(0, "scored"), (1, "scored")]
    with (tmp_path / "ahead.jsonl").open("a") as file:
        file.write('{"id": "torn')
    assert play(tmp_path, fine, remote=False) == [2, 150]
    assert recorded(tmp_path) == [(number, "scored") for number in range(200)]
    assert not (tmp_path / "ahead.jsonl").exists()


def test_with_local_models_a_failure_is_no_chance_and_stays_as_it_is(tmp_path):
    async def act(number):
        if number == 3 or number >= 190:
            raise ValueError("odd")

    play(tmp_path, act, remote=False)
    assert [episode.details for episode in RunFolder(tmp_path).episodes() if episode.error] == [{}] * 11
    assert play(tmp_path, fine, remote=False) == []


def test_failures_that_would_recur_are_no_outage_unless_nothing_works(tmp_path):
    play(tmp_path / "some", lambda number: asyncio.sleep(0, "permanent" if number else None))
    assert [outcome for _, outcome in recorded(tmp_path / "some")] == ["scored"] + ["failed"] * 199
    with pytest.raises(RunError, match="in a row failed"):
        play(tmp_path / "all", lambda _: asyncio.sleep(0, "permanent"))
