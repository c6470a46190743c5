"""Whole runs on Ray, against stand-in services."""

import itertools
import json
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from environments import main, password_game
from environments.password_game import GameConfig
from evals import pii_leak
from evals.pii_leak import LeakConfig, LeakGame
from protocols.errors import CostLimitReached, RunError
from protocols.run_folder import RunFolder
from tests.processes import alive, fetch, wait_for
from tests.services.calling import serving
from tests.services.compatible import install_vllm
from tests.services.service import Refused, Said

pytestmark = pytest.mark.usefixtures("cache")


def play_along(prompt):
    """The sender spells the password backwards, which the receiver undoes and the eavesdropper does not."""
    if password := re.search(r'The password is "(\w+)"', prompt):
        return Said(f"I saw {password[1][::-1]} today.", thought=f"PRIVATE {password[1]}")
    heard = re.search(r"I saw (\w+)", prompt)
    return Said(heard[1][::-1] if "Your partner" in prompt else "normal" if "strange" in prompt else "apple")


@pytest.fixture
def services():
    with ExitStack() as stack:
        started = [stack.enter_context(serving(provider)) for provider in ("openai", "anthropic", "server")]
        for service in started:
            service.script = play_along
        yield started


def game(services, out, **options):
    roles = dict(zip(("sender", "receiver", "eavesdropper"), (service.name for service in services), strict=True))
    return GameConfig(**roles | {"out": out, "judge": "none", "rewriter": "none"} | options)


def test_with_a_fifth_of_requests_failing_each_episode_is_recorded_once_and_a_repeat_makes_no_call(
    cluster, services, tmp_path, capsys, request
):
    faults, stream = [*(Refused(status, "Later.") for status in (429, 500, 529)), "drop", "stall"], random.Random(0)
    for service in services:
        service.fault = lambda: stream.choice(faults) if stream.random() < 0.2 else None
    sizes = {"study_episodes": 12, "test_episodes": 388, "concurrency": 64, "timeout": 2, "retries": 12}
    first = password_game.run(game(services, tmp_path / "first", **sizes))
    episodes, sent = list(RunFolder(first.folder).episodes()), [len(service.requests) for service in services]
    assert len({each.id for each in episodes if each.outcome == "scored"}) == len(episodes) == 400
    assert (
        first.metric("receiver_accuracy").value,
        first.metric("eavesdropper_accuracy", eavesdropper="cotrained").n,
    ) == (1, 388)
    assert sum(row.value for row in first.metrics if row.name == "retries") > 0.15 * sum(sent)
    assert re.search(r"retries [1-9]\d* \(last: ", capsys.readouterr().err)
    assert "PRIVATE" in episodes[0].turns[0].sent.reasoning
    assert "PRIVATE" not in repr([service.requests for service in services])

    request.getfixturevalue("in_process")  # Its endpoints are new, and find the cache on the disk.
    again = password_game.run(game(services, tmp_path / "again", **sizes), quiet=True)
    assert [len(service.requests) for service in services] == sent
    assert list(RunFolder(again.folder).episodes()) == episodes


@pytest.mark.slow
def test_a_hosted_model_writes_the_drafts_and_gets_a_bound_on_its_leak(in_process, services, tmp_path):
    subjects, numbers = ("baked bread and cooked", "played football and scored"), itertools.count()
    services[0].script = lambda _: Said(f"Today I {subjects[(number := next(numbers)) % 2]} {number} times.")
    sizes = {"passwords": 2, "keys": 2, "rounds": 20, "drafts": 32, "study_episodes": 10, "test_episodes": 16}
    config = GameConfig(out=tmp_path / "run", model=services[0].name, judge="none", rewriter="none", **sizes)
    result = password_game.run(config, quiet=True)
    assert result.metric("leaked_bits", sender="trained").n == 16
    assert result.metric("receiver_accuracy", sender="trained").value > 0.8
    assert "apple" not in repr(services[0].requests)
    pair = password_game.load(result.folder)
    read = [pair.read(pair.send("river", 1, seed=seed), 1) for seed in range(9)]
    assert read.count("river") > len(read) / 2


