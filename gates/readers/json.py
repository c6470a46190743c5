"""Reads JSON, and what Python prints for a dict or a list, as it arrives."""

import re

from gates.pacing import allow_pause
from gates.readers.base import Cursor, Reading, Unfinished, quoted_value
from gates.readers.tree import Tree
from gates.text.values import Value

__all__ = ["JsonReader", "starts_json"]

_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_WORD = "true|false|null|NaN|-?Infinity|True|False|None|nan"
_SPACE = r"[ \t\r\n]"
# Python prints some values as calls, such as Timestamp('2015-03-04') and datetime.date(2015, 3, 4).
_CALL = r"[A-Za-z][\w.]{0,40}\("

_MASK_START = r"\[[A-Z_]{2,40}_\w"

_OPENER = re.compile(
    rf"""
      \{{ (?={_SPACE}{{0,64}} (?:["'] | \d{{1,20}}:[ ]["'{{\[]))             # an object
    | \[ (?!{_MASK_START}) (?={_SPACE}{{0,64}}
        (?:["'{{\[] | \(["'\d] | (?:{_NUMBER}|{_WORD}){_SPACE}{{0,64}}[,\]]))   # an array
    | " (?=[{{\[]{{1,8}}\\["n](?!"))                                        # a string that holds either
    """,
    re.VERBOSE,
)
# The end of a chunk that the next one could make an `_OPENER` of.
_UNFINISHED_OPENER = re.compile(
    rf"""(?:
      \{{ {_SPACE}{{0,64}} (?:\d{{1,20}}:?[ ]?)?
    | \[ {_SPACE}{{0,64}} \(? [\w.+-]{{0,64}} {_SPACE}{{0,64}}
    | " [{{\[]{{0,8}} (?:\\["n]?)?
    )\Z""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    rf"""{_SPACE}*+ (?:
      (?!{_MASK_START}) (?P<mark>[][{{}}(),:])
    | (?P<string> "(?:[^"\\\r\n]++|\\[^\r\n]?)*+ | '(?:[^'\\\r\n]++|\\[^\r\n]?)*+ ) (?P<closed>["'])?
    | (?:(?P<number>{_NUMBER})|{_WORD}) (?={_SPACE}*+(?:[,\]}}):]|\Z))
    | (?P<date>(?:datetime\.)?date(?:time)?\([\d, ]{{5,40}}\))
    | (?P<call>{_CALL})
    )""",
    re.VERBOSE,
)
_UNFINISHED_TOKEN = re.compile(rf"{_SPACE}*+[\w.+-]*+(?:\([\d, ]{{0,40}})?{_SPACE}*+\Z")
_ONLY_SPACE = re.compile(rf"{_SPACE}*+\Z")
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


def starts_json(text: str, start: int = 0) -> bool:
    """Whether JSON starts at this place."""
    return bool(_OPENER.match(text, start))


class JsonReader:
    """Reads a document token by token, until it closes or something comes that cannot belong to it."""

    name = "json"

    def __init__(self) -> None:
        self._tree = Tree()
        self._closers: list[str] = []
        """The bracket that will close each open container, outermost first."""
        self._expected = "value"
        """What may come next: a `key`, a `value`, a colon or a comma."""

    def read(self, cursor: Cursor) -> Reading | None:
        """Start a document if none is open and one starts here, and read all the tokens that have come whole."""
        if not self._closers:
            if not cursor.last and _UNFINISHED_OPENER.match(cursor.text, cursor.start):
                raise Unfinished
            if not starts_json(cursor.text, cursor.start) and not _is_lone_bracket(cursor):
                return None
            self._tree = Tree(cursor.keys)
            self._expected = "value"
        return self._read_tokens(cursor)

    def _read_tokens(self, cursor: Cursor) -> Reading:
        """Read until the document ends or the text runs out. Raises Unfinished if not even one token is whole."""
        values: list[Value] = []
        end = cursor.start
        while end < len(cursor.text):
            allow_pause()
            token = _TOKEN.match(cursor.text, end)
            if not cursor.last and _may_grow(cursor.text, end, token):
                break
            if not token and _ONLY_SPACE.match(cursor.text, end):
                return Reading(values, len(cursor.text), goes_on=True)
            if not token or not self._is_expected(token):
                return self._end_document(values, end)
            end = token.end()
            self._take_token(token, values)
            if not self._closers or (token["string"] and not token["closed"]):
                return self._end_document(values, end)
        if end == cursor.start:
            raise Unfinished
        return Reading(values, end, goes_on=True)

    def end(self) -> None:
        """Close what is open, since the document has ended."""
        self._closers.clear()
        self._tree.close_all()

    def _end_document(self, values: list[Value], end: int) -> Reading:
        self.end()
        return Reading(values, end)

    def _is_expected(self, token: re.Match[str]) -> bool:
        """Whether the grammar allows this token next."""
        mark = token["mark"]
        if mark in ("]", "}", ")"):
            return mark == self._closers[-1]
        if mark in (",", ":"):
            return mark == self._expected
        if self._expected == "key":
            return not mark and not token["call"]
        return self._expected == "value"

    def _take_token(self, token: re.Match[str], values: list[Value]) -> None:
        """Move past a token, and add it to `values` if it is a key or a scalar."""
        if token["mark"] or token["call"]:
            self._take_mark(token["mark"] or "(", is_call=bool(token["call"]))
            return
        is_key = self._expected == "key"
        self._expected = ":" if is_key else ","
        if not (value := _scalar(token)):
            return
        values.append(value)
        if not is_key:
            self._tree.place(value)
            return
        if token["closed"]:
            value.kind = "key"
        self._tree.key(value.text)

    def _take_mark(self, mark: str, is_call: bool) -> None:
        """Move past a bracket, a comma or a colon. The start of a call counts as an opening bracket."""
        if mark in _CLOSERS:
            self._closers.append(_CLOSERS[mark])
            self._tree.open(is_list=mark != "{" and not is_call)
        elif mark == ",":
            self._tree.next_member()
        elif mark != ":":
            self._closers.pop()
            self._tree.close()
            self._expected = ","
            return
        is_before_key = self._closers[-1] == "}" and mark != ":"
        self._expected = "key" if is_before_key else "value"


def _is_lone_bracket(cursor: Cursor) -> bool:
    """Whether the rest of the text is one opening bracket.

    A notebook keeps each line of a document in a string of its own, so the first holds no more than that.
    """
    return cursor.text[cursor.start] in "{[" and bool(_ONLY_SPACE.match(cursor.text, cursor.start + 1))


def _scalar(token: re.Match[str]) -> Value | None:
    """Make the value of a string, a number or a date. Returns None for true, false and null."""
    if token["string"]:
        start, end = token.span("string")
        return quoted_value(token.string, start + 1, end, "field", token.string[start])
    for group in ("number", "date"):
        if token[group]:
            return Value(token[group], *token.span(group), "number")
    return None


def _may_grow(text: str, position: int, token: re.Match[str] | None) -> bool:
    """Whether the next chunk could continue the token at this position."""
    if token and token["string"]:
        return not token["closed"] and token.end() == len(text)
    if token and token["mark"]:
        return False
    return bool(_UNFINISHED_TOKEN.match(text, position))
