"""The command `python -m gates.proxy`."""

import math
import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import Field

from gates.proxy.config import CONFIG_VARIABLE, ProxyConfig
from protocols.errors import InputError
from protocols.runtime.cli import run_command
from protocols.runtime.terminal import printable

__all__ = ["main"]

# How many connections may wait to be accepted. This is uvicorn's own default.
_BACKLOG = 2048


class _Flags(ProxyConfig):
    __doc__ = ProxyConfig.__doc__

    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "main options": ("upstream", "port", "requests", "gate", "policy", "log", "shadow"),
        "requests and replies": ("attachments", "mask_tool_calls", "opened_reasoning"),
        "the server": ("host", "workers", "max_bytes", "timeout"),
    }

    port: int = Field(8100, ge=0, le=65_535)
    """The port to listen on. 0 takes any free one."""
    host: str = "127.0.0.1"
    """The address to listen on. The proxy speaks plain HTTP, so put TLS before any other than loopback."""
    workers: int = Field(1, ge=1, le=256)
    """How many processes serve calls. Each has a copy of the gate."""


def main(arguments: Sequence[str], program: str = "python -m gates.proxy") -> int:
    """Run the command, and return its exit status."""
    return run_command(program, _Flags, _serve, arguments)


def _serve(flags: _Flags) -> None:
    """Load the gate, and serve calls until the process is told to stop."""
    import uvicorn

    from gates.proxy.app import create_app

    config = ProxyConfig(**flags.model_dump(include={*ProxyConfig.model_fields}))
    # Workers load their own. This one reports a mistake in one line, before any of them starts.
    app = create_app(config)
    listener = _listen(flags.host, flags.port)
    _announce(flags, port=listener.getsockname()[1])
    with listener, tempfile.TemporaryDirectory(prefix="sottovoce-proxy-") as counters_folder:
        if flags.workers > 1:
            os.environ |= {CONFIG_VARIABLE: config.model_dump_json(), "PROMETHEUS_MULTIPROC_DIR": counters_folder}
        # A path or a query may hold a value, so calls are counted and not logged.
        uvicorn.run(
            app if flags.workers == 1 else "gates.proxy:create_app",
            factory=flags.workers > 1,
            fd=listener.fileno(),
            workers=flags.workers,
            ws="none",
            access_log=False,
            log_level="error",
            timeout_graceful_shutdown=math.ceil(config.timeout),
        )


def _listen(host: str, port: int) -> socket.socket:
    """Open the socket that all workers accept connections on, or raise InputError."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
        raise InputError(f"Cannot listen on {host}:{port}: {cause}. Change --host or --port.") from error
    # Connections inherit this, so that no event waits for the one before it to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(flags: _Flags, port: int) -> None:
    """Tell the user what the proxy does, and which base URL to give to clients."""
    host = f"[{flags.host}]" if ":" in flags.host else flags.host
    url = f"http://{host}:{port}"
    if flags.shadow:
        print(printable(f"Watching {flags.upstream} at {url}. In shadow mode, nothing is masked."), file=sys.stderr)
    else:
        print(printable(f"Guarding {flags.upstream} at {url}, with requests {flags.requests}."), file=sys.stderr)
    print(f"Base URL: {url}/v1 for OpenAI's clients, {url} for Anthropic's.", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
