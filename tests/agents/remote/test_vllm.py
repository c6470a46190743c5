"""Starting and stopping vLLM, with a stand-in for its command."""

import asyncio
import json

import psutil
import pytest

from agents.catalog import find_model
from agents.remote.options import EndpointOptions
from agents.remote.providers.vllm import plan_launch
from agents.serving.endpoints import EndpointPlan
from agents.serving.hosts import InProcess
from protocols.errors import InputError, RunError
from tests.processes import alive
from tests.services.calling import ask_all, question
from tests.services.compatible import install_vllm

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_vllm(tmp_path)["PATH"])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return {"vllm_program": str(tmp_path / "vllm")}


@pytest.mark.slow
def test_it_is_started_with_its_adapter_and_options_and_ends_with_the_run(installed, tmp_path, monkeypatch):
    (tmp_path / "adapter_config.json").write_text('{"r": 12, "rank_pattern": {"q_proj": 24}}')
    (tmp_path / "adapter_model.safetensors").write_text("weights")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-vllm")
    answers = ask_all(f"vllm/owner/name@{tmp_path}", [question()], vllm_options="--dtype half", **installed)
    started = json.loads((tmp_path / "started.json").read_text())
    assert (answers.completions[0].reasoning, answers.completions[0].applied["served"]) == ("Let me see.", "adapter")
    assert "--max-lora-rank 32 --dtype half" in " ".join(started["arguments"])
    assert "OPENAI_API_KEY" not in started["environment"]
    assert started["environment"]["VLLM_API_KEY"] not in " ".join(started["arguments"])
    assert not any(psutil.pid_exists(each) and alive(psutil.Process(each)) for each in started["processes"])


def test_a_server_that_does_not_come_up_is_quoted(installed):
    with pytest.raises(RunError, match="status 1: ValueError: No memory is left for the cache"):
        ask_all("vllm/owner/name", [question()], vllm_options="--max-model-len 9", **installed)


@pytest.mark.parametrize(
    ("options", "gpus"),
    [("", 1), ("-tp 4", 4), ("--tensor_parallel_size=2 -pp 2", 4), ("--tensor-parallel 2 --data-parallel-size 3", 6)],
)
def test_gpus_are_counted_from_the_options(options, gpus):
    assert plan_launch(find_model("vllm/owner/name"), EndpointOptions(vllm_options=options)).gpus == gpus


def test_more_gpus_than_a_node_has_are_refused_and_not_waited_for():
    class TwoNodes(InProcess):
        def gpus(self):
            return [3, 1]

    async def start():
        roles = {find_model("vllm/a/b"): ["sender"], find_model("vllm/c/d"): ["receiver"]}
        async with EndpointPlan(roles, EndpointOptions(vllm_options="-tp 2")).running(TwoNodes(), print):
            pass

    with pytest.raises(InputError, match="needs 2 GPUs on one node, and Ray has 1 left"):
        asyncio.run(start())


def test_a_missing_program_is_named(installed):
    with pytest.raises(InputError, match="Install vLLM apart"):
        ask_all("vllm/owner/name", [question()], vllm_program="no-such-vllm")
