"""A sweep on two nodes that share no files."""

import shutil
import subprocess
import sys

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def can_isolate():
    return shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not can_isolate(), reason="needs Linux namespaces")
def test_killing_a_node_a_learner_and_the_driver_loses_no_episode_and_doubles_none(tiny, tmp_path):
    command = [*ISOLATED, sys.executable, "-m", "tests.evals.sweep.two_nodes", tmp_path, tiny]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stderr + "".join(log.read_text() for log in tmp_path.glob("log"))
    assert "Each of 115 episodes is on record once." in ran.stdout
