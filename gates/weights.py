"""Finds a gate's weights on this machine, using the network only when there are none."""

from contextlib import suppress
from pathlib import Path

from protocols.errors import InputError
from protocols.paths import cache_folder, user_path

__all__ = ["PUBLISHED", "default_checkpoint", "fetch_checkpoint", "trained_path"]

PUBLISHED = {"gliner": "urchade/gliner_multi_pii-v1", "gliner2": "fastino/gliner2-base-v1"}

_CONFIGS = {"gliner": "gliner_config.json", "gliner2": "encoder_config/config.json"}


def trained_path(kind: str) -> Path:
    """Where a gate goes when it is trained with no --out."""
    return cache_folder() / "gates" / ("lexical.json" if kind == "lexical" else kind)


def default_checkpoint(kind: str) -> Path:
    """The checkpoint that was trained here if there is one, and else the published one."""
    return trained_path(kind) if trained_path(kind).is_dir() else fetch_checkpoint(kind, PUBLISHED[kind])


def fetch_checkpoint(kind: str, name: str) -> Path:
    """Find a checkpoint in a folder, in the cache or on the hub."""
    if not (folder := user_path(name)).is_dir():
        folder = _from_hub(kind, name)
    if not (folder / _CONFIGS[kind]).is_file():
        raise InputError(f"{name} is no {kind} checkpoint: it lacks {_CONFIGS[kind]}. Name another.")
    return folder


def _from_hub(kind: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    with suppress(Exception):
        cached = Path(snapshot_download(name, local_files_only=True))
        if (cached / "model.safetensors").is_file() or (cached / "pytorch_model.bin").is_file():
            return cached
    try:
        # One small file first, so that a wrong name fails before any progress bar is drawn.
        commit = Path(hf_hub_download(name, _CONFIGS[kind])).parent.name
        return Path(snapshot_download(name, revision=commit, ignore_patterns=["onnx/*", "*.onnx"]))
    except Exception as error:
        raise InputError(
            f"Cannot find the {kind} checkpoint {name} in a folder, in the cache or on Hugging Face "
            f"({type(error).__name__}). Check the name, or train a gliner gate: python -m gates.train gliner"
        ) from error
