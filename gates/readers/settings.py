"""Reads files of lines such as `key = value`: TOML, INI, properties and .env."""

import re

from gates.readers.base import Cursor, Line, Reading, quoted_value, trimmed_value
from gates.readers.references import is_reference
from gates.readers.yaml_scalars import QUOTED
from gates.text.labels import field_of, is_named_by_policy, is_personal, is_sentence
from gates.text.mask_format import MASK
from gates.text.values import Kind, Value

__all__ = ["SettingsReader"]

_ASSIGNMENT = re.compile(
    r"""[ \t]* (?:(?:export|set|ENV|ARG|-)[ ])?  # as in a shell, a Dockerfile or a list of Compose
    (?P<key>[A-Za-z_][\w.-]{0,100}) (?P<sign>[ \t]*=[ \t]*) (?!=)""",
    re.VERBOSE,
)
_SECTION = re.compile(r"\[\[?([A-Za-z][\w. \"-]{0,100})\]\]?[ \t]*")
# A comment, the next variable, or the command that a variable is set for.
_END_OF_VALUE = re.compile(r"[ \t]+(?:#|[\w.-]+=|\\|&&|\|\||[\w./-]+ -)|[ \t]*$")
_NEXT_PAIR = re.compile(r"[;&,] ?[\w ]{1,30}[=:]")
_NUMBER_OR_DATE = re.compile(r"-?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d")
_LONGEST_LINE = 8192
# More words than this, without quotation marks, are a sentence.
_MAX_WORDS = 6


class SettingsReader:
    """Reads settings a line at a time, since these files are mostly seen in part, and among other text."""

    name = "settings"

    def __init__(self) -> None:
        self._section: tuple[str, ...] = ()

    def read(self, cursor: Cursor) -> Reading | None:
        """Read a line that sets a key. A section's heading is noted as an outer key, and left to other readers."""
        line = cursor.line()
        if (section := _SECTION.fullmatch(line.text)) and not MASK.match(line.text):
            self._section = tuple(section[1].split(".")[-2:])
            return None
        assignment = _ASSIGNMENT.match(line.text) if len(line.text) <= _LONGEST_LINE else None
        if not assignment:
            return None
        keys = (*self._section, assignment["key"])
        # A log's line is a row of such pairs, which prose is searched for too.
        if not (" " in assignment["sign"] or keys[-1].isupper() or is_personal(*keys)):
            return None
        is_quoted = line.text.startswith(tuple(QUOTED), assignment.end())
        if is_quoted:
            value = _quoted_setting(line, assignment.end())
        else:
            value = _bare_setting(line, assignment, keys)
        if not value:
            return None
        value.keys = keys
        rest_start = value.end + 1 if is_quoted else value.end
        rest = trimmed_value(cursor.text, rest_start, line.start + len(line.text), "literal")
        return Reading([part for part in (value, rest) if part.text], line.end)


def _quoted_setting(line: Line, start: int) -> Value | None:
    """Return the string that opens at `start`, or None if it does not close on this line."""
    quote = line.text[start]
    if not (quoted := QUOTED[quote].match(line.text, start)):
        return None
    value = quoted_value(line.text, start + 1, quoted.end() - 1, "field", quote)
    value.start += line.start
    value.end += line.start
    return value


def _bare_setting(line: Line, assignment: re.Match[str], keys: tuple[str, ...]) -> Value | None:
    """Return a setting's value that has no quotation marks, if the key is personal and it is one value."""
    ending = _END_OF_VALUE.search(line.text, assignment.end())
    assert ending
    text = line.text[assignment.end() : ending.start()]
    # Backticks are a shell's syntax, or Markdown's, so they are no part of the value.
    if text.startswith("`"):
        start = line.start + assignment.end() + 1
        is_closed = text.endswith("`", 1) and is_personal(*keys)
        return Value(text[1:-1], start, start + len(text) - 2, "field") if is_closed else None
    if not is_personal(*keys) or is_reference(text, keys[-1]) or _goes_on_past_its_value(text, keys):
        return None
    is_toml_number = " " in assignment["sign"] and keys[-1].islower() and _NUMBER_OR_DATE.fullmatch(text)
    kind: Kind = "number" if is_toml_number else "field"
    return Value(text, line.start + assignment.end(), line.start + ending.start(), kind)


def _goes_on_past_its_value(text: str, keys: tuple[str, ...]) -> bool:
    """Whether the text after a key holds more than its value, as a connection string or a sentence does.

    A password in an environment variable, or a field that the policy names, may have any words.
    """
    if _NEXT_PAIR.search(text):
        return True
    if is_named_by_policy(*keys) or (keys[-1].isupper() and field_of(*keys) == "password"):
        return False
    return is_sentence(text) or len(text.split()) > _MAX_WORDS
