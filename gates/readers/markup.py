"""Reads HTML and XML: attributes, the text of elements whose names tell something, and tables."""

import html
import re

from gates.readers.base import Cursor, Reading, trimmed_value
from gates.readers.rows import Columns, columns_of, is_header, label_row
from gates.readers.tree import Tree
from gates.text.edits import Edited
from gates.text.labels import field_of, is_personal
from gates.text.values import Value

__all__ = ["MarkupReader"]

_NAME = r"[A-Za-z_][\w.:-]{0,80}"
_ATTRIBUTE = re.compile(rf"""(?P<name>[@:]?{_NAME})(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?""")
_TAG = re.compile(
    rf"""
    < (?P<closing>/)? (?P<name>{_NAME})
    (?P<attributes> (?:
        \s++ [@:]?{_NAME}                                                 # an attribute's name,
        (?: \s*=\s* (?:"[^"]*+"|'[^']*+'|[^\s"'<>{{}}=]+?(?=\s|/?>)) )?   # and perhaps its value
    )*+ )
    \s*+ (?P<empty>/)? >
    """,
    re.VERBOSE,
)
# The end of a chunk that the next one could make a tag of.
_UNFINISHED_TAG = re.compile(rf"</?(?:{_NAME}(?:\s(?:[^<>\"']|\"[^\"]*+\"?|'[^']*+'?)*+|/)?)?\Z")
_TEXT = re.compile(r"\s*+<!\[CDATA\[(?P<raw>.*?)\]\]>|(?P<escaped>[^<]*+)", re.DOTALL)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z]\w{1,30});")
# These bound memory, and how long a stream waits.
_LONGEST_TAG = 8192
_LONGEST_TEXT = 4096
_MAX_DEPTH = 100
_MAX_CELLS = 1000

# These only stress a part of a sentence, which is read whole.
_INLINE = frozenset(("b", "i", "u", "em", "strong", "span", "wbr", "mark", "code"))
# These have no closing tag.
_VOID = frozenset(("br", "hr", "img", "input", "meta", "link", "col", "area", "base", "source"))
_CELLS = frozenset(("td", "th"))
# The text of one of these labels the next element's.
_CAPTIONS = frozenset(("dt", "key", "label"))
# The value of one of these may say what the element holds, as in <input type="password">.
_NAMING_ATTRIBUTES = frozenset(("id", "class", "itemprop", "type", "property", "autocomplete"))
# These hold coordinates, which look like phone numbers.
_DRAWING_ATTRIBUTES = frozenset(("d", "points", "viewbox", "transform"))


