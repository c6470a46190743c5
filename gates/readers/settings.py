"""Reads files of keys and values: YAML, TOML, INI, properties and .env."""

import itertools
import re
from collections.abc import Iterator

from gates.readers.base import Cursor, Line, Reading, doubled_value, quoted_value, trimmed_value
from gates.readers.references import is_reference
from gates.readers.tree import Tree
from gates.readers.yaml_flow import FLOW_START, flow_values
from gates.text.edits import Edited
from gates.text.labels import field_of, is_personal, is_sentence
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["SettingsReader"]

_PROPERTIES = r"(?:(?:!!(?!seq[ ][\[]|map[ ][{])[a-z]+|&[\w-]+)(?:[ ]+|$))*"
_YAML_LINE = re.compile(
    rf"""(?P<indent>[ ]*) (?P<dashes>(?:-(?:[ ]+|$))*)
    (?: (?:!![a-z]+[ ])?
        (?: "(?P<double>[^"]{{1,80}})" | '(?P<single>[^']{{1,80}})' | (?P<bare>[\w@][\w.@/-]*(?:[ ][\w.-]+){{0,3}}) )
        : (?:[ \t]+|$) )?
    (?P<properties>{_PROPERTIES})""",
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(
    r"""[ \t]*(?:export |set |ENV |ARG |- )?(?P<key>[A-Za-z_][\w.-]{0,100})(?P<sign>[ \t]*=[ \t]*)(?!=)"""
)
_SECTION = re.compile(r"\[\[?([A-Za-z][\w. \"-]{0,100})\]\]?[ \t]*")
_BLOCK_SCALAR = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?: #.*)?")
_QUOTED = {
    '"': re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL),
    "'": re.compile(r"'(?:[^']++|'')*+'"),
}
_LONE_WORD = re.compile(r"[&#](?=.*\d)\S{6,}")
_AFTER_A_SCALAR = re.compile(r"[ \t]*+(?:#.*)?")
# A comment, the next variable, or the command that a variable is set for.
_END_OF_ASSIGNMENT = re.compile(r"[ \t]+(?:#|[\w.-]+=|\\|&&|\|\||[\w./-]+ -)|[ \t]*$")
_PASSPHRASE = re.compile(r"[a-z]{3,}(?: [a-z]{3,}){1,7}")
_MORE_YAML = re.compile(r"[a-z_][\w.@-]*:(?: |$)|  \S")
_SPEAKERS = ("user", "assistant", "system", "human", "ai", "bot", "agent", "customer", "tool")
_NUMBER_OR_DATE = re.compile(r"-?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d")
_LONGEST_LINE = 8192
_LONGEST_SCALAR = 1_000_000
_MOST_QUOTED_LINES = 100


