"""Paths as users type them."""

from pathlib import Path

from protocols.errors import InputError

__all__ = ["user_path"]


def user_path(path: Path | str) -> Path:
    """Expand a leading `~`."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise InputError(f"{path} starts with the home folder of an unknown user. Did you mean ~/?") from error
