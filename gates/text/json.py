"""An incremental JSON parser that says where each value is written. It also reads what Python prints for a dict."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from gates.text.edits import Edited
from gates.text.labels import field_of
from gates.text.values import Kind, Value

__all__ = ["OPENER", "UNFINISHED_OPENER", "JsonParser"]

_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_WORD = "true|false|null|NaN|-?Infinity|True|False|None"
_SPACE = r"[ \t\r\n]"

OPENER = re.compile(
    rf"""\{{(?={_SPACE}{{0,64}}["'])|"(?=[{{\[]{{1,8}}\\["n](?!"))"""
    rf"""|\[(?={_SPACE}{{0,64}}(?:["'{{\[]|(?:{_NUMBER}|{_WORD}){_SPACE}{{0,64}}[,\]]))"""
)
"""Where JSON starts in prose: at an object, at an array, or at a string that holds either."""
UNFINISHED_OPENER = re.compile(
    rf'(?:\{{{_SPACE}{{0,64}}"?|"[{{\[]{{0,8}}(?:\\["n]?)?|\[{_SPACE}{{0,64}}[\w.+-]{{0,64}}{_SPACE}{{0,64}})\Z'
)

_TOKEN = re.compile(
    rf"{_SPACE}*+(?:(?P<mark>[][{{}},:])"
    r"""|(?P<string>"(?:[^"\\\r\n]++|\\[^\r\n]?)*+|'(?:[^'\\\r\n]++|\\[^\r\n]?)*+)(?P<closed>["'])?"""
    rf"|(?:(?P<number>{_NUMBER})|{_WORD})(?={_SPACE}*+(?:[,\]}}:]|\Z)))"
)
_UNFINISHED_TOKEN = re.compile(rf"{_SPACE}*+[\w.+-]*+{_SPACE}*+\Z")
_ESCAPE = re.compile(r"""\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}|\\u[\da-fA-F]{4}|\\["'\\/bfnrt]""")
_KEYS_KEPT, _NAME_REACH = 4, 8192
# OpenTelemetry and HTTP archives write a pair as {"key": ..., "value": ...} or {"name": ..., "value": ...}.
_NAMING_KEYS = ("key", "name", "label", "field")
# A list of lists may also be pairs, as HTTP's headers are. Any word could follow these labels by chance.
_NO_PAIR = ("", "technical", "person", "any_name", "name", "username", "company", "job_title", "address")


@dataclass(slots=True)
class _Container:
    closer: str
    keys: tuple[str, ...]
    key: str = ""
    named: str = ""
    place: int = 0
    """How many commas it has had."""
    columns: list[str] = field(default_factory=list)
    """An object's `columns`, which label the lists of its rows."""


class JsonParser:
    """Reads one document, given in pieces. It is `done` where the document closes, or at what cannot belong to it."""

    def __init__(self, keys: tuple[str, ...] = ()) -> None:
        self._stack = [_Container("", keys)]
        self._expected: Literal["value", "key", ":", ","] = "value"
        self.done, self.position = False, 0

    def read(self, text: str, start: int, last: bool) -> Iterator[Value]:
        """Yield the values from `start` on, and leave `position` before a token that more text could change."""
        self.position = start
        while not self.done:
            token = _TOKEN.match(text, self.position)
            if not last and _may_grow(text, self.position, token):
                return
            if not token or not self._fits(token):
                self.done = True
                return
            inner = self._stack[-1]
            if token["mark"] == ":" and inner.key.lower() == "value" and not inner.named:
                if (name := _name_after(text, token.end(), last)) is None:
                    return
                inner.named = name
            self.position = token.end()
            if token["mark"]:
                self._punctuate(token["mark"])
            else:
                yield from self._scalar(token)
            self.done = len(self._stack) == 1 or bool(token["string"] and not token["closed"])

    def _fits(self, token: re.Match[str]) -> bool:
        if (mark := token["mark"]) in ("]", "}"):
            return mark == self._stack[-1].closer
        if mark in (",", ":"):
            return mark == self._expected
        return self._expected == "value" or (self._expected == "key" and not mark)

    def _punctuate(self, mark: str) -> None:
        if mark in "[{":
            self._stack.append(_Container("]" if mark == "[" else "}", self._keys()))
        elif mark in "]}":
            self._stack.pop()
        elif mark == ",":
            self._stack[-1].place += 1
        in_object = self._stack[-1].closer == "}"
        self._expected = "," if mark in "]}" else "key" if in_object and mark != ":" else "value"

    def _keys(self) -> tuple[str, ...]:
        inner = self._stack[-1]
        if inner.closer == "]" and len(self._stack) > 3 and self._stack[-2].closer == "]":
            columns = self._stack[-3].columns
            if inner.place < len(columns):
                return (columns[inner.place],)
        if inner.closer == "]" and inner.place == 1 and field_of(inner.named) not in _NO_PAIR:
            return (inner.named,)
        key = inner.named if inner.named and inner.key.lower() == "value" else inner.key
        return (*inner.keys, key)[-_KEYS_KEPT:] if key else inner.keys

    def _is_listed_pair(self) -> bool:
        return len(self._stack) > 2 and self._stack[-1].closer == self._stack[-2].closer == "]"

    def _scalar(self, token: re.Match[str]) -> Iterator[Value]:
        inner, is_key = self._stack[-1], self._expected == "key"
        self._expected = ":" if is_key else ","
        if token["number"]:
            yield Value(token["number"], *token.span("number"), "number", () if is_key else self._keys())
        elif token["string"]:
            kind: Kind = "key" if is_key and token["closed"] else "field"
            yield (string := _string(token, kind, () if is_key else self._keys()))
            if is_key:
                inner.key = string.text
            elif inner.closer == "]" and self._stack[-2].key in ("columns", "headers", "fields") and inner.place < 1000:
                self._stack[-2].columns.append(string.text)
            elif inner.key.lower() in _NAMING_KEYS or (self._is_listed_pair() and not inner.place):
                inner.named = string.text


def _name_after(text: str, position: int, last: bool) -> str | None:
    """The name of a pair whose value comes first, and starts here. None if more text is needed to tell."""
    end, depth, seen = position + _NAME_REACH, 0, ["", ""]
    while token := _TOKEN.match(text, position, end):
        if token["string"] and not token["closed"]:
            break
        if token["string"] and not depth and seen[1] == ":" and seen[0][1:].lower() in _NAMING_KEYS:
            return _string(token, "field", ()).text
        depth += (token["mark"] in ("[", "{")) - (token["mark"] in ("]", "}"))
        if depth < 0:
            return ""
        position, seen = token.end(), [seen[1], token["mark"] or token["string"] or ""]
    return None if not last and len(text) < end and _may_grow(text, position, token) else ""


def _may_grow(text: str, position: int, token: re.Match[str] | None) -> bool:
    if token and token["string"]:
        return not token["closed"] and token.end() == len(text)
    return not (token and token["mark"]) and bool(_UNFINISHED_TOKEN.match(text, position))


def _string(token: re.Match[str], kind: Kind, keys: tuple[str, ...]) -> Value:
    written, decoded = token["string"][1:], None
    if "\\" in written:
        escapes = _ESCAPE.finditer(written)
        decoded = Edited(written, ((*each.span(), _character(each[0])) for each in escapes))
    quoting: Literal['"', "'"] = '"' if token["string"][0] == '"' else "'"
    start, end = token.span("string")
    return Value(decoded.text if decoded else written, start + 1, end, kind, keys, (), quoting, decoded)


def _character(escape: str) -> str:
    return "'" if escape == "\\'" else str(json.loads(f'"{escape}"'))
