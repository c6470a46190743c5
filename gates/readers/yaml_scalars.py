"""Finds where a scalar of YAML ends, in each of its styles: plain, quoted, or in a block."""

import itertools
import re
from collections.abc import Iterator

from gates.readers.base import Cursor, Line, doubled_value, quoted_value, trimmed_value
from gates.text.edits import Edited
from gates.text.values import Value

__all__ = ["BLOCK_HEADER", "LONE_WORD", "QUOTED", "lines_within", "scalar_at"]

BLOCK_HEADER = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?: #.*)?")
QUOTED = {
    '"': re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL),
    "'": re.compile(r"'(?:[^']++|'')*+'"),
}
LONE_WORD = re.compile(r"[&#](?=.*\d)\S{6,}")
"""To YAML this is an anchor or a comment, but whoever wrote it after a key meant a password."""

_AFTER_A_SCALAR = re.compile(r"[ \t]*+(?:#.*)?")
_NO_CONTINUATION = re.compile(r":(?: |$)|^\s*(?:[#-]|$)")
# These bound how long a stream waits.
_LONGEST_SCALAR = 1_000_000
_MAX_QUOTED_LINES = 100


def scalar_at(cursor: Cursor, line: Line, start: int, indent: int, is_yaml: bool) -> tuple[Value | None, int]:
    """The scalar at `start`, and where the line after it starts.

    If the line surely `is_yaml`, the lines that are indented further than `indent` belong to the scalar.
    """
    line_end = line.start + len(line.text)
    is_comment = cursor.text.startswith("#", start) and not LONE_WORD.fullmatch(cursor.text, start, line_end)
    if start == line_end or is_comment:
        return None, line.end
    if BLOCK_HEADER.fullmatch(cursor.text, start, line_end):
        return _block_scalar(cursor, line, indent)
    if cursor.text[start] in QUOTED and (quoted := _quoted_scalar(cursor, line, start, is_yaml)):
        return quoted
    last = line
    end = cursor.text.find(" #", start, line_end)
    if end < 0:
        if is_yaml:
            last = _last_line_of_plain_scalar(cursor, line, indent)
        end = last.start + len(last.text)
    value = trimmed_value(cursor.text, start, end, "field")
    value.quoting = "yaml" if is_yaml else ""
    return value, last.end


def lines_within(cursor: Cursor, line: Line, indent: int) -> Iterator[Line]:
    """The lines after this one that are blank or indented further than `indent`."""
    for following in cursor.lines(line.end):
        content = following.text.lstrip(" ")
        is_outside = content.strip() and len(following.text) - len(content) <= indent
        if is_outside or following.end - line.start > _LONGEST_SCALAR:
            return
        yield following


def _last_line_of_plain_scalar(cursor: Cursor, line: Line, indent: int) -> Line:
    """Follow a scalar without quotation marks over the indented lines below, up to a key, an item or a comment."""
    last = line
    for following in lines_within(cursor, line, indent):
        if _NO_CONTINUATION.search(following.text):
            break
        last = following
    return last


def _quoted_scalar(cursor: Cursor, line: Line, start: int, is_yaml: bool) -> tuple[Value, int] | None:
    """Return the quoted scalar at `start`, and where the line after it starts.

    Returns None if it does not close, or if more than a comment follows it.
    """
    quote = cursor.text[start]
    for last in itertools.islice(cursor.lines(line.start), _MAX_QUOTED_LINES if is_yaml else 1):
        line_end = last.start + len(last.text)
        if not (quoted := QUOTED[quote].match(cursor.text, start, line_end)):
            continue
        if not _AFTER_A_SCALAR.fullmatch(cursor.text, quoted.end(), line_end):
            return None
        if quote == '"':
            return quoted_value(cursor.text, start + 1, quoted.end() - 1, "field", quote), last.end
        return doubled_value(cursor.text, start + 1, quoted.end() - 1, quote), last.end
    return None


def _block_scalar(cursor: Cursor, line: Line, indent: int) -> tuple[Value | None, int]:
    """The text under a `|` or a `>`, without the indentation that its lines share."""
    lines = [inner for inner in lines_within(cursor, line, indent) if inner.text.strip()]
    if not lines:
        return None, line.end
    value = trimmed_value(cursor.text, lines[0].start, lines[-1].start + len(lines[-1].text), "field")
    margin = max(1, value.start - lines[0].start)
    margins = re.finditer(rf"(?<=\n) {{1,{margin}}}", value.text)
    value.decoded = Edited(value.text, ((*spaces.span(), "") for spaces in margins))
    value.text = value.decoded.text
    value.has_prefixes = True
    return value, lines[-1].end
