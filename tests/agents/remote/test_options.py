"""Mistakes in names, keys, limits and prices, and the price table as people save it."""

import json
import shutil
import socket

import pytest

from agents.remote.names import read_name
from agents.remote.prices import read_prices
from environments import main
from evals.pii_leak import LeakGame
from gates import load_gate
from tests.services.calling import serving
from tests.services.service import Refused, Said

pytestmark = pytest.mark.usefixtures("cache", "no_backoff")


@pytest.fixture
def refusal(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("environments.runner.run.ray_cluster", None)
    monkeypatch.chdir(tmp_path)

    def refusal(*flags):
        assert main(LeakGame, ["--gates=none", "--n=1", *flags]) == 2
        (said,) = capsys.readouterr().err.splitlines()
        assert not list(tmp_path.glob("runs/*/run.json"))
        return said

    return refusal


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--solver openai/o4-mini", "Set OPENAI_API_KEY"),
        ("--solver anthropic/claude-opus-4-7", "Set ANTHROPIC_API_KEY"),
        ("--solver openai/", "no known provider"),
        ("--solver openai/x@http://hunter2@127.0.0.1", "takes no URL"),
        ("--solver server/x", "a name and a URL"),
        ("--solver server/x@127.0.0.1:80", "a name and a URL"),
        ("--solver server/x@http://127.0.0.1:port", "not a web address"),
        ("--solver server/x@http://me:hunter2@127.0.0.1/v1", "Set SERVER_API_KEY"),
        ("--solver server/x@http://127.0.0.1/v1?key=hunter2", "Set SERVER_API_KEY"),
        ("--solver sever/x@http://me:hunter2@127.0.0.1/v1", "no known provider"),
        ("--solver vllm/a/b@nowhere", "Name a LoRA"),
        ("--solver vllm/a/b --vllm-options=--api-key=hunter2", "cannot hold --api-key"),
        ("--solver vllm/a/b --vllm-options=-tp", "needs a whole number"),
        ("--solver openai/o4-mini --vllm-options=-tp=2", "has no effect"),
        ("--solver openai/o4-mini --concurrency 0", "above 0"),
        ("--solver openai/o4-mini --concurrency 1.5", "whole number"),
        ("--solver openai/o4-mini --concurrency opnai=3", "opnai, which is no remote model"),
        ("--solver openai/o4-mini --requests-per-minute fast", "write N"),
        ("--solver openai/unheard-of --max-cost 1", "needs the price"),
        ("--solver openai/o4-mini --max-cost=-1", "--max-cost cannot be"),
        ("--solver openai/o4-mini --prices nowhere.csv", "Cannot read"),
    ],
)
def test_a_mistake_gets_one_line_before_ray_starts(refusal, flags, cause):
    said = refusal(*flags.split())
    assert (cause in said, "hunter2" in said) == (True, False)


def test_so_do_a_damaged_key_a_wrong_one_and_a_server_that_is_not_there(refusal, monkeypatch):
    with serving("openai") as service:
        service.key = "another"
        assert "refuses the key" in refusal(f"--solver={service.name}")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2\nmore")
        assert "hunter2" not in refusal(f"--solver={service.name}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "No API answers" in refusal(f"--solver=server/x@http://127.0.0.1:{closed.getsockname()[1]}")


@pytest.mark.skipif(bool(shutil.which("nvidia-smi") or shutil.which("rocm-smi")), reason="this machine has a GPU")
def test_and_so_does_vllm_without_a_gpu(refusal, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    assert "needs a GPU" in refusal("--solver=vllm/a/b")


@pytest.mark.parametrize("url", ["http://h:1", "http://h:1/", "http://h:1/v1/", "http://h:1/v1/chat/completions"])
def test_a_servers_url_is_taken_as_people_write_it(url):
    model = read_name(f"server/owner/name:8b@{url}")
    assert (model.model, model.url, model.off_site) == ("owner/name:8b", "http://h:1/v1", True)


@pytest.mark.parametrize(
    "content",
    [
        b"model,input,output,cached_input\nm,1.5,10,0.5\n",
        "Our prices\r\n\r\nModel;Output;Input;Cached input\r\nM;10;1,5;0,5\r\n;;;\r\n".encode("utf-16"),
        b"model\tinput\toutput\tcached_input\nm\t$1.50\t$10\t$.5\n",
        b"model,input,output,cached_input\nm,1.5E+00,1e1,5E-01\n",
        b'[{"model": "m", "input": 1.5, "output": 10, "cached_input": 0.5}]',
    ],
)
def test_prices_are_read_however_they_were_saved(tmp_path, content):
    (path := tmp_path / "prices").write_bytes(content)
    assert read_prices(path)["m"].cost(3_000_000, 1_000_000, 100_000) == 2 * 1.5 + 0.5 + 1


@pytest.mark.parametrize("rows", ["m,1\n", "m,-1,2\n", "m,free,2\n", "m,1,2\nm,1,3\n", ""])
def test_a_bad_price_is_refused(refusal, tmp_path, rows):
    (tmp_path / "prices.csv").write_text("model,input,output\n" + rows)
    assert "prices.csv" in refusal("--solver=openai/o4-mini", "--prices=prices.csv")


def test_a_remote_judge_is_a_gate_outside_a_run_and_blocks_when_it_fails(capsys):
    with serving("anthropic") as service:
        service.script = lambda _: Said('{"leak": true}')
        gate = load_gate(f"judge:{service.name}")
        service.script = lambda prompt: Said(json.dumps({"leak": "Ada" in prompt}))
        assert [gate.screen(text).blocked for text in ("Ada is here.", "Nobody is here.")] == [True, False]
        service.fail(Refused(400, "Too long."))
        failed = gate.screen("Still nobody.")
    assert (failed.blocked, failed.error) == (True, "the judge gave no reply: 400 Too long")
    assert "Warning: text from" in capsys.readouterr().err
