"""Reads a model's name, such as `hf/OWNER/NAME`, and finds the files or the address that it stands for."""

from typing import TypeAlias

from agents.local.files import ModelFiles, fetch_model
from agents.remote.names import KEY_VARIABLES, RemoteModel, read_name
from protocols.errors import InputError
from protocols.files.paths import user_path

__all__ = ["ModelSpec", "find_model", "full_name", "is_model"]

ModelSpec: TypeAlias = ModelFiles | RemoteModel


def is_model(name: str) -> bool:
    """Whether a name starts with a provider."""
    provider, _, rest = name.partition("/")
    return bool(rest.strip()) and provider in ("hf", *KEY_VARIABLES)


def full_name(name: str) -> str:
    """Check a name, and give any folder in it in full, so that a run can be opened from anywhere."""
    _require_provider(name)
    if not name.startswith("hf/"):
        return read_name(name).name
    folder = user_path(name.removeprefix("hf/"))
    return f"hf/{folder.resolve()}" if folder.is_dir() else name


def find_model(name: str) -> ModelSpec:
    """Find what a name stands for. An `hf/` model is downloaded if need be, and no other provider is contacted."""
    _require_provider(name)
    return fetch_model(name) if name.startswith("hf/") else read_name(name)


def _require_provider(name: str) -> None:
    if not is_model(name):
        shown = name.partition("://")[0]  # A URL could hold a password.
        raise InputError(
            f"{shown!r} names no known provider. Write hf/OWNER/NAME, hf/FOLDER, vllm/NAME, openai/NAME, "
            "anthropic/NAME or server/NAME@URL."
        )
