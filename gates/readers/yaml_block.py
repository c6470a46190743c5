"""Reads YAML a line at a time, since it is mostly seen in part, and among other text."""

import re

from gates.readers.base import Cursor, Line, Reading, trimmed_value
from gates.readers.references import is_reference
from gates.readers.tree import Tree
from gates.readers.yaml_flow import FLOW_START, parse_flow
from gates.readers.yaml_scalars import BLOCK_HEADER, LONE_WORD, lines_within, scalar_at
from gates.text.labels import field_of, is_named_by_policy, is_personal, is_sentence
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["YamlReader"]

# All that stands on a line before its value. It matches any line, if only with nothing.
_HEAD = re.compile(
    r"""
    (?P<indent>[ ]*) (?P<dashes>(?:-(?:[ ]+|$))*)
    (?: (?:!![a-z]+[ ])?  # perhaps a key, with its tag and its colon
        (?: "(?P<double>[^"]{1,80})" | '(?P<single>[^']{1,80})' | (?P<bare>[\w@][\w.@/-]*(?:[ ][\w.-]+){0,3}) )
        : (?:[ \t]+|$) )?
    (?P<properties> (?: (?:!!(?!seq[ ]\[|map[ ]\{)[a-z]+|&[\w-]+) (?:[ ]+|$) )* )  # tags and anchors
    """,
    re.VERBOSE,
)
_MORE_YAML = re.compile(r"[a-z_][\w.@-]*:(?: |$)|  \S")
_NEXT_PAIR = re.compile(r"[,;] [\w ]{1,30}: ")
_PASSPHRASE = re.compile(r"[a-z]{3,}(?: [a-z]{3,}){1,7}")
# A transcript's lines look like keys and values.
_SPEAKERS = ("user", "assistant", "system", "human", "ai", "bot", "agent", "customer", "tool")


class YamlReader:
    """Follows the nesting of YAML by its indentation.

    Prose has labels and lists too. A line that could be either stays prose, unless its keys are personal.
    """

    name = "yaml"

    def __init__(self) -> None:
        self._tree = Tree()
        self._levels: list[tuple[int, bool]] = []
        """The indentation of each open container, and whether it is a list."""

    def read(self, cursor: Cursor) -> Reading | None:
        """Read a key or a list's item with its value, or a collection in brackets."""
        line = cursor.line()
        if not line.text.strip() or line.text.lstrip().startswith("#"):
            return None
        head = _HEAD.match(line.text)
        assert head
        start = line.start + head.end()
        if FLOW_START.match(cursor.text, start, line.end) and not MASK.match(cursor.text, start):
            flow = parse_flow(cursor, start)
            self._enter(head)
            return Reading(flow.place_values(self._tree), flow.end) if flow else None
        if not (_key_of(head) or head["dashes"]):
            self.end()
            return None
        return self._read_member(cursor, line, head)

    def end(self) -> None:
        """Close what is open, since the text has gone on in another syntax."""
        if self._levels:
            self._tree.close_all()
            self._levels.clear()

    def _read_member(self, cursor: Cursor, line: Line, head: re.Match[str]) -> Reading | None:
        """Read a key or an item with its scalar and its comments. Returns None if the line is better read as prose."""
        key = _key_of(head)
        # All that may raise Unfinished comes before the tree is changed.
        is_yaml = self._is_surely_yaml(cursor, line, head)
        value, end = _value_after(cursor, line, head, is_yaml)
        # A form has its labels above its values, so a personal label alone stays part of the prose around it.
        is_form_label = not value and is_personal(key) and not cursor.line(line.end).text.startswith((" ", "- "))
        self._enter(head)
        if value:
            self._tree.place(value)
        if is_form_label or not (is_yaml or (value and is_personal(*value.keys))):
            return None
        if value and _is_description(value, key):
            value.awaits_label = False
            return None
        values = [_key_value(line, head, is_yaml)] if key else []
        if value:
            values += _comment_between(cursor.text, line.start + head.end(), value.start)
            values.append(value)
            values += _comment_between(cursor.text, value.end, end)
        return Reading(values, end)

    def _is_surely_yaml(self, cursor: Cursor, line: Line, head: re.Match[str]) -> bool:
        """Whether the line's key is a programmer's, and the line is nested or has such a neighbour."""
        key = _key_of(head)
        if cursor.fence in ("yaml", "yml"):
            return True
        if not key:
            return cursor.previous == self.name or head["dashes"].count("-") > 1
        if head["bare"] and (" " in key or key[0].isupper() or (key[0].isdigit() and not head["indent"])):
            return False
        opens_a_block = head.end() == len(line.text) or BLOCK_HEADER.fullmatch(line.text, head.end())
        if head["indent"] or head["dashes"] or cursor.previous == self.name or opens_a_block:
            return True
        return key not in _SPEAKERS and bool(_MORE_YAML.match(cursor.line(line.end).text))

    def _enter(self, head: re.Match[str]) -> None:
        """Open and close containers as the line's indentation and dashes say."""
        for dash in re.finditer("-", head["dashes"]):
            self._next_member(head.start("dashes") + dash.start(), is_list=True)
        if key := _key_of(head):
            self._next_member(head.end("dashes"), is_list=False)
            self._tree.key(key)

    def _next_member(self, indent: int, is_list: bool) -> None:
        """Move on to the next member at this indentation. What is deeper closes, and a new level opens a container."""
        # A list may have the indentation of the key that it stands under, so it counts as a little deeper.
        level = (indent, is_list)
        while self._levels and self._levels[-1] > level:
            self._levels.pop()
            self._tree.close()
        if self._levels[-1:] == [level]:
            self._tree.next_member()
        else:
            self._levels.append(level)
            self._tree.open(is_list)