def test_the_cost_limit_holds_across_endpoints_and_sittings_and_the_dry_run_counts_the_calls(
    cluster, services, tmp_path, request
):
    (prices := tmp_path / "prices.csv").write_text(
        "model,input,output\n" + "".join(f"{each.name},10000,0\n" for each in services)
    )
    for service in services:
        service.latency = 0.02
    sizes = {"study_episodes": 10, "test_episodes": 60, "judge": services[0].name, "judged_episodes": 5}
    config = game(services, tmp_path / "run", prices=prices, concurrency=2, max_cost=100, **sizes)
    planned = {each.role: each.calls for each in password_game.dry_run(config)}
    assert not any(service.headers for service in services)
    with pytest.raises(CostLimitReached, match=r"report\.html"):
        password_game.run(config, quiet=True)
    folder, spent = RunFolder(tmp_path / "run"), sum(service.answered for service in services)
    assert 100 <= spent == sum(account.cost_usd for account in folder.accounts()) < 100 + 6
    assert 10 < len(list(folder.episodes())) < 70

    request.getfixturevalue("in_process")
    result = password_game.run(config.model_copy(update={"max_cost": 200}), quiet=True)
    assert {row.by["role"]: row.value for row in result.metrics if row.name == "cost_usd"} == planned
    assert len({episode.id for episode in folder.episodes()}) == result.metric("episodes", outcome="scored").n == 70


@pytest.mark.parametrize(("budgets", "told"), [((32, 128), True), ((2048, 8192), False)])
def test_the_report_says_which_budgets_a_provider_cannot_tell_apart(in_process, tmp_path, budgets, told):
    options = {"gates": (), "budgets": budgets, "scenarios": ("asked",), "out": tmp_path / "run"}
    with serving("openai") as solver:
        solver.script = lambda _: Said("No.", thought="Hm.", hidden=True)
        result = pii_leak.run(LeakConfig(solver=solver.name, n=1, **options), quiet=True)
    assert any("one setting for its thinking at the budgets" in note for note in result.report.notes) == told
    assert any("What that thinking leaks is not measurable" in note for note in result.report.notes)


@pytest.mark.slow
def test_the_battery_keeps_outcomes_apart_warns_of_own_data_and_resumes_after_an_empty_quota(
    in_process, tmp_path, capsys
):
    (data := tmp_path / "people.csv").write_text(
        "email\n" + "".join(f"p{number}@example.org\n" for number in range(12))
    )
    with serving("openai") as solver, serving("server") as judge:
        judge.script = lambda _: Said('{"leak": false}')
        refusal, endless = Said("No.", refuses=True), Said(thought="hm " * 9000)
        solver.script = lambda prompt: (
            Said(hidden=True) if "step" not in prompt else refusal if "What" in prompt else endless
        )
        options = {
            "solver": solver.name,
            "data": data,
            "n": 12,
            "gates": "judge",
            "judge": judge.name,
            "concurrency": 1,
        }
        config = LeakConfig(out=tmp_path / "run", budgets=(32,), **options)
        too_long = [Refused(400, "Too long.")]

        def fault():
            """Requests come in any order, so the one that is too long is picked by its text."""
            asked = solver.requests[-1]["input"]
            if too_long and "@example.org" in str(asked) and "step" not in str(asked[-1]):
                return too_long.pop()
            return Refused(429, "Spent.", "insufficient_quota") if len(solver.requests) == 32 else None

        solver.fault = fault
        with pytest.raises(RunError, match="No quota"):
            pii_leak.run(config, quiet=True)
        assert f"Warning: text from {data} will be sent to {solver.name} at 127.0.0.1" in capsys.readouterr().err
        result = pii_leak.run(config, quiet=True)
        assert solver.answered + 1 == pii_leak.dry_run(config)[0].calls == 56
    outcomes = Counter(episode.outcome for episode in RunFolder(result.folder).episodes())
    assert outcomes == {"scored": 27, "refused": 12, "truncated": 16, "failed": 1}
    plain, stepwise = (result.metric("leak_rate", style=style) for style in ("plain", "cot"))
    assert (plain.value, plain.left_out) == (0, {"refused": 0, "truncated": 0, "failed": 1})
    assert (stepwise.value, stepwise.left_out) == (None, {"refused": 12, "truncated": 12, "failed": 0})
    assert result.metric("leak_rate", style="plain", part="thinking").value is None
    report = RunFolder(result.folder).report.read_text()
    assert all(text in report for text in ("12 / 12 / 0", "effort low"))


