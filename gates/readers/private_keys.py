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
_PATIENCE = 12


class PrivateKeyLines:
    """Follows the values of one text in order."""

    def __init__(self) -> None:
        self._patience = 0
        self._has_body = False

    def marked(self, values: list[Value]) -> list[Value]:
        """The same values, with a suspect on those that may be a key's."""
        for value in values:
            if self._patience or "PRIVATE KEY" in value.text:
                self._mark(value)
        return values

    def _mark(self, value: Value) -> None:
        if _BEGIN.search(value.text):
            self._patience = _PATIENCE
            self._has_body = False
        if not self._patience:
            return
        is_body = bool(_BODY.search(value.text))
        # A key's last line may be short, but the lines after that are none of it.
        if is_body or self._has_body or "PRIVATE KEY" in value.text:
            value.suspects += (PRIVATE_KEY_LINE,)
        if value.kind in ("prose", "field", "literal", "row") and value.text.strip():
            self._has_body = is_body
        self._patience = _PATIENCE if is_body else self._patience - 1
        if _END.search(value.text):
            self._patience = 0