class MarkupReader:
    """Reads a tag at a time. Text that no name or column tells anything about is left to the other readers."""

    name = "markup"

    def __init__(self) -> None:
        self._tree = Tree()
        self._open_names: list[str] = []
        """The names of the open elements, outermost first."""
        self._caption = ""
        """The text of the element before, if that labels the next one."""
        self._columns: Columns = []
        self._row: list[list[Value]] = []
        """The values in each cell of the row that is being read."""
        self._in_cell = False

    def read(self, cursor: Cursor) -> Reading | None:
        """Read the tag at the cursor, and the text after it if the markup tells what that text is."""
        tag = _TAG.match(cursor.text, cursor.start, cursor.start + _LONGEST_TAG)
        if not tag:
            if _UNFINISHED_TAG.match(cursor.text, cursor.start, cursor.start + _LONGEST_TAG):
                cursor.require_more(_LONGEST_TAG)
            return None
        name = tag["name"].rpartition(":")[2]
        if tag.end() == len(cursor.text) and name.istitle():  # Only what follows tells a tag from a chat's `<Alice> `.
            cursor.require_more(_LONGEST_TAG)
        if self._is_prose(tag, name):
            return None
        text = _TEXT.match(cursor.text, tag.end(), tag.end() + _LONGEST_TEXT)
        assert text
        wants_text = self._wants_text(tag, name)
        if wants_text and text["raw"] is None and _may_grow(cursor.text, text.end()):
            cursor.require_more(_LONGEST_TAG + _LONGEST_TEXT)
        if tag["closing"]:
            self._close_element(name)
            values = []
        else:
            values = self._open_element(tag, name)
        is_whole = text["raw"] is not None or cursor.text.startswith("<", text.end())
        is_leaf = text["raw"] is not None or cursor.text.startswith("</", text.end())
        if not (wants_text and is_whole and (is_leaf or self._in_cell)):
            return Reading(values, tag.end())
        if (value := _text_value(text)).text:
            self._place_text(value, name)
            values.append(value)
        return Reading(values, text.end())

    def end(self) -> None:
        """Close what is open, since the text has ended."""
        self._end_row()
        self._tree.close_all()

    def _is_prose(self, tag: re.Match[str], name: str) -> bool:
        """Whether a tag is part of a sentence: it is emphasis, or a name in angle brackets, as a chat's speaker is."""
        has_attributes = "=" in tag["attributes"]
        if name.lower() in _INLINE:
            return not (has_attributes or self._in_cell or self._caption or self._open_names[-1:] == [name])
        if has_attributes or tag["closing"] or tag["empty"]:
            return False
        is_speaker = not self._open_names and name.istitle() and tag.string.startswith(" ", tag.end())
        return is_speaker or (bool(tag["attributes"]) and not tag[0].islower())

    def _wants_text(self, tag: re.Match[str], name: str) -> bool:
        """Whether the text after a tag may get a label from its cell, its caption, its attributes or its element."""
        if tag["closing"] or tag["empty"]:
            return self._in_cell and name.lower() not in (*_CELLS, "tr", "table")
        if self._in_cell or self._caption or tag["attributes"] or name.lower() in (*_CELLS, *_CAPTIONS, "value"):
            return True
        return bool(field_of(*self._tree.keys, name)) or is_personal(*self._tree.keys, name)

    def _open_element(self, tag: re.Match[str], name: str) -> list[Value]:
        """Open an element, and return the values of its attributes."""
        if len(self._open_names) >= _MAX_DEPTH:
            self._close_element(self._open_names[0])
        self._open_table_part(name.lower())
        self._tree.key(name)
        self._tree.open(is_list=False)
        self._open_names.append(name)
        values = []
        for attribute in _ATTRIBUTE.finditer(tag.string, *tag.span("attributes")):
            if value := self._attribute_value(attribute):
                values.append(value)
        self._tree.next_member()
        if tag["empty"] or name in _VOID:
            self._close_element(name)
        return values

    def _attribute_value(self, attribute: re.Match[str]) -> Value | None:
        """Return an attribute's value under its keys, or None if it is only a name.

        An attribute such as type="password" also becomes the label of its element's value or text.
        """
        if attribute.lastgroup == "name":
            return None
        group = attribute.lastindex or 0
        name = attribute["name"].rpartition(":")[2]
        value = _decode_entities(Value(attribute[group], *attribute.span(group), "field"))
        if name.lower() in _NAMING_ATTRIBUTES and is_personal(value.text) and " " not in value.text:
            self._tree.name_pair(value.text)
        self._tree.key("value" if name == "content" else name)
        self._tree.place(value)
        if name.lower() in _DRAWING_ATTRIBUTES and not re.search(r"@|[A-Za-z]{3}", value.text):
            value.keys = ("drawing",)
        return value

    def _place_text(self, value: Value, name: str) -> None:
        """Give the text of the element `name` the keys that say what it is.

        They come from an attribute that labelled the element, or else from the element's place, or else from the
        caption before it. The text of a table's cell waits for the end of its row.
        """
        if self._in_cell and self._row:
            value.awaits_label = True
            self._row[-1].append(value)
            return
        if field_of(self._tree.pair_name):
            value.keys = (self._tree.pair_name,)
        elif self._open_names[-1:] == [name]:
            # The text is placed in the parent, so that <name>email</name> can label its sibling <value>.
            self._open_names.pop()
            self._tree.close()
            self._tree.place(value)
            self._tree.open(is_list=False)
            self._open_names.append(name)
        if self._caption and not field_of(*value.keys[-1:]):
            value.keys = (self._caption,)
        # A label such as "id" or "version" is technical, and says that no personal data follows.
        is_caption = name.lower() in _CAPTIONS and field_of(value.text) not in ("", "technical")
        self._caption = value.text if is_caption else ""

    def _close_element(self, name: str) -> None:
        """Close the innermost element of this name, and any that were left open inside it."""
        if name.lower() in _CELLS:
            self._in_cell = False
        elif name.lower() in ("tr", "table"):
            self._end_row()
        if name in self._open_names:
            while self._open_names.pop() != name:
                self._tree.close()
            self._tree.close()
            self._tree.next_member()
        if not self._open_names:
            self._tree.close_all()

    def _open_table_part(self, name: str) -> None:
        """Start a table, a row or a cell, if the element of this name is one."""
        if name in ("tr", "table") or len(self._row) > _MAX_CELLS:
            self._end_row()
        if name == "table":
            self._columns = []
        elif name in _CELLS:
            self._row.append([])
            self._in_cell = True

    def _end_row(self) -> None:
        """Keep the row that has ended as the table's header, or else label its cells."""
        row = self._row
        self._row = []
        self._in_cell = False
        labels = [" ".join(value.text for value in cell) for cell in row]
        in_head = "thead" in self._open_names
        may_be_header = not self._columns and len(row) > 1
        if may_be_header and (is_header(labels) or (in_head and any(labels))):
            self._columns = columns_of(labels)
        elif in_head and len(labels) == len(self._columns):
            # pandas names its index in a second row.
            self._columns = [(label,) if label else keys for label, keys in zip(labels, self._columns, strict=True)]
        else:
            label_row([cell[0] if cell else None for cell in row], self._columns)
        for cell in row:
            for value in cell:
                value.keys = cell[0].keys
                value.awaits_label = False


def _may_grow(text: str, end: int) -> bool:
    """Whether the text of an element, or the start of the tag after it, may not have come whole."""
    rest = text[end : end + len("<![CDATA[")]
    return "<![CDATA[".startswith(rest)


def _text_value(text: re.Match[str]) -> Value:
    """Make the value of an element's text, which is either a CDATA section or has entities."""
    if text["raw"] is not None:
        return trimmed_value(text.string, *text.span("raw"), "field")
    return _decode_entities(trimmed_value(text.string, *text.span("escaped"), "field"))


def _decode_entities(value: Value) -> Value:
    """Replace the entities in a value's text with their characters, and return the same value."""
    value.quoting = "markup"
    if "&" in value.text:
        entities = _ENTITY.finditer(value.text)
        value.decoded = Edited(value.text, ((*entity.span(), html.unescape(entity[0])) for entity in entities))
        value.text = value.decoded.text
    return value