def _key_of(head: re.Match[str]) -> str:
    return head["double"] or head["single"] or head["bare"] or ""


def _key_value(line: Line, head: re.Match[str], is_yaml: bool) -> Value:
    """Make the value that stands for a line's key itself, since a key may be personal too."""
    group = next(group for group in ("double", "single", "bare") if head[group])
    value = Value(head[group], line.start + head.start(group), line.start + head.end(group), "key")
    if group == "bare" and is_yaml:
        value.quoting = "yaml"
    return value


def _value_after(cursor: Cursor, line: Line, head: re.Match[str], is_yaml: bool) -> tuple[Value | None, int]:
    """The scalar of a key or an item, and where the line after it starts."""
    key = _key_of(head)
    indent = head.end("dashes") if key else head.end("dashes") - 1
    if is_personal(key) and LONE_WORD.fullmatch(line.text, head.start("properties")):
        return scalar_at(cursor, line, line.start + head.start("properties"), indent, is_yaml)
    if key and is_yaml and head.end() == len(line.text):
        return _scalar_below(cursor, line, indent)
    return scalar_at(cursor, line, line.start + head.end(), indent, is_yaml)


def _scalar_below(cursor: Cursor, line: Line, indent: int) -> tuple[Value | None, int]:
    """The scalar that stands on the line after its key, if that line is no key or item of its own."""
    below = next(lines_within(cursor, line, indent), None)
    head = _HEAD.match(below.text) if below else None
    if not (below and head) or head.end() > head.end("indent") or FLOW_START.match(below.text, head.end()):
        return None, line.end
    value, end = scalar_at(cursor, below, below.start + head.end(), indent, is_yaml=True)
    return value, end if value else line.end


def _is_description(value: Value, key: str) -> bool:
    """Whether an unquoted text under a personal key is about such a value, as in a docstring, or holds several."""
    is_plain = value.quoting in ("", "yaml") and not value.has_prefixes
    if not (is_plain and is_personal(*value.keys)):
        return False
    if is_named_by_policy(*value.keys):
        return bool(_NEXT_PAIR.search(value.text))
    if is_reference(value.text, key) or is_sentence(value.text) or _NEXT_PAIR.search(value.text):
        return True
    if " " not in value.text:
        return False
    field = field_of(*value.keys)
    # In prose, a label is followed by its value and then by whatever else the writer has to say.
    is_whole = bool(value.quoting or (field == "password" and _PASSPHRASE.fullmatch(value.text)))
    return not is_whole or field_of(value.text.rstrip(".")) == field


def _comment_between(text: str, start: int, end: int) -> list[Value]:
    """Return a list of the one comment in this stretch, or an empty list."""
    mark = text.find("#", start, end)
    return [trimmed_value(text, mark + 1, end, "literal")] if mark >= 0 else []
