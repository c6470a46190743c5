"""Brings the driver's models, gates and modules to an actor on another node, so that nodes need no shared disk."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from protocols.errors import RunError
from protocols.files.paths import cache_folder

__all__ = ["connect", "local_copy"]

T = TypeVar("T")

_BYTES_PER_PIECE = 32 * 2**20

_driver_node: str | None = None
"""Set only in an actor that runs on another node."""


def connect(driver_node: str, modules: Sequence[str]) -> None:
    """Tell this actor's process where the driver is, and let it import the user's modules at those paths."""
    import ray

    global _driver_node
    _driver_node = None if driver_node == ray.get_runtime_context().get_node_id() else driver_node
    if not modules:
        return
    for package in ("environments", "evals", "gates", "training"):
        import_module(package)  # First, since a folder beside the user's module may have the same name.
    for module in modules:
        folder = str(local_copy(Path(module), ["**/*.py", "**/*.toml", "**/*.txt"]).parent)
        if folder not in sys.path:
            sys.path.insert(0, folder)


def local_copy(path: Path, patterns: Sequence[str] = ("**/*",)) -> Path:
    """Return where this node has what the driver has at `path`, and copy it here first if need be.

    `path` is a file, or a folder of which the files that match `patterns` count. Copies are kept for later runs.
    """
    if _driver_node is None:
        return path
    wanted = _run_on_driver(_digests, path, patterns)
    if _digests(path, patterns) == wanted:
        return path
    identity = hashlib.sha256(json.dumps([path.name, wanted]).encode()).hexdigest()[:16]
    folder = cache_folder() / "shipped" / identity
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = folder.with_suffix(".partial")
                shutil.rmtree(draft, ignore_errors=True)
                for name in wanted:
                    _copy_from_driver(path / name, draft / path.name / name)
                if _digests(draft / path.name, patterns) != wanted:
                    raise RunError(f"{path} changed while it was copied to another node. Run the command again.")
                draft.replace(folder)
    except OSError as error:
        raise RunError(f"Cannot copy {path} to {folder} on another node: {error.strerror}. Make room there.") from error
    return folder / path.name


def _copy_from_driver(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        while piece := _run_on_driver(_read_piece, source, file.tell()):
            file.write(piece)


def _run_on_driver(function: Callable[..., T], *args: object) -> T:
    """Call a function as a Ray task on the driver's node, and wait for its result."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    assert _driver_node
    task: Any = ray.remote(function)
    placed = task.options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(_driver_node, soft=False))
    answer: T = placed.remote(*args).future().result()
    return answer


def _digests(path: Path, patterns: Sequence[str]) -> dict[str, str]:
    """The SHA-256 of a file, or of each of a folder's files that match, by its name relative to `path`."""
    matches = {path} if path.is_file() else {match for pattern in patterns for match in path.glob(pattern)}
    digests = {}
    for match in sorted(matches):
        if match.is_file():
            with match.open("rb") as file:
                digests[match.relative_to(path).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _read_piece(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(_BYTES_PER_PIECE)
