"""Finds the strings and numbers of a JSON text, so that one can be changed while all else stays as it is written."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

__all__ = ["Token", "is_json", "to_json", "tokens_of", "unescape"]

_TOKEN = re.compile(
    r"""
      (?P<token> "(?:[^"\\\n]++|\\.)*+" | -?\d[\d.eE+-]*+ )   # a string or a number,
      (?P<colon> \s*+: )?                                     # which is a key if a colon follows
    | (?P<list> \[ )                                          # or the start of a list
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    """One string or number of a JSON text. A string's `text` is decoded, and a number's is as it is written."""

    text: str
    start: int
    end: int
    is_string: bool
    is_key: bool
    key: str
    """The latest key before it."""
    is_in_list: bool
    """Whether a list has opened since that key."""


def tokens_of(text: str) -> Iterator[Token]:
    """Yield the strings and numbers of a JSON text, in order. In any other text, yield what looks like them."""
    key = ""
    is_in_list = False
    for match in _TOKEN.finditer(text):
        if match["list"]:
            is_in_list = True
            continue
        is_string = match["token"].startswith('"')
        content = unescape(match["token"][1:-1]) if is_string else match["token"]
        if content is None:
            continue
        yield Token(content, match.start(), match.end("token"), is_string, bool(match["colon"]), key, is_in_list)
        if match["colon"]:
            key = content
            is_in_list = False


def unescape(written: str) -> str | None:
    """Decode the escapes in a part of a JSON string. Returns None if they are not valid there."""
    if "\\" not in written:
        return written
    try:
        return str(json.loads(f'"{written}"', strict=False))
    except ValueError:
        return None


def is_json(text: str) -> bool:
    """Whether a text is a whole JSON object or list."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def to_json(content: object) -> str:
    """Write data as JSON, with no escape that it does not need."""
    return json.dumps(content, ensure_ascii=False)
