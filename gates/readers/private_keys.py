"""Marks the lines of a private key, which may each be a value of its own, or stand behind a prefix of any form."""

import re

from gates.text.values import Value

__all__ = ["PRIVATE_KEY_LINE", "PrivateKeyLines"]

PRIVATE_KEY_LINE = "line of a private key"
"""The suspect of a value that follows a private key's first line."""

_BEGIN = re.compile(r"BEGIN [A-Z\d ]{0,20}PRIVATE KEY")
_END = re.compile(r"END [A-Z\d ]{0,20}PRIVATE KEY")
_BODY = re.compile(r"[A-Za-z\d+/]{32}")
# A key that is cut short has no last line. It is over after this many values on end that are none of it.
_MAX_OTHER_VALUES = 12


class PrivateKeyLines:
    """Is shown the values of one text in order, and marks those between the first and the last line of a key."""

    def __init__(self) -> None:
        self._values_left = 0
        """How many more values may pass before the open key is given up. It is 0 outside a key."""
        self._has_body = False
        """Whether the last value was a full line of the key."""

    def mark(self, values: list[Value]) -> list[Value]:
        """Add a suspect to the values that may be part of a key, and return the same list."""
        for value in values:
            if self._values_left or "PRIVATE KEY" in value.text:
                self._mark_value(value)
        return values

    def _mark_value(self, value: Value) -> None:
        """Mark one value if it may be part of a key, and note whether the key begins or ends with it."""
        if _BEGIN.search(value.text):
            self._values_left = _MAX_OTHER_VALUES
            self._has_body = False
        if not self._values_left:
            return
        is_body = bool(_BODY.search(value.text))
        # A key's last line may be short, but the lines after that are none of it.
        if is_body or self._has_body or "PRIVATE KEY" in value.text:
            value.suspects += (PRIVATE_KEY_LINE,)
        if value.kind in ("prose", "field", "literal", "row") and value.text.strip():
            self._has_body = is_body
        self._values_left = _MAX_OTHER_VALUES if is_body else self._values_left - 1
        if _END.search(value.text):
            self._values_left = 0
