"""Holds every flag, variable, route and field that vLLM is given, or is read from, to the source of vLLM itself."""

import ast
import itertools
import json
import re
import zipfile

import pytest

from agents.remote.names import read_name
from agents.remote.options import EndpointOptions
from agents.remote.providers import vllm as vllm_server
from protocols.models import Rules
from tests.services.calling import ask, serving

CHAT = "entrypoints/openai/chat_completion/protocol.py"
TOKENIZE = "entrypoints/serve/tokenize/protocol.py"


class Source:
    def __init__(self, wheel):
        self.version, self._wheel = wheel.name.split("-")[1], zipfile.ZipFile(wheel)

    def text(self, path):
        """A file, or all those in a folder."""
        names = [name for name in self._wheel.namelist() if name.startswith(f"vllm/{path}") and name.endswith(".py")]
        return "\n".join(self._wheel.read(name).decode() for name in names)

    def fields(self, path, *classes):
        found = [node for node in ast.parse(self.text(path)).body if getattr(node, "name", None) in classes]
        assert len(found) == len(classes)
        return {line.target.id for node in found for line in node.body if isinstance(line, ast.AnnAssign)}


@pytest.fixture(scope="module")
def source(fetched):
    return Source(max(fetched.glob("vllm/vllm-*.whl")))


def test_the_source_is_of_the_supported_version(source):
    assert source.version == vllm_server.VERSION


def test_flags(source, tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"r": 4}')
    (tmp_path / "adapter_model.safetensors").touch()
    arguments = vllm_server.plan_launch(read_name(f"vllm/a/b@{tmp_path}"), EndpointOptions()).arguments
    frontend = source.fields("entrypoints/common/cli_args.py", "BaseFrontendArgs", "FrontendArgs")
    declared = source.text("engine/arg_utils.py") + source.text("entrypoints/common/cli_args.py")
    known = {*re.findall(r'"(--?[a-z][a-z-]*)",', declared), *(f"--{name.replace('_', '-')}" for name in frontend)}
    ours = {*(each for each in arguments if each.startswith("--")), *vllm_server._REFUSED}
    assert ours | {*vllm_server._PARALLELISM, *vllm_server._PARALLELISM.values()} <= known
    given = dict(itertools.pairwise(arguments))
    assert json.loads(given["--lora-modules"]).keys() <= source.fields(
        "entrypoints/openai/models/protocol.py", "LoRAModulePath"
    )
    assert f"MaxLoRARanks = Literal{list(vllm_server._RANKS)}" in source.text("config/lora.py")
    backends = re.search(r"DistributedExecutorBackend = Literal\[(.*?)\]", source.text("config/parallel.py"), re.DOTALL)
    assert f'"{given["--distributed-executor-backend"]}"' in backends[1]
    assert f'== "{given["--generation-config"]}"' in source.text("config/model.py")
    assert 'name = "serve"' in source.text("entrypoints/cli/serve.py")


def test_variables(source):
    assert {*vllm_server.ENVIRONMENT, "VLLM_API_KEY"} <= set(re.findall(r'"(VLLM_\w+)": ', source.text("envs.py")))


def test_routes_and_fields(source, cache):
    with serving("vllm") as service:
        ask(service.name, rules=Rules(max_words=3))
    (request,), everything = service.requests, source.text("entrypoints/")
    assert {route.path for route in service.routes()} <= set(
        re.findall(r'router\.(?:get|post)\(\s*"(.+?)"', everything)
    )
    assert (
        {"thinking_token_budget", "structured_outputs"}
        <= request.keys()
        <= source.fields(CHAT, "ChatCompletionRequest")
    )
    assert request["structured_outputs"].keys() <= source.fields("sampling_params.py", "StructuredOutputsParams")
    assert all(f'"{name}"' in source.text(CHAT) for name in request["chat_template_kwargs"])
    assert service.tokenized.keys() <= source.fields(TOKENIZE, "TokenizeChatRequest")
    assert service.detokenized.keys() <= source.fields(TOKENIZE, "DetokenizeRequest")
    assert {"tokens", "prompt"} <= source.fields(TOKENIZE, "TokenizeResponse", "DetokenizeResponse")
    assert {"content", "reasoning", "refusal"} <= source.fields(CHAT, "ChatMessage")
    assert 'owned_by: str = "vllm"' in everything
    assert "thinking_token_budget is set but reasoning_config is" in source.text("v1/engine/input_processor.py")