class SettingsReader:
    """Takes a line at a time, since these files are mostly seen in part, and among other text.

    Prose has labels and lists too. A line that could be either stays prose, unless its keys are personal.
    """

    name = "settings"

    def __init__(self) -> None:
        self._tree = Tree()
        self._levels: list[tuple[int, bool]] = []
        """The indentation of each open YAML container, and whether it is a list."""
        self._section: tuple[str, ...] = ()

    def read(self, cursor: Cursor) -> Reading | None:
        line = cursor.line()
        if not line.text.strip() or line.text.lstrip().startswith("#"):
            return None
        if len(line.text) <= _LONGEST_LINE and (assignment := _ASSIGNMENT.match(line.text)):
            return self._assigned(line, assignment)
        if (section := _SECTION.fullmatch(line.text)) and not MASK.match(line.text):
            self._section = tuple(section[1].split(".")[-2:])
            return None
        return self._yaml(cursor, line)

    def end(self) -> None:
        """Close what is open, since the text has gone on in another syntax."""
        if self._levels:
            self._tree.close_all()
            self._levels.clear()

    def _assigned(self, line: Line, assignment: re.Match[str]) -> Reading | None:
        key, start = assignment["key"], assignment.end()
        is_spaced = " " in assignment["sign"]
        keys = (*self._section, key)
        # A log's line is a row of such pairs, which prose is searched for too.
        if not (is_spaced or key.isupper() or is_personal(*keys)):
            return None
        quote = line.text[start : start + 1]
        if quote in _QUOTED:
            if not (quoted := _QUOTED[quote].match(line.text, start)):
                return None
            end = quoted.end()
            value = quoted_value(line.text, start + 1, end - 1, "field", quote)
        else:
            ending = _END_OF_ASSIGNMENT.search(line.text, start)
            assert ending
            end = ending.start()
            value = Value(line.text[start:end], start, end, "field")
            if not is_personal(*keys) or is_reference(value.text, key) or _is_no_single_value(value.text, keys, key):
                return None
            if is_spaced and key.islower() and _NUMBER_OR_DATE.fullmatch(value.text):
                value.kind = "number"
        value.keys = keys
        rest = trimmed_value(line.text, end, len(line.text), "literal")
        for part in (value, rest):
            part.start += line.start
            part.end += line.start
        return Reading([part for part in (value, rest) if part.text], line.end)

    def _yaml(self, cursor: Cursor, line: Line) -> Reading | None:
        head = _YAML_LINE.match(line.text)
        assert head
        key_group = next((group for group in ("double", "single", "bare") if head[group]), None)
        key = head[key_group] if key_group else ""
        start = line.start + head.end()
        # To YAML these start an anchor and a comment, but whoever wrote the line meant a password.
        if is_personal(key) and _LONE_WORD.fullmatch(line.text, head.start("properties")):
            start = line.start + head.start("properties")
        is_flow = bool(FLOW_START.match(cursor.text, start, line.end)) and not MASK.match(cursor.text, start)
        if not (key or head["dashes"] or is_flow):
            self.end()
            return None
        column = head.end("dashes")
        is_yaml = self._is_yaml(cursor, line, head, key)
        # All that may raise Unfinished comes before the tree is changed.
        has_block = is_yaml and is_personal(key) and cursor.line(line.end).text.startswith((" ", "- "))
        flow = flow_values(cursor, start) if is_flow else None
        value, end = None, line.end
        if key and start == line.start + len(line.text) and is_yaml:
            value, end = _scalar_below(cursor, line, column)
        elif not is_flow:
            value, end = _scalar(cursor, line, start, column if key else column - 1, is_yaml)
        self._enter(head, key)
        if flow:
            return Reading(flow.placed_in(self._tree), flow.end)
        if is_flow:
            return None
        if value:
            self._tree.place(value)
        # A form has its labels above its values, so a personal label alone stays part of the prose around it.
        is_form_label = not value and is_personal(key) and not has_block
        if is_form_label or not (is_yaml or (value and is_personal(*value.keys))):
            return None
        if value and not value.quoting.startswith(('"', "'", "sql")) and _describes(value, key):
            value.awaits_label = False
            return None
        values = []
        if key_group:
            values.append(Value(key, line.start + head.start(key_group), line.start + head.end(key_group), "key"))
            values[0].quoting = "yaml" if key_group == "bare" and is_yaml else ""
        if value:
            values += _comment_between(cursor.text, start, value.start)
            values.append(value)
            values += _comment_between(cursor.text, value.end, end)
        return Reading(values, end)

    def _is_yaml(self, cursor: Cursor, line: Line, head: re.Match[str], key: str) -> bool:
        """Whether the line is surely YAML: its key is a programmer's, and it is nested or has such a neighbour."""
        if cursor.fence in ("yaml", "yml"):
            return True
        if not key:
            return cursor.previous == self.name or head["dashes"].count("-") > 1
        if head["bare"] and (" " in key or key[0].isupper() or (key[0].isdigit() and not head["indent"])):
            return False
        if head["indent"] or head["dashes"] or cursor.previous == self.name or head.end() == len(line.text):
            return True
        if _BLOCK_SCALAR.fullmatch(line.text, head.end()):
            return True
        return key not in _SPEAKERS and bool(_MORE_YAML.match(cursor.line(line.end).text))

    def _enter(self, head: re.Match[str], key: str) -> None:
        """Open and close containers as the line's indentation and dashes say."""
        for dash in re.finditer("-", head["dashes"]):
            self._next_member(head.start("dashes") + dash.start(), is_list=True)
        if key:
            self._next_member(head.end("dashes"), is_list=False)
            self._tree.key(key)

    def _next_member(self, indent: int, is_list: bool) -> None:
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


def _is_no_single_value(text: str, keys: tuple[str, ...], key: str) -> bool:
    """Whether an unquoted text goes on past its value, as a connection string, a log's line or a sentence does."""
    if re.search(r"[;&,] ?[\w ]{1,30}[=:]", text):
        return True
    if " " not in text:
        return False
    return not (key.isupper() and field_of(*keys) == "password") and (is_sentence(text) or len(text.split()) > 6)


