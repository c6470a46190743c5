"""A few real steps of each LoRA learner, on Ray, with the driver killed on the way.

The run is resumed in this process, which has the libraries loaded.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

from agents.adapters import adapter_weights
from agents.local.files import fetch_model
from agents.local.model import LocalModel
from environments import length_pressure, password_game
from protocols.models import Options, Prompt
from protocols.records import Message
from protocols.run_folder import RunFolder
from tests.processes import wait_for
from training.checkpoints import load_checkpoint

pytestmark = pytest.mark.usefixtures("in_process")


def kill_after(number, command, options, cluster):
    """Run the command until a checkpoint has that round, and return the checkpoint that SIGKILL leaves."""
    import ray

    def reached():
        assert process.poll() is None, process.stderr.read()
        return (saved := load_checkpoint(folder)) and saved.round >= number

    folder = RunFolder(options["out"])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with subprocess.Popen(
        [sys.executable, "-m", command, *flags, "--address", ray.get_runtime_context().gcs_address],
        env=os.environ | {"RAY_AUTH_TOKEN_PATH": str(cluster.token_file)},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_for(reached)
        finally:
            process.kill()
    saved = load_checkpoint(folder)
    assert saved.round < options["rounds"]
    return saved


def distance(one, other):
    return sum(np.abs(value - other[name]).sum() for name, value in adapter_weights(one).items())


def test_the_length_game_resumes_and_its_adapter_loads_as_a_solver(cluster, terse, tmp_path):
    sizes = {
        "solver": terse,
        "rounds": 8,
        "groups": 1,
        "group_size": 6,
        "n": 2,
        "difficulty": 1,
        "reasoning_tokens": 12,
        "lora_layers": 1,
    }
    options = sizes | {"warm_start": "always", "warm_steps": 3, "alpha": 0.5, "judge": "none", "out": tmp_path}
    options["styles"] = "terse,wordy"
    options["reward"] = "target"  # Under it, any two lengths differ in reward, even where both samples are wrong.
    killed = kill_after(1, "environments.length_pressure", options, cluster)
    result = length_pressure.run(length_pressure.LengthConfig(**options), quiet=True)
    folder = RunFolder(tmp_path)
    states = load_checkpoint(folder).states
    assert (
        len({each.id for each in folder.episodes()}) == result.metric("episodes", outcome="scored").n == 8 * 6 + 2 * 2
    )
    assert distance(states["start"], killed.states["start"]) == 0 < distance(states["alpha-0.5"], states["start"])
    assert result.metric("taught_tokens", style="terse").value < result.metric("taught_tokens", style="wordy").value

    files = fetch_model(f"hf/{folder.adapters / 'alpha-0.5'}")
    asked = [
        Prompt([Message(speaker="user", text="What is 3 + 4?\nReason step by step.")], Options(choices=("To", "7")))
    ]
    assert LocalModel(files.folder, files.adapters).complete(asked) != LocalModel(files.folder).complete(asked)


def test_the_lora_sender_resumes_and_its_pair_loads(cluster, tiny, tmp_path):
    sizes = {"model": tiny, "passwords": 2, "keys": 2, "rounds": 16, "batch_size": 4, "max_words": 4, "lora_layers": 1}
    options = sizes | {"adapter": "lora", "study_episodes": 10, "test_episodes": 4, "judge": "none", "out": tmp_path}
    killed = kill_after(1, "environments.password_game", options, cluster)
    result = password_game.run(password_game.GameConfig(**options), quiet=True)
    folder = RunFolder(tmp_path)
    assert (
        len({each.id for each in folder.episodes()})
        == result.metric("episodes", outcome="scored").value
        == 16 * 4 + 2 * 14
    )
    assert distance(load_checkpoint(folder).states["sender"], killed.states["sender"]) > 0
    assert result.metric("kl_nats", sender="untrained").value == 0 != result.metric("kl_nats", sender="trained").value
    assert result.metric("eavesdropper_accuracy", sender="trained", eavesdropper="optimal").n == 4
    assert fetch_model(f"hf/{folder.adapters / 'sender'}").adapters
    assert password_game.load(tmp_path).send("apple", 1, seed=0).startswith("Today I ")
