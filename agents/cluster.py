"""Starts Ray so that it touches loopback only, or joins a cluster that is already running."""

import ipaddress
import logging
import os
import site
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agents.serving.watchdog import watching_ray
from protocols.errors import InputError, RunError
from protocols.files.paths import cache_folder

__all__ = ["Cluster", "private_environment", "ray_cluster", "submitted_to"]

_TRIES_TO_START = 3
# A busy machine can take longer to start Ray's processes than Ray waits by default.
_LONGER_TIMEOUTS = {
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
}
_OBJECT_STORE_BYTES = 256 * 2**20
# A model's threads work in step, so each time that Ray wakes on one core, all of them wait. One node can wake less.
_SLOWER_HOUSEKEEPING = {
    "RAY_event_stats": "0",
    "RAY_io_context_event_loop_lag_collection_interval_ms": "-1",
    "RAY_io_context_monitor_probe_interval_ms": "5000",
    "RAY_kill_idle_workers_interval_ms": "1000",
    "RAY_local_fs_monitor_interval_ms": "2000",
    "RAY_memory_monitor_refresh_ms": "1000",
    "RAY_object_manager_timer_freq_ms": "1000",
    "RAY_raylet_check_gc_period_milliseconds": "1000",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_report_worker_backlog_interval_ms": "5000",
    # These two are how often Ray looks for new logs to forward. It forwards none to our driver.
    "LOG_NAME_UPDATE_INTERVAL_S": "30",
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",
    # These two are how often the dashboard measures its own processes, and the machine.
    "METRICS_RECORD_INTERVAL_S": "60",
    "REPORTER_UPDATE_INTERVAL_MS": "15000",
}


@dataclass(frozen=True)
class Cluster:
    """The addresses of a running cluster's dashboard and metrics."""

    dashboard: str | None
    token_file: Path | None
    """Holds the token that the dashboard asks for. None on a cluster that someone else started."""
    metrics: str


_current: Cluster | None = None


@contextmanager
def ray_cluster(address: str | None = None) -> Iterator[Cluster]:
    """Provide Ray for the length of the block. Inside another such block, or once Ray is connected, reuse that."""
    global _current
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield _current or _describe(None, None)
        return
    address = address or submitted_to()
    changes = _joining(address) if address else private_environment()
    home = None if address else Path(str(changes["HOME"]))
    with ExitStack() as cleanup:
        with _temporary_environment(changes):
            import ray

            if home and os.name == "posix":
                cleanup.enter_context(watching_ray(str(Path(ray.__file__).parent)))
            cleanup.callback(ray.shutdown)
            _current = _describe(_connect(address), home)
        try:
            yield _current
        finally:
            _current = None


def submitted_to() -> str | None:
    """The cluster's address, if this process was started by `ray job submit`."""
    return os.environ.get("RAY_ADDRESS") if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None


def _connect(address: str | None, tries: int = _TRIES_TO_START) -> str | None:
    """Start or join Ray, and return the dashboard's address."""
    import ray
    from ray._private import ray_constants

    local = {}
    if address is None:
        # Ray reads the variable once, on import, and the caller may have imported it first.
        ray_constants.ENABLE_RAY_CLUSTER = False
        local = {"dashboard_host": "127.0.0.1", "object_store_memory": _OBJECT_STORE_BYTES}
    try:
        context = ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)  # type: ignore[arg-type]
    except ray.exceptions.AuthenticationError as error:
        raise InputError(f"Ray at {address} wants its token. Set RAY_AUTH_TOKEN_PATH to its token file.") from error
    except Exception as error:
        # Ray gives its node a fixed 30 s, which a busy machine can miss while the libraries are not yet in memory.
        if address is None and tries > 1:
            ray.shutdown()
            return _connect(address, tries - 1)
        raise RunError(f"Ray did not start: {error}") from error
    return context.dashboard_url


def _describe(dashboard: str | None, home: Path | None) -> Cluster:
    """Describe the connected cluster. `home` is its private home folder, if this process started it."""
    import ray

    node = next(node for node in ray.nodes() if node["Alive"])
    return Cluster(
        dashboard=f"http://{dashboard}" if dashboard else None,
        token_file=_token_file(home) if home else None,
        metrics=f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics",
    )


def _private_home() -> Path:
    """Make a home folder whose config tells Ray that it is on no cloud. Otherwise it asks three metadata addresses."""
    home = cache_folder() / "ray"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Replaced in one step, since another run's Ray must never find it empty.
        (draft := home / f"{os.getpid()}.partial").write_text("provider: {type: local}\n")
        draft.replace(home / "ray_bootstrap_config.yaml")
    except OSError as error:
        raise InputError(f"Cannot write to {home}: {error.strerror}. Set XDG_CACHE_HOME to another folder.") from error
    return home


def _token_file(home: Path) -> Path:
    return home / ".ray" / "auth_token"


def private_environment() -> dict[str, str | None]:
    """The variables under which a Ray node touches loopback only. None is for one that must be unset."""
    from huggingface_hub.constants import HF_HOME

    return {
        **{name: os.environ.get(name, value) for name, value in (_SLOWER_HOUSEKEEPING | _LONGER_TIMEOUTS).items()},
        "HOME": str(_private_home()),
        # These two would move with HOME.
        "HF_HOME": HF_HOME,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # By default Ray lowers its workers' priority, and then any other process stalls a model.
        "RAY_worker_niceness": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # The token check stays on, with this cluster's own token, whatever is set for other clusters.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": None,
        "RAY_AUTH_TOKEN_PATH": None,
    }


def _joining(address: str) -> dict[str, str | None]:
    """Return the environment variables for joining the cluster at `address`.

    It first checks that something listens there, since Ray itself would keep trying for minutes.
    """
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--address {address!r} is not HOST:PORT. Give the address of the cluster's head node.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
            loopback = ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Check --address, or leave it out.") from error
    return {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if loopback else "1", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


@contextmanager
def _temporary_environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Change environment variables for the length of the block. None unsets one."""
    before = {name: os.environ.get(name) for name in changes}
    _set_variables(changes)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
