"""Reads a policy file from disk. It is parsed later, in the process that builds the gate."""

from pathlib import Path
from typing import TypeAlias

from protocols.files.text import read_text

__all__ = ["PolicyFile", "read_policy_file"]

PolicyFile: TypeAlias = tuple[str, str]
"""A policy file's text, and its name for messages."""

_MAX_BYTES = 1_000_000


def read_policy_file(path: str | Path) -> PolicyFile:
    """Read a policy file in any encoding. Raises InputError if it is missing or too large."""
    return read_text(Path(path), _MAX_BYTES), str(path)
