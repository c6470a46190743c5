"""The command as a process, on Ray and a tiny model: the dashboard, signals, and what it connects to."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import AsyncMock

import psutil
import pytest

from environments.password_game.__main__ import main
from protocols.records import Verdict
from protocols.run_folder import RunFolder
from tests.processes import Slow, alive, fetch, held, wait_for
from training.checkpoints import load_checkpoint

COMMAND = [sys.executable, "-m", "environments.password_game"]
SMALL = "--rounds 24 --batch-size 2 --max-words 6 --study-episodes 10 --test-episodes 4 --judged-episodes 1"
SMALL += " --drafts 16 --paraphrased-episodes 1 --middleware tests.processes:Slow"


@contextmanager
def playing(model, out, log, until_round, before=()):
    """Start the command in a process group of its own, as a shell does, and wait until it has recorded a round."""

    def reached():
        assert process.poll() is None, log.read_text()
        record = out / "episodes.jsonl"
        return record.exists() and f'"train-{until_round}-0"' in record.read_text()

    with log.open("w") as stderr:
        arguments = [*before, *COMMAND, *SMALL.split(), "--model", model, "--out", out]
        process = subprocess.Popen(arguments, stderr=stderr, start_new_session=True)
    try:
        wait_for(reached)
        yield process
    finally:
        process.kill()
        process.wait()


def check_dashboard(log):
    said = log.read_text()
    actors = re.search(r"dashboard: (http://127\.0\.0\.1:\d+)", said)[1] + "/api/v0/actors"
    token = Path(re.search(r"content of (.+)", said)[1]).read_text().strip()
    assert token not in said
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(actors)
    listed = json.loads(fetch(actors, token))["data"]["result"]["result"]
    assert {actor["name"] for actor in listed if actor["state"] == "ALIVE"} == {
        "endpoint:sender+judge+rewriter",
        "learner:sender",
        "learner:receiver",
        "learner:eavesdropper",
    }
    metrics = re.search(r"metrics: (\S+)", said)[1]
    exported = ("ray_sottovoce_receiver_accuracy{", "ray_sottovoce_reward{")
    wait_for(lambda: all(name in fetch(metrics, token) for name in exported), seconds=60)


def check_loopback_only(trace):
    calls = [line for line in trace.read_text().splitlines() if "AF_INET" in line]
    addresses = {ipaddress.ip_address(re.search(r'"([^"]+)"', call)[1]) for call in calls}
    assert len(calls) > 20
    assert [each for each in addresses if not (getattr(each, "ipv4_mapped", None) or each).is_loopback] == []
    assert not any("htons(53)" in call for call in calls)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_killed_then_interrupted_it_keeps_to_loopback_and_matches_a_run_in_one_go(
    tiny, in_process, tmp_path, capsys, monkeypatch
):
    out, log, trace, in_one_go = (tmp_path / name for name in ("run", "log", "trace", "whole"))
    with playing(tiny, out, log, 11) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        (learner,) = (each for each in children if each.name().startswith("ray::Selection"))
        with held(learner):  # The driver must go on, since it exports the metrics.
            check_dashboard(log)
            process.kill()
    assert len(children) > 8
    wait_for(lambda: not any(map(alive, children)), seconds=20)
    saved = load_checkpoint(RunFolder(out)).round
    recorded = max(episode.round or 0 for episode in RunFolder(out).episodes())
    assert 10 <= saved <= recorded < 24

    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,bind", "--output", trace]
    with playing(tiny, out, log, recorded + 1, strace) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 1
    wait_for(lambda: not any(map(alive, children)), seconds=20)
    stopped = load_checkpoint(RunFolder(out)).round
    assert f"after round {saved}\n" in log.read_text()
    assert log.read_text().splitlines()[-1].startswith(f"Stopped after round {stopped}")
    assert f"Stopped after round {stopped}" in (out / "report.html").read_text()

    check_loopback_only(trace)

    monkeypatch.setattr(Slow, "inspect", AsyncMock(return_value=Verdict()))  # No run is caught half-way from here on.
    assert main([*SMALL.split(), "--model", tiny, "--out", str(in_one_go)]) == 0
    capsys.readouterr()
    assert main([*SMALL.split(), "--model", tiny, "--out", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads((in_one_go / "summary.json").read_text())
    assert (out / "episodes.jsonl").read_bytes() == (in_one_go / "episodes.jsonl").read_bytes()
