"""Parses the JSON in a log so that nothing is lost: not a repeated key, a digit of a number, or a string's line."""

import ast
import itertools
import json
import warnings
from collections.abc import Iterator
from typing import Any

__all__ = ["JSON", "Located", "line_of", "parse_data", "parse_python_literal", "with_lines", "with_unique_keys"]

# Python's parser takes many times a text's size in memory.
_LONGEST_LITERAL = 1_000_000
_BITS_AS_MARKS = str.maketrans("01", " |")


class Located(str):
    """A string or a number that knows its line, in a document that has several."""

    line: int


def with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict that keeps every value, even under a repeated key.

    The repeat gets a suffix of spaces and bars. Keys are recognised by their letters and digits, so it means the same.
    """
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    members = {}
    for index, (key, value) in enumerate(pairs):
        if key in members:
            key += format(index, "b").translate(_BITS_AS_MARKS)
        members[key] = value
    return members


# Numbers stay as they were written, so that none is rounded.
JSON = json.JSONDecoder(
    object_pairs_hook=with_unique_keys, parse_int=str, parse_float=str, parse_constant=lambda _: None
)


def parse_python_literal(text: str) -> Any:
    """Parse what Python prints for JSON data, as pandas and the SDKs' own logs do. Return None if it is not that."""
    if len(text) > _LONGEST_LITERAL:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return JSON.decode(json.dumps(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def parse_data(text: str) -> Any:
    """Parse a string that holds JSON or a Python literal. Return None if it holds neither."""
    try:
        data = JSON.decode(text)
    except (ValueError, RecursionError):
        data = parse_python_literal(text)
    if isinstance(text, Located):
        return with_lines(data, itertools.repeat(text.line))
    return data


def with_lines(node: Any, lines: Iterator[int]) -> Any:
    """Copy JSON data, and give each of its strings the next of the `lines`, in the order of the document."""
    if isinstance(node, dict):
        return {key: with_lines(child, lines) for key, child in node.items()}
    if isinstance(node, list):
        return [with_lines(child, lines) for child in node]
    if isinstance(node, str):
        node = Located(node)
        node.line = next(lines)
    return node


def line_of(node: Any, default: int) -> int:
    """The line of the first string in JSON data that knows its line, or else `default`."""
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        for child in children:
            if line := line_of(child, 0):
                return line
        return default
    return node.line if isinstance(node, Located) else default