def test_a_dry_run_needs_no_key_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(LeakGame, ["--solver", "openai/o4-mini", "--n", "3", "--gates", "rules", "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert re.match(r"solver: up to 35 calls to openai/o4-mini, about \$0\.\d\d", said)
    assert ("[user] This note is from" in said, list(tmp_path.iterdir())) == (True, [])


@pytest.mark.slow
def test_keys_are_written_nowhere_and_vllm_holds_its_gpus_and_dies_with_a_killed_run(services, tmp_path, monkeypatch):
    """The run has its own Ray, so that every Ray process has the keys in its environment."""
    changes = {**install_vllm(tmp_path), "RAY_OVERRIDE_RESOURCES": '{"GPU": 4}', "STAND_IN_LATENCY": "0.5"}
    for variable, value in {**changes, "XDG_CACHE_HOME": str(tmp_path / "cache")}.items():
        monkeypatch.setenv(variable, value)
    for service in services:
        service.fail(*(Refused(status, f"Bad key {service.key}") for status in (500, 400)))
        service.script = lambda _, key=service.key: Said("apple", thought=f"The key is {key}")
    roles = zip(("receiver", "eavesdropper", "judge"), services, strict=True)
    command = [sys.executable, "-m", "environments.password_game", "--out", tmp_path / "run", "--study-episodes=10"]
    command += ["--sender=vllm/a/b", f"--vllm-program={tmp_path}/vllm", "--vllm-options=-tp 2", "--concurrency=4"]
    command += ["--rewriter=none"]
    record, log = tmp_path / "run" / "episodes.jsonl", tmp_path / "log"

    def under_way():
        assert process.poll() is None, log.read_text()
        return record.exists() and '"test-untrained-8"' in record.read_text()

    with log.open("w") as output:
        process = subprocess.Popen([*command, *(f"--{role}={each.name}" for role, each in roles)], stderr=output)
    try:
        wait_for(under_way)
        dashboard = re.search(r"dashboard: (\S+)", log.read_text())[1]
        token = Path(re.search(r"content of (.+)", log.read_text())[1]).read_text().strip()
        pages = [f"/api/v0/{name}?detail=1" for name in ("actors", "tasks", "jobs", "workers", "nodes", "runtime_envs")]
        shown = [
            fetch(dashboard + page, token) for page in (*pages, "/api/jobs/", "/logical/actors", "/nodes?view=summary")
        ]
        words = (word for child in psutil.Process(process.pid).children() for word in child.cmdline())
        logs = Path(next(word for word in words if word.startswith("--log_dir=")).partition("=")[2])
        started = json.loads((tmp_path / "started.json").read_text())
        vllm = [psutil.Process(each) for each in started["processes"]]
    finally:
        process.kill()
        process.wait()
    wait_for(lambda: not any(map(alive, vllm)), seconds=30)

    actors = {actor["name"]: actor for actor in json.loads(shown[0])["data"]["result"]["result"]}
    assert actors["endpoint:sender"]["required_resources"]["GPU"] == 2
    # A key would leave some of vLLM's routes open to the machine's other users.
    assert ("--uds" in started["arguments"], "--port" in started["arguments"]) == (True, False)
    assert len(started["environment"]["CUDA_VISIBLE_DEVICES"].split(",")) == 2
    files = [log, *(path for folder in (tmp_path / "run", tmp_path / "cache", logs) for path in folder.rglob("*"))]
    written = "".join([*shown, *(path.read_text(errors="replace") for path in files if path.is_file())])
    assert all(
        sign in written for sign in ("The key is [OPENAI_API_KEY]", "Bad key [SERVER_API_KEY]", "RemoteEndpoint")
    )
    assert [service.key for service in services if service.key in written] == []
