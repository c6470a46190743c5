"""Starts `vllm serve` on a private socket for a `vllm/` model, and ends it with its endpoint."""

import asyncio
import json
import math
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import SecretStr

from agents.remote.names import KEY_VARIABLES, Key, RemoteModel
from agents.remote.options import EndpointOptions, limit_for
from agents.serving import watchdog
from protocols.errors import ActorLost, InputError, RunError

__all__ = ["ENVIRONMENT", "VERSION", "Launch", "VllmServer", "plan_launch", "require_vllm"]

VERSION = "0.35.0"
"""It needs other versions of torch and huggingface-hub than Sottovoce does, so they cannot share an environment."""

_SECONDS_TO_START = 3600  # The first start downloads the weights.
_MEMORY_OF_A_GPU = 0.9
_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_PARALLELISM = {
    "--tensor-parallel-size": "-tp",
    "--pipeline-parallel-size": "-pp",
    "--data-parallel-size": "-dp",
    "--prefill-context-parallel-size": "-pcp",
}
_OURS = "Sottovoce sets it"
_REFUSED = {
    **dict.fromkeys(("--host", "--port", "--uds", "--model", "--served-model-name"), _OURS),
    **dict.fromkeys(("--distributed-executor-backend", "--data-parallel-backend", "-dpb"), "vLLM must not start Ray"),
    **dict.fromkeys(("--api-key", "--hf-token"), "options are recorded, so a key must be in the environment"),
    "--lora-modules": "write vllm/NAME@ADAPTER",
    "--config": "the GPUs are counted from the options, so write them out",
}
ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}


@dataclass(frozen=True)
class Launch:
    """A command line, less its socket, and the GPUs that it needs."""

    program: str
    arguments: tuple[str, ...]
    served: str
    gpus: float


def plan_launch(model: RemoteModel, options: EndpointOptions) -> Launch:
    """The user's options come last, so that they override ours."""
    try:
        given = shlex.split(options.vllm_options or "")
    except ValueError as error:
        raise InputError(f"--vllm-options cannot be read: {str(error).lower()}. Quote it as for a shell.") from error
    sizes = dict.fromkeys(_PARALLELISM, "1")
    for option, following in zip(given, [*given[1:], ""], strict=False):
        flag, equals, value = option.partition("=")
        flag = flag.replace("_", "-")
        if why := next((why for name, why in _REFUSED.items() if _means(flag, name)), None):
            raise InputError(f"--vllm-options cannot hold {flag}: {why}.")
        for name, short in _PARALLELISM.items():
            if flag == short or _means(flag, name):
                sizes[name] = value if equals else following
                if not re.fullmatch(r"[1-9]\d*", sizes[name]):
                    raise InputError(f"{flag} in --vllm-options needs a whole number above 0.")
    arguments = ["serve", model.model, "--distributed-executor-backend", "mp"]
    # Otherwise the model's own generation_config.json would add a top-k or top-p that nobody asked for.
    arguments += ["--generation-config", "vllm"]
    if model.adapter:
        module = json.dumps({"name": "adapter", "path": str(model.adapter)})
        arguments += ["--lora-modules", module, "--enable-lora", "--max-lora-rank", str(_rank(model.adapter))]
    served = "adapter" if model.adapter else model.model
    gpus: float = math.prod(map(int, sizes.values()))
    if (fraction := limit_for(model.name, options.gpu_fraction) or 1) < 1:
        if gpus > 1:
            raise InputError(f"{model.name} is spread over {gpus} whole GPUs. Leave it out of --gpu-fraction.")
        gpus = fraction
        arguments += ["--gpu-memory-utilization", f"{_MEMORY_OF_A_GPU * fraction:.3f}"]
    return Launch(options.vllm_program, (*arguments, *given), served, gpus)


