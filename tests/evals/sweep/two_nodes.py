"""A sweep on two Ray nodes, whose learner, worker node and driver are killed in turn.

It must be started in network, mount and process namespaces of its own, which end with it.
"""

import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from agents.cluster import private_environment
from agents.local.files import fetch_model
from environments.password_game.cases import evaluation_cases, training_rounds
from environments.password_game.resolved import saved_config
from evals.sweep.folder import SweepFolder
from tests.processes import fetch, held, wait_for

RAY, ADDRESS, DASHBOARD = Path(sys.executable).with_name("ray"), "127.0.0.1:6379", "http://127.0.0.1:8265"
# `ray start --address` would need multi-node networking, which our environment turns off.
WORKER = f"""
import signal
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = dict(min_worker_port=20000, max_worker_port=21000, dashboard_agent_listen_port=0)
sizes = dict(num_cpus=1, object_store_memory=200_000_000)
node = Node(RayParams(gcs_address="{ADDRESS}", node_ip_address="127.0.0.1", **ports, **sizes))
signal.pause()
"""
SWEEP = """
[options]
replicas = 2

[studies.taboo]
game = "taboo:Taboo"
options = { n = 4, sender = "MODEL", receiver = "MODEL" }

[studies.trained]
game = "password_game"

[studies.trained.options]
model = "MODEL"
middleware = "tests.processes:Slow"
rounds = 40
batch_size = 2
max_words = 4
drafts = 16
judge = "none"
rewriter = "none"
study_episodes = 10
test_episodes = 4
"""


def isolate():
    assert os.getpid() == 1
    assert not any(each.isup for each in psutil.net_if_stats().values()), "this is no fresh network namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
    Path("/tmp/ray").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/tmp/ray"], check=True)


def main(folder, model):
    isolate()
    own, out, log = folder / "own", folder / "out", folder / "log"
    own.mkdir()
    (own / "sweep.toml").write_text(SWEEP.replace("MODEL", model))
    (own / "taboo.py").write_bytes(Path("examples/taboo.py").read_bytes())
    environment = {name: value for name, value in (os.environ | private_environment()).items() if value is not None}
    token = "0" * 64
    environment |= {"RAY_AUTH_TOKEN": token, "HF_HUB_OFFLINE": "1", "RAY_health_check_period_ms": "500"}
    start = [RAY, "start", "--block", "--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=200000000"]

    def listed(what):
        with suppress(OSError):
            return json.loads(fetch(f"{DASHBOARD}/api/v0/{what}?limit=9999", token))["data"]["result"]["result"]
        return []

    def alive(name):
        (actor,) = wait_for(
            lambda: [each for each in listed("actors") if (each["name"], each["state"]) == (name, "ALIVE")]
        )
        return actor

    def reach(condition):
        wait_for(lambda: condition() or (driver.poll() is not None and sys.exit("The sweep ended early.")))

    def round_is(number):
        return any(f'"train-{number}-0"' in each.read_text() for each in out.glob("trained/*/episodes.jsonl"))

    subprocess.Popen([*start, "--head", "--dashboard-host=127.0.0.1", "--port=6379"], env=environment)
    wait_for(lambda: listed("nodes"))
    # The worker sees neither the model, nor the user's module, nor the sweep's folder.
    out.mkdir()
    hidden = " && ".join(f"mount -t tmpfs none {each}" for each in (own, out, fetch_model(model).folder))
    worker = psutil.Popen(
        ["unshare", "--mount", "sh", "-c", f'{hidden} && exec "$@"', "-", sys.executable, "-c", WORKER],
        env=environment | {"XDG_CACHE_HOME": str(folder / "worker")},
    )
    nodes = wait_for(lambda: len(found := listed("nodes")) == 2 and found)

    command = [sys.executable, "-m", "evals.sweep", str(own / "sweep.toml"), "--out", str(out)]
    with log.open("w") as stderr:
        driver = psutil.Popen([*command, "--address", ADDRESS], env=environment, stderr=stderr)
    reach(lambda: round_is(3))
    with held(driver):
        assert log.read_text().count("Loaded ") == 1
        assert any(each["name"].startswith("Cell 1/2 done: ") for each in listed("tasks"))
        record = next(out.glob("trained/*/episodes.jsonl")).read_text()
        furthest = max(map(int, re.findall(r'"train-(\d+)-0"', record)))
        psutil.Process(alive("learner:sender")["pid"]).kill()
    reach(lambda: "Resuming" in log.read_text())
    assert "learner:sender died" in log.read_text()

    # The round under way may still have ended, and a second death is outlasted only in a later round than the first.
    reach(lambda: round_is(furthest + 3))
    with held(driver):
        learner = alive("learner:sender")
        replicas = [alive(f"endpoint:{Path(model).name}{number}")["node_id"] for number in ("", ":1")]
        assert sorted(replicas) == sorted(each["node_id"] for each in nodes)
        assert [*folder.glob("worker/sottovoce/shipped/*/*/model.safetensors")]
        for process in (*worker.children(recursive=True), worker):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    # Training calls no endpoint, so unless a learner was on that node, its loss shows only in the evaluation.
    reach(lambda: log.read_text().count("Resuming") == 2)
    driver.kill()
    assert [each.status for each in SweepFolder(out).cells()] == ["done", "waiting"]

    submit = [RAY, "job", "submit", f"--address={DASHBOARD}", "--", *command]
    job = subprocess.run(submit, env=environment, capture_output=True, text=True)
    assert job.returncode == 0, job.stdout + job.stderr
    assert "1 of 2 cells are to be played" in job.stdout
    assert any(each["name"] == "sweep" and each["job_id"] != learner["job_id"] for each in listed("actors"))

    taboo, trained = map(SweepFolder(out).run_of, SweepFolder(out).cells())
    config = saved_config(trained)
    planned = [case.id for batch in (*training_rounds(config), evaluation_cases(config)) for case in batch]
    assert [(each.id, each.outcome) for each in trained.episodes()] == [(each, "scored") for each in planned]
    assert [each.id for each in taboo.episodes() if each.outcome != "failed"] == ["0-0", "0-1", "0-2", "0-3"]
    print(log.read_text(), f"Each of {len(planned)} episodes is on record once.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
