"""Reads YAML's flow collections, such as `{name: Ann, tags: [a, b]}`, with PyYAML's parser."""

import re
from dataclasses import dataclass
from typing import Any

from gates.readers.base import Cursor, doubled_value, quoted_value
from gates.readers.tree import Tree
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["FLOW_START", "Flow", "parse_flow"]

FLOW_START = re.compile(
    r"""(?:
      !!(?:seq|map)[ ][\[{]  # the canonical form
    | [\[{ ]*\{ [ ]? ["']?[\w .-]{1,60}["']?:[ ]  # a mapping
    | \[+ (?:'[^'\n]*'|[^][,\n]{1,80}) (?:,[ \r\n]|\][ ]*$)  # a list
    )""",
    re.VERBOSE | re.MULTILINE,
)

_BRACKET = re.compile(
    r"""
      (?<![^\s\[{,]) (?: "(?:[^"\\]++|\\.)*+" | '(?:[^']|'')*+' )  # a string, whose brackets do not count
    | [][{}]                                                       # a bracket
    | \n[ \t]*\r?\n                                                # a blank line, which no collection has
    """,
    re.VERBOSE | re.DOTALL,
)
# The tags and the anchor before a scalar.
_PROPERTIES = re.compile(r"(?:[!&]\S+\s*)+")
# These bound how long a stream waits, and the parser's time.
_LONGEST_COLLECTION = 1_000_000
_MAX_DEPTH = 50


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or a list whose end has not come."""

    is_mapping: bool
    expects_key: bool


@dataclass(frozen=True)
class Flow:
    """A collection that has been parsed. Its events' places count from `start`."""

    text: str
    start: int
    end: int
    events: list[Any]

    def place_values(self, tree: Tree) -> list[Value]:
        """Lead the tree through the collection, and return its keys and scalars, each under the keys it got there."""
        import yaml

        values = []
        stack = [_OpenCollection(is_mapping=False, expects_key=False)]
        for event in self.events:
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                tree.open(is_list=not is_mapping)
                stack.append(_OpenCollection(is_mapping, expects_key=is_mapping))
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                tree.close()
                stack.pop()
            elif isinstance(event, yaml.ScalarEvent):
                value = self._scalar(event)
                values.append(value)
                if stack[-1].expects_key:
                    value.kind = "key"
                    tree.key(value.text)
                    stack[-1].expects_key = False
                    continue
                tree.place(value)
            if len(stack) > 1:
                tree.next_member()
                stack[-1].expects_key = stack[-1].is_mapping
        return [value for value in values if value.text]

    def _scalar(self, event: Any) -> Value:
        """Make the value of a scalar's event, without its quotation marks, tags or anchor."""
        start = self.start + event.start_mark.index
        end = self.start + event.end_mark.index
        if event.style == "'":
            return doubled_value(self.text, self.text.index("'", start) + 1, end - 1, "'")
        if event.style:
            return quoted_value(self.text, self.text.index('"', start) + 1, end - 1, "field", '"')
        if properties := _PROPERTIES.match(self.text[start:end]):
            start += properties.end()
        return Value(self.text[start:end], start, end, "field", quoting="yaml flow")


def parse_flow(cursor: Cursor, start: int) -> Flow | None:
    """Parse the collection at `start`, or return None if it is not valid. Raises Unfinished until it has ended."""
    end = _end_of_collection(cursor, start)
    if end is None:
        return None
    import yaml

    # A mask would be parsed as a list.
    text = MASK.sub(lambda mask: "x" * len(mask[0]), cursor.text[start:end])
    try:
        return Flow(cursor.text, start, end, list(yaml.parse(text, yaml.SafeLoader)))
    except yaml.YAMLError:
        return None


def _end_of_collection(cursor: Cursor, start: int) -> int | None:
    """Return where the bracket at `start` closes, or None if it never does or more than a comment follows it."""
    depth = 0
    for token in _BRACKET.finditer(cursor.text, start, start + _LONGEST_COLLECTION):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if token[0].isspace() or depth > _MAX_DEPTH:
            return None
        if depth == 0:
            is_last_on_its_line = cursor.line(token.end()).text.strip()[:1] in ("", "#")
            return token.end() if is_last_on_its_line else None
    cursor.require_more(_LONGEST_COLLECTION)
    return None
