"""Reads YAML's flow collections, such as `{name: Ann, tags: [a, b]}`, with PyYAML's parser."""

import re
from dataclasses import dataclass
from typing import Any

from gates.readers.base import Cursor, doubled_value, quoted_value
from gates.readers.tree import Tree
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["FLOW_START", "Flow", "flow_values"]

FLOW_START = re.compile(
    r"""(?:
      !!(?:seq|map)[ ][\[{]  # the canonical form
    | [\[{ ]*\{ [ ]? ["']?[\w .-]{1,60}["']?:[ ]  # a mapping
    | \[+ (?:'[^'\n]*'|[^][,\n]{1,80}) (?:,[ \r\n]|\][ ]*$)  # a list
    )""",
    re.VERBOSE | re.MULTILINE,
)

_BRACKET = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\]++|\\.)*+"|'(?:[^']|'')*+')|[][{}]|\n[ \t]*\r?\n""", re.DOTALL)
_LONGEST = 1_000_000
_DEEPEST = 50


@dataclass(frozen=True)
class Flow:
    """A collection that has been parsed. Its events' places count from `start`."""

    text: str
    start: int
    end: int
    events: list[Any]

    def placed_in(self, tree: Tree) -> list[Value]:
        """Its keys and scalars, each under the keys that the tree gives it."""
        import yaml

        values = []
        # For each open collection: whether it is a mapping, and whether a key comes next.
        stack = [[False, False]]
        for event in self.events:
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                tree.open(is_list=not is_mapping)
                stack.append([is_mapping, is_mapping])
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                tree.close()
                stack.pop()
            elif isinstance(event, yaml.ScalarEvent):
                values.append(value := self._scalar(event))
                if stack[-1][1]:
                    value.kind = "key"
                    tree.key(value.text)
                    stack[-1][1] = False
                    continue
                tree.place(value)
            if len(stack) > 1:
                tree.next_member()
                stack[-1][1] = stack[-1][0]
        return [value for value in values if value.text]

    def _scalar(self, event: Any) -> Value:
        start = self.start + event.start_mark.index
        end = self.start + event.end_mark.index
        if event.style == "'":
            return doubled_value(self.text, self.text.index("'", start) + 1, end - 1, "'")
        if event.style:
            return quoted_value(self.text, self.text.index('"', start) + 1, end - 1, "field", '"')
        if properties := re.match(r"(?:[!&]\S+\s*)+", self.text[start:end]):
            start += properties.end()
        return Value(self.text[start:end], start, end, "field", quoting="yaml flow")


def flow_values(cursor: Cursor, start: int) -> Flow | None:
    """The collection at `start`, if it is valid YAML. Raises Unfinished if its end has not come."""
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
    depth = 0
    for token in _BRACKET.finditer(cursor.text, start, start + _LONGEST):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0].isspace() or depth > _DEEPEST:
            return None
        if depth == 0:
            is_last_on_its_line = cursor.line(token.end()).text.strip()[:1] in ("", "#")
            return token.end() if is_last_on_its_line else None
    cursor.wait(_LONGEST)
    return None