def require_vllm(launch: Launch) -> str:
    """Find the program on this machine, and a sign of a GPU."""
    beside = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    program = shutil.which(Path(launch.program).expanduser(), path=beside)
    gpu = shutil.which("nvidia-smi") or shutil.which("rocm-smi") or Path("/dev/nvidiactl").exists()
    if not gpu:
        also = "" if program else ", nor vLLM"
        raise InputError(f"vllm/ needs a GPU, and this machine has none{also}. Use hf/ or server/, or give --address.")
    if not program:
        raise InputError(
            f"There is no {launch.program}. Install vLLM apart, with python -m venv vllm-env && "
            f"vllm-env/bin/pip install vllm=={VERSION}, and pass --vllm-program vllm-env/bin/vllm."
        )
    return str(program)


class VllmServer:
    """Its socket is in a folder that the machine's other users cannot enter. A key would guard only some routes."""

    def __init__(self, model: RemoteModel, launch: Launch) -> None:
        program, self._served = require_vllm(launch), False
        self._folder = tempfile.TemporaryDirectory(prefix="vllm-")
        self._socket = f"{self._folder.name}/socket"
        self.model = replace(model, model=launch.served, url="http://localhost/v1", socket=self._socket)
        self.key = Key("VLLM_API_KEY", SecretStr(secrets.token_urlsafe()))
        keys = {variable for variables in KEY_VARIABLES.values() for variable in variables}
        environment = {name: value for name, value in os.environ.items() if name not in keys}
        descriptor, self._log = tempfile.mkstemp(prefix="sottovoce-vllm-", suffix=".log")
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        with os.fdopen(descriptor, "wb") as log:
            self._process = subprocess.Popen(
                [program, *launch.arguments, "--uds", self._socket],
                env=environment | ENVIRONMENT | {self.key.variable: self.key.value},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        assert self._watchdog.stdin
        self._watchdog.stdin.write(b"%d\n" % self._process.pid)

    async def wait_until_healthy(self) -> None:
        """Raises if the server ends first."""
        import aiohttp

        deadline = asyncio.get_running_loop().time() + _SECONDS_TO_START
        async with aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(self._socket), timeout=aiohttp.ClientTimeout(5)
        ) as session:
            while asyncio.get_running_loop().time() < deadline:
                self.require_alive()
                with suppress(aiohttp.ClientError, OSError):
                    async with session.get("http://localhost/health") as response:
                        if response.status == 200:
                            self._served = True
                            return
                await asyncio.sleep(0.25)
        raise RunError(f"vLLM was not healthy after {_SECONDS_TO_START // 60} minutes. See {self._log}.")

    def require_alive(self) -> None:
        """Quote the first error in the log, since later ones only say that the engine died."""
        if (status := self._process.poll()) is not None:
            lines = Path(self._log).read_text(errors="replace").splitlines() or ["it wrote nothing"]
            errors = (found[0] for line in lines if (found := re.search(r"(\w+Error|\berror): .*", line)))
            cause = self.key.scrub(next(errors, lines[-1]))[:300].rstrip(".")
            said = f"vLLM ended with status {status}: {cause}. See {self._log}"
            raise ActorLost(said) if self._served else RunError(f"{said}.")

    async def stop(self) -> None:
        """End the server and its workers. Its log is kept only if it ended by itself."""
        if self._process.poll() is None:
            Path(self._log).unlink(missing_ok=True)
        await asyncio.to_thread(watchdog.end_group, self._process.pid)
        self._process.poll()
        self._watchdog.communicate(b"ended\n")
        self._folder.cleanup()


def _means(flag: str, name: str) -> bool:
    """vLLM takes any beginning of an option that fits no other."""
    return flag == name or (len(flag) > 4 and name.startswith(flag))


def _rank(adapter: Path) -> int:
    """The smallest of vLLM's ranks that holds the adapter."""
    try:
        config = json.loads((adapter / "adapter_config.json").read_bytes())
        return min(rank for rank in _RANKS if rank >= max([config["r"], *(config.get("rank_pattern") or {}).values()]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{adapter} gives no rank r of up to {_RANKS[-1]}. Name a LoRA saved by peft.") from error