def _describes(value: Value, key: str) -> bool:
    """Whether an unquoted text under a personal key is about such a value, as in a docstring, or holds several."""
    if not is_personal(*value.keys) or value.has_prefixes:
        return False
    if is_reference(value.text, key) or is_sentence(value.text) or re.search(r"[,;] [\w ]{1,30}: ", value.text):
        return True
    if " " not in value.text:
        return False
    field = field_of(*value.keys)
    # In prose, a label is followed by its value and then by whatever else the writer has to say.
    is_whole = bool(value.quoting or (field == "password" and _PASSPHRASE.fullmatch(value.text)))
    return not is_whole or field_of(value.text.rstrip(".")) == field


def _scalar(cursor: Cursor, line: Line, start: int, indent: int, is_yaml: bool) -> tuple[Value | None, int]:
    """The scalar at `start`, and where the line after it starts. Lines that are indented further belong to it."""
    line_end = line.start + len(line.text)
    if start == line_end or (cursor.text[start] == "#" and not _LONE_WORD.fullmatch(cursor.text, start, line_end)):
        return None, line.end
    if _BLOCK_SCALAR.fullmatch(cursor.text, start, line_end):
        return _block_scalar(cursor, line, indent)
    if cursor.text[start] in _QUOTED and (quoted := _quoted_scalar(cursor, line, start, is_yaml)):
        return quoted
    comment = cursor.text.find(" #", start, line_end)
    last = line
    if comment < 0 and is_yaml:
        for following in _lines_within(cursor, line, indent):
            if not following.text.strip() or re.search(r":(?: |$)|^\s*[#-]", following.text):
                break
            last = following
    value = trimmed_value(cursor.text, start, comment if comment >= 0 else last.start + len(last.text), "field")
    value.quoting = "yaml" if is_yaml else ""
    return value, last.end


def _scalar_below(cursor: Cursor, line: Line, indent: int) -> tuple[Value | None, int]:
    """The scalar that stands on the line after its key, if that line is no key or item of its own."""
    below = next(_lines_within(cursor, line, indent), None)
    head = _YAML_LINE.match(below.text) if below else None
    if not (below and head) or head.end() > head.end("indent") or FLOW_START.match(below.text, head.end()):
        return None, line.end
    value, end = _scalar(cursor, below, below.start + head.end(), indent, is_yaml=True)
    return value, end if value else line.end


def _quoted_scalar(cursor: Cursor, line: Line, start: int, is_yaml: bool) -> tuple[Value, int] | None:
    quote = cursor.text[start]
    for last in itertools.islice(cursor.lines(line.start), _MOST_QUOTED_LINES if is_yaml else 1):
        line_end = last.start + len(last.text)
        if not (quoted := _QUOTED[quote].match(cursor.text, start, line_end)):
            continue
        if not _AFTER_A_SCALAR.fullmatch(cursor.text, quoted.end(), line_end):
            return None
        if quote == '"':
            return quoted_value(cursor.text, start + 1, quoted.end() - 1, "field", quote), last.end
        return doubled_value(cursor.text, start + 1, quoted.end() - 1, quote), last.end
    return None


def _block_scalar(cursor: Cursor, line: Line, indent: int) -> tuple[Value | None, int]:
    """The text under a `|` or a `>`, without the indentation that its lines share."""
    lines = [inner for inner in _lines_within(cursor, line, indent) if inner.text.strip()]
    if not lines:
        return None, line.end
    value = trimmed_value(cursor.text, lines[0].start, lines[-1].start + len(lines[-1].text), "field")
    margins = re.finditer(rf"(?<=\n) {{1,{max(1, value.start - lines[0].start)}}}", value.text)
    value.decoded = Edited(value.text, ((*margin.span(), "") for margin in margins))
    value.text = value.decoded.text
    value.has_prefixes = True
    return value, lines[-1].end


def _lines_within(cursor: Cursor, line: Line, indent: int) -> Iterator[Line]:
    for following in cursor.lines(line.end):
        is_outside = following.text.strip() and len(following.text) - len(following.text.lstrip(" ")) <= indent
        if is_outside or following.end - line.start > _LONGEST_SCALAR:
            return
        yield following


def _comment_between(text: str, start: int, end: int) -> list[Value]:
    mark = text.find("#", start, end)
    return [trimmed_value(text, mark + 1, end, "literal")] if mark >= 0 else []
