"""OpenAI-compatible servers. Run as a module, it stands in for the `vllm` command."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from aiohttp import web

from tests.services.service import Refused, Service, only


class Compatible(Service):
    """`place` is where thinking goes: a field's name, `tags`, `closing` (the template opens the tag), or None."""

    key = "srv-planted-5a6b7c8d9e0f"
    model, owner, place = "thinker", "somebody", "reasoning"
    errors_in_200, listed = False, {}

    def routes(self):
        return [web.get("/v1/models", self._models), web.post("/v1/chat/completions", self.generate)]

    def environment(self):
        return {"SERVER_API_KEY": self.key}

    async def _models(self, _):
        return web.json_response(
            {"object": "list", "data": [{"id": self.model, "owned_by": self.owner, **self.listed}]}
        )

    def validate(self, body):
        if body["model"] != self.model:
            raise Refused(404, f"The model `{body['model']}` does not exist.")
        self.check_fields(body)

    def check_fields(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

        only(body, CompletionCreateParamsNonStreaming)

    def thinks(self, body):
        return self.place is not None and body.get("reasoning_effort") != "none"

    def respond(self, body, fault):
        from openai.types.chat import ChatCompletion  # Here, so that the stand-in for `vllm` starts at once.

        if fault and self.errors_in_200:
            return web.json_response({"error": {"code": fault.status, "message": fault.message}})
        if fault:
            raise fault
        said = self.script(body["messages"][-1]["content"])
        thought, text, whole = said.cut(body["max_tokens"], self.thinks(body))
        message = {"role": "assistant", "content": " ".join(text) or None}
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": len(thought + text),
            "total_tokens": 100 + len(thought + text),
        }
        if thought and said.hidden:
            usage["completion_tokens_details"] = {"reasoning_tokens": len(thought)}
        elif thought and self.place in ("tags", "closing"):
            closed = f"\n</think>\n\n{' '.join(text)}" * bool(text)
            message["content"] = "<think>\n" * (self.place == "tags") + " ".join(thought) + closed
        elif thought:
            message[self.place] = " ".join(thought)
        reason = "content_filter" if said.refuses else "stop" if whole else "length"
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        response = {"id": "c", "object": "chat.completion", "created": 1, "model": self.model, "choices": choices}
        ChatCompletion.model_validate(response := response | {"usage": usage})
        return web.json_response(response)


class Vllm(Compatible):
    """Has a reasoning parser when `place` is a field. tests/servers holds what it is sent to vLLM's source."""

    owner = "vllm"

    def routes(self):
        routes = [web.post("/tokenize", self._tokenize), web.post("/detokenize", self._detokenize)]
        return [*super().routes(), *routes, web.get("/health", self._health)]

    async def _health(self, _):
        return web.Response()

    async def _tokenize(self, request):
        self.tokenized = await request.json()
        prompt = "user: Hello.\nassistant:" + "<think>\n" * (self.place == "closing" and self.thinks(self.tokenized))
        return web.json_response({"tokens": [*map(ord, prompt)]})

    async def _detokenize(self, request):
        self.detokenized = await request.json()
        return web.json_response({"prompt": "".join(map(chr, self.detokenized["tokens"]))})

    def check_fields(self, body):
        if "thinking_token_budget" in body and self.place != "reasoning":
            raise Refused(400, "thinking_token_budget is set but reasoning_config is not configured.", 400)

    def thinks(self, body):
        return self.place is not None and body.get("chat_template_kwargs", {}).get("enable_thinking", True)


def install_vllm(folder):
    """Put a `vllm` and an `nvidia-smi` in a folder. That `vllm` describes how it was started in started.json there."""
    root = Path(__file__).parents[2]
    (folder / "vllm").write_text(f'#!/bin/sh\ncd {root} && exec {sys.executable} -m {__name__} {folder} "$@"\n')
    (folder / "nvidia-smi").write_text("#!/bin/sh\n")
    for name in ("vllm", "nvidia-smi"):
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def _serve(folder, *arguments):
    if "--max-model-len" in arguments:
        sys.exit(
            "INFO loading\n(EngineCore) ValueError: No memory is left for the cache.\nRuntimeError: Engine failed."
        )
    service = Vllm()
    service.socket = arguments[arguments.index("--uds") + 1]
    service.key, service.model = os.environ["VLLM_API_KEY"], "adapter" if "--enable-lora" in arguments else arguments[1]
    service.latency = float(os.environ.get("STAND_IN_LATENCY", 0))
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    started = {"arguments": arguments, "environment": dict(os.environ), "processes": [os.getpid(), worker.pid]}
    Path(folder, "started.json").write_text(json.dumps(started))
    time.sleep(0.5)
    with service.running():
        signal.pause()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
