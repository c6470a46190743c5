"""Decides whether a line is the header of a delimited table."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from gates.readers.base import Cursor, Line
from gates.readers.cell_pairs import label_pairs
from gates.readers.cells import NO_SEPARATOR, SEPARATORS, cells_at, guess_separator, is_tight
from gates.readers.rows import Columns, columns_of, heads_values, is_label, is_phrase, looks_like_a_value
from gates.text.labels import is_personal
from gates.text.values import Value

__all__ = [
    "LONGEST_HEADER", "QUOTED_CELL", "ROW_VALUE", "Header", "header_in", "may_be_header", "value_comes_first",
    "with_wrapped_labels",
]  # fmt: skip

LONGEST_HEADER = 65_536
"""A longer line is no header, so a stream need not wait for its end."""

ROW_VALUE = re.compile(
    r"""
      \w@\w                                # an email address
    | \d{7} | \d{3}[ -]\d\d+[ -]\d{4}      # a long number
    | \[(?!NAME|COMPANY)[A-Z_]+_\w+\]      # a mask of anything but a name
    """,
    re.VERBOSE,
)
"""Finds what only a row would hold. Years, dates and names head columns too."""

QUOTED_CELL = re.compile(r'(?:^|[,;\t|])"')
"""Finds the quotation mark that opens a cell."""

_BARS = "|│┃┆"
# An open quotation mark makes a stream wait for no more lines than this.
_MAX_WRAPPED_LINES = 8
_LONGEST_LABEL = 300
_OVERLONG_CELL = re.compile(rf"(?<![^{SEPARATORS}])[^{SEPARATORS}]{{{_LONGEST_LABEL + 1}}}")
_CODE = re.compile(
    r"""
      \w\(\w*(?:,|\)[:;]|$) | [{}=] | /\*                             # a call, a block or an assignment
    | :[ ][|>][-+]?(?:[ ]\#.*)?$                                      # the start of a block of YAML
    | ^\s*(?:import|from|return|def|if|for|const|let|var|[\#/*]+)[ ]  # a statement or a comment
    """,
    re.VERBOSE,
)
_INDENTED_WITH_TABS = re.compile(r"\t+[^\t]*")
_LONE_LABEL = re.compile(r"\ufeff?\"?[^\W\d][\w ()'.-]{0,60}\"?")
_PLAIN_LABEL = re.compile(r"[^\W\d][\w .#%/()?-]{0,60}|\[(?:NAME|COMPANY)_\w+\]")


class Header(NamedTuple):
    """The first line of a table, and what it shows of how the rows are written."""

    cells: list[Value]
    columns: Columns
    personal_labels: tuple[str, ...]
    """The labels of the columns that hold personal data."""
    separator: str
    quote: str
    is_tight: bool
    """Whether no space follows its separators, as one does in prose."""


def may_be_header(line: str) -> bool:
    """Whether a line that starts so could be a header. It cannot if it, or a cell of it, is too long already."""
    return len(line) <= LONGEST_HEADER and not _OVERLONG_CELL.search(line)


def with_wrapped_labels(cursor: Cursor, first: Line) -> Line:
    """Return a line, extended by the next few if a label in quotation marks is wrapped over them."""
    if first.text.count('"') % 2 and QUOTED_CELL.search(first.text) and '"""' not in first.text:
        for line in itertools.islice(cursor.lines(first.end), _MAX_WRAPPED_LINES):
            record = cursor.text[first.start : line.start + len(line.text)]
            if record.count('"') % 2 == 0:
                return Line(record, first.start, line.end)
    return first


def header_in(line: str, start: int) -> Header | None:
    """Read the line that is written at `start` as a header. Returns None if it does not look like one."""
    separator = guess_separator(line)
    if separator == NO_SEPARATOR and not _LONE_LABEL.fullmatch(line):
        return None
    if not may_be_header(line) or _CODE.search(line) or _INDENTED_WITH_TABS.fullmatch(line):
        return None
    quote = "'" if line.startswith("'") and f"'{separator}'" in line else '"'
    cells, _ = cells_at(Cursor(line, last=True), separator, quote)
    if not cells or (cells[0].kind == "broken" and line.count('"') % 2):
        return None
    labels = [cell.text.strip() for cell in cells]
    is_tight_line = len(cells) > 1 and is_tight(line, separator)
    if _are_prose_or_data(labels, is_tight_line, separator) or not _name_columns(labels, is_tight_line, separator):
        return None

    columns = columns_of(labels)
    personal_labels = tuple(keys[-1] for keys in columns if is_personal(*keys))
    # The line may also be a label and its value.
    label_pairs(cells)
    for cell in cells:
        if ROW_VALUE.search(cell.text):
            cell.suspects = personal_labels
        cell.start += start
        cell.end += start
        cell.kind = "key" if cell.kind == "field" else "broken"
    return Header(cells, columns, personal_labels, separator, quote, is_tight_line)


def value_comes_first(labels: Sequence[str]) -> bool:
    """Whether a header is that of a table of pairs in reverse order, as `value,key` is."""
    return len(labels) > 1 and labels[0].lower() == "value" and labels[1].lower() in ("key", "name", "field", "label")


def _are_prose_or_data(labels: Sequence[str], is_tight_line: bool, separator: str) -> bool:
    """Whether the cells of a line are plainly pieces of a sentence, of code, or of a row."""
    if any(label.count("(") != label.count(")") for label in labels):
        return True
    # A function's documentation has such rows, each with a parameter and what it means.
    if len(labels) == 2 and labels[0].endswith(":") and not (labels[1].endswith(":") or is_personal(labels[0])):
        return True
    if is_tight_line:
        return False
    if any(looks_like_a_value(label) for label in labels):
        return True
    return separator not in _BARS and any(is_phrase(label) for label in labels)


def _name_columns(labels: Sequence[str], is_tight_line: bool, separator: str) -> bool:
    """Whether the cells of a line name a personal column, a column of values, or ordinary columns."""
    if any(is_personal(label) and not looks_like_a_value(label) for label in labels):
        # A list of names in code ends with a comma.
        return separator not in ",;" or len(labels) > 2 or bool(labels[-1])
    if value_comes_first(labels):
        return True
    if any(heads_values(label) for label in labels[1:]):
        return not is_tight_line or all(_PLAIN_LABEL.fullmatch(label) for label in labels)
    return is_tight_line and _are_plain_labels(labels)


def _are_plain_labels(labels: Sequence[str]) -> bool:
    """Whether labels that name nothing personal make a header: some are usual ones, or most are in lower case."""
    names = [label.removeprefix("\ufeff") for label in labels if label]
    if len(names) < 2 or not all(_PLAIN_LABEL.fullmatch(name) for name in names):
        return False
    lower_case_count = sum(name[:1].islower() for name in names)
    return any(is_label(name) for name in names) or 2 * lower_case_count > len(names)
