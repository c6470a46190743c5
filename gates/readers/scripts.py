"""Tells which lines belong to a shell script, where nothing sets commands, options and data apart."""

import re

from gates.readers.base import Cursor

__all__ = ["ScriptLines"]

_SHEBANG = re.compile(r"#! ?/\S*(?:\benv +)?\S*\b(?:ba|da|k|z)?sh\b")
_STATEMENT = re.compile(
    r"""[ \t]* (?:
      (?:el)?if[ ].*;[ ]?then | (?:for|while|until)[ ].*;[ ]?do | case[ ]\S+[ ]in | fi | esac  # control flow
    | set[ ]-[euxo]+(?:[ ]\w+)?                # the shell's options
    | [\w-]+[ ]?\(\)(?:[ ]?\{|(?=\r?\n\{))     # a function
    | (?:local|readonly|declare)[ ].*\w=.*     # a declaration
    ) [ \t]*\r?$""",
    re.VERBOSE | re.MULTILINE,
)
_SENTENCE = re.compile(r"[A-Z][a-z']*,?(?: [A-Za-z]|\r?$)", re.MULTILINE)
_FENCES = ("sh", "bash", "zsh", "shell", "console", "dockerfile", "makefile")


class ScriptLines:
    """Says which lines belong to a script. They are read as prose is, but are marked as code."""

    def __init__(self) -> None:
        self._is_first_line = True
        self._is_whole_text = False
        self._has_begun = False

    def holds(self, cursor: Cursor) -> bool:
        """Whether the line at the cursor is a script's. A script within other text ends at a sentence."""
        if self._is_whole_text or cursor.fence in _FENCES:
            return True
        if _SHEBANG.match(cursor.text, cursor.start):
            self._is_whole_text = self._is_first_line
            self._has_begun = True
        elif _STATEMENT.match(cursor.text, cursor.start) and cursor.previous != "code":
            self._has_begun = True
        elif _SENTENCE.match(cursor.text, cursor.start):
            self._has_begun = False
        return self._has_begun

    def end_line(self, was_fence: bool) -> None:
        """Go on to the next line."""
        self._is_first_line = False
        self._has_begun &= not was_fence
