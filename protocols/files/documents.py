"""Reads a user's TOML or JSON file whole."""

import json
import tomllib
from pathlib import Path
from typing import Any

from protocols.errors import InputError
from protocols.files.text import read_text

__all__ = ["read_document"]


def read_document(path: Path, max_bytes: int) -> Any:
    """A name that ends in .toml means TOML, and any other JSON. Dates become text."""
    text, kind = read_text(path, max_bytes), "TOML" if path.suffix.lower() == ".toml" else "JSON"
    try:
        content = tomllib.loads(text.replace("\r\n", "\n")) if kind == "TOML" else json.loads(text)
        return json.loads(json.dumps(content, default=str, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not {kind}: {error}. Mend that line.") from error
