"""Reads a user's TOML or JSON file whole."""

import json
import tomllib
from pathlib import Path
from typing import Any

from protocols.errors import InputError
from protocols.files.text import read_text

__all__ = ["read_document"]


def read_document(path: Path, max_bytes: int) -> Any:
    """Parse a file as TOML if its name ends in .toml, and otherwise as JSON. Dates become text."""
    text = read_text(path, max_bytes)
    syntax = "TOML" if path.suffix.lower() == ".toml" else "JSON"
    try:
        if syntax == "TOML":
            content = tomllib.loads(text.replace("\r\n", "\n"))
        else:
            content = json.loads(text)
        # The round trip turns dates into text, and lone surrogates into question marks.
        as_json = json.dumps(content, default=str, ensure_ascii=False).encode(errors="replace")
        return json.loads(as_json)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not {syntax}: {error}. Mend that line.") from error
