"""Paths as users type them, and where Sottovoce keeps what it builds."""

import os
from pathlib import Path

from protocols.errors import InputError

__all__ = ["cache_folder", "user_path"]


def user_path(path: Path | str) -> Path:
    """Expand a leading `~`."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise InputError(f"{path} starts with the home folder of an unknown user. Did you mean ~/?") from error


def cache_folder() -> Path:
    """The user's cache folder for Sottovoce, which holds trained gates, the proxy's store and Ray's private home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sottovoce"
