"""Starts `vllm serve` on a private socket for a `vllm/` model, and ends it with its endpoint."""

import asyncio
import itertools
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
"""The supported vLLM. It needs another torch and huggingface-hub than ours, and so an environment of its own."""

_SECONDS_TO_START = 3600  # The first start downloads the weights.
# The share of a GPU's memory that vLLM takes when it has all of that GPU.
_MEMORY_OF_A_GPU = 0.9
# The values that --max-lora-rank accepts.
_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
# The options whose product is the number of GPUs, with their short forms.
_PARALLELISM = {
    "--tensor-parallel-size": "-tp",
    "--pipeline-parallel-size": "-pp",
    "--data-parallel-size": "-dp",
    "--prefill-context-parallel-size": "-pcp",
}
_SET_BY_US = "Sottovoce sets it"
# The options that a user may not give, each with the reason.
_REFUSED = {
    **dict.fromkeys(("--host", "--port", "--uds", "--model", "--served-model-name"), _SET_BY_US),
    **dict.fromkeys(("--distributed-executor-backend", "--data-parallel-backend", "-dpb"), "vLLM must not start Ray"),
    **dict.fromkeys(("--api-key", "--hf-token"), "options are recorded, so a key must be in the environment"),
    "--lora-modules": "write vllm/NAME@ADAPTER",
    "--config": "the GPUs are counted from the options, so write them out",
}
ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}


@dataclass(frozen=True)
class Launch:
    """How to start vLLM: a command line without its socket, the name that it serves, and the GPUs that it needs."""

    program: str
    arguments: tuple[str, ...]
    served: str
    gpus: float


def plan_launch(model: RemoteModel, options: EndpointOptions) -> Launch:
    """Build the command line of `vllm serve`. The user's options come last, so that they override ours."""
    try:
        user_arguments = shlex.split(options.vllm_options or "")
    except ValueError as error:
        raise InputError(f"--vllm-options cannot be read: {str(error).lower()}. Quote it as for a shell.") from error
    gpus: float = _check_and_count_gpus(user_arguments)
    arguments = ["serve", model.model, "--distributed-executor-backend", "mp"]
    # Otherwise the model's own generation_config.json would add a top-k or top-p that nobody asked for.
    arguments += ["--generation-config", "vllm"]
    if model.adapter:
        module = json.dumps({"name": "adapter", "path": str(model.adapter)})
        arguments += ["--lora-modules", module, "--enable-lora", "--max-lora-rank", str(_max_lora_rank(model.adapter))]
    served = "adapter" if model.adapter else model.model
    fraction = limit_for(model.name, options.gpu_fraction) or 1
    if fraction < 1:
        if gpus > 1:
            raise InputError(f"{model.name} is spread over {gpus} whole GPUs. Leave it out of --gpu-fraction.")
        gpus = fraction
        arguments += ["--gpu-memory-utilization", f"{_MEMORY_OF_A_GPU * fraction:.3f}"]
    return Launch(options.vllm_program, (*arguments, *user_arguments), served, gpus)


def _check_and_count_gpus(arguments: list[str]) -> int:
    """Refuse those of the user's vLLM options that are not allowed, and count the GPUs that the rest ask for."""
    sizes = {}
    for argument, following in itertools.pairwise([*arguments, ""]):
        flag, equals, value = argument.partition("=")
        flag = flag.replace("_", "-")
        for name, why in _REFUSED.items():
            if _abbreviates(flag, name):
                raise InputError(f"--vllm-options cannot hold {flag}: {why}.")
        for name, short in _PARALLELISM.items():
            if flag == short or _abbreviates(flag, name):
                size = value if equals else following
                if not re.fullmatch(r"[1-9]\d*", size):
                    raise InputError(f"{flag} in --vllm-options needs a whole number above 0.")
                sizes[name] = int(size)
    return math.prod(sizes.values())


def require_vllm(launch: Launch) -> str:
    """Return the path of the vllm program. Raises InputError if this machine lacks it, or shows no sign of a GPU."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    program = shutil.which(Path(launch.program).expanduser(), path=search_path)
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
    """A running `vllm serve`, with the `model` and the `key` by which it is reached.

    Its socket is in a folder that the machine's other users cannot enter, since a key guards only some routes.
    """

    def __init__(self, model: RemoteModel, launch: Launch) -> None:
        program = require_vllm(launch)
        self._was_healthy = False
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
        """Poll the server until it answers. Raises if it ends first, or takes too long."""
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
                            self._was_healthy = True
                            return
                await asyncio.sleep(0.25)
        raise RunError(f"vLLM was not healthy after {_SECONDS_TO_START // 60} minutes. See {self._log}.")

    def require_alive(self) -> None:
        """Raise if the server has ended: ActorLost if it was once healthy, so that the run can resume."""
        status = self._process.poll()
        if status is None:
            return
        cause = self.key.scrub(self._first_error())[:300].rstrip(".")
        message = f"vLLM ended with status {status}: {cause}. See {self._log}"
        raise ActorLost(message) if self._was_healthy else RunError(f"{message}.")

    def _first_error(self) -> str:
        """The first error in the log, since later ones only say that the engine died. Failing that, its last line."""
        lines = Path(self._log).read_text(errors="replace").splitlines() or ["it wrote nothing"]
        for line in lines:
            if error := re.search(r"(\w+Error|\berror): .*", line):
                return error[0]
        return lines[-1]

    async def stop(self) -> None:
        """End the server and its workers. Its log is kept only if it ended by itself."""
        if self._process.poll() is None:
            Path(self._log).unlink(missing_ok=True)
        await asyncio.to_thread(watchdog.end_group, self._process.pid)
        self._process.poll()
        self._watchdog.communicate(b"ended\n")
        self._folder.cleanup()


def _abbreviates(flag: str, name: str) -> bool:
    """Whether a flag is the option `name` or a beginning of it, which vLLM accepts too."""
    return flag == name or (len(flag) > 4 and name.startswith(flag))


def _max_lora_rank(adapter: Path) -> int:
    """The smallest of vLLM's ranks that holds the adapter."""
    try:
        config = json.loads((adapter / "adapter_config.json").read_bytes())
        largest = max([config["r"], *(config.get("rank_pattern") or {}).values()])
        return min(rank for rank in _RANKS if rank >= largest)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{adapter} gives no rank r of up to {_RANKS[-1]}. Name a LoRA saved by peft.") from error
