"""Reads source code, in which only string literals and comments are values."""

import re
from typing import TypeAlias

from gates.readers.assignments import Assignments
from gates.readers.base import Cursor, Line, Reading, doubled_value, quoted_value, trimmed_value
from gates.readers.code_lines import (
    ANY_LANGUAGE,
    has_sentence,
    is_other_syntax,
    is_printed_data,
    language_of_fence,
    may_continue_code,
    signature_of,
)
from gates.readers.lexing import Literal, literals_from
from gates.text.edits import Edited
from gates.text.values import Value

__all__ = ["CodeReader"]

_Span: TypeAlias = tuple[int, int]

_C_COMMENT = re.compile(r"^/|/\*\s|[;{] *//")
_STARS = re.compile(r"(?m)^[ \t]*\*(?: |$)")
# How a line ends that is not Python's.
_ENDS_A_STATEMENT = (";", "{")
_OPENS_A_DICT = ("= {", "({", ": {")
# After one of these a statement is unfinished, so the next line is part of it, whatever that holds.
_UNFINISHED_ENDINGS = tuple("=+-*/\\|&,:?<>.")


class CodeReader:
    """Takes lines for code from one that only code would have, until one reads as something else.

    That is a guess. So words that read as a sentence are prose even within code, and the rules read the rest too.
    """

    name = "code"

    def __init__(self) -> None:
        self._language = ""
        self._is_language_known = False
        self._last_code = ""
        """The code after the last literal of the line before."""
        self._assignments = Assignments()

    def read(self, cursor: Cursor) -> Reading | None:
        """Read one line of code, and the following ones if a string or a comment runs over them."""
        line = cursor.line()
        fence_language = language_of_fence(cursor.fence)
        signature = signature_of(line.text)
        if not signature and not self._continues_code(cursor, line.text, is_fenced=bool(fence_language)):
            return None
        language = fence_language or self._language_of(line.text, signature)
        literals, last_line = literals_from(cursor, line, language)
        gaps = _gaps(line, literals, last_line)
        sentences = [(start, end) for start, end in gaps if has_sentence(cursor.text[start:end])]
        shows_language = signature not in (None, ANY_LANGUAGE)
        first_code = cursor.text[slice(*gaps[0])].rstrip()
        ends_as_code = cursor.previous == self.name and first_code.endswith(_ENDS_A_STATEMENT)
        if sentences and not (shows_language or ends_as_code):
            return None

        self._language = language
        self._is_language_known |= shows_language
        # A statement at the margin is outside all brackets, even if one was left open by mistake.
        if signature and not line.text[0].isspace() and line.text[0] not in ")]}":
            self._assignments.reset()
        return Reading(self._values_in(cursor.text, literals, gaps, sentences), last_line.end)

    def end(self) -> None:
        """Close what is open, since the text has gone on in another syntax."""
        self._assignments.reset()
        self._last_code = ""

    def _values_in(self, text: str, literals: list[Literal], gaps: list[_Span], sentences: list[_Span]) -> list[Value]:
        """Return a statement's literals and numbers in order. Those `gaps` that are `sentences` are prose."""
        values = []
        for (start, end), literal in zip(gaps, [*literals, None], strict=True):
            numbers = self._assignments.follow(text, start, end)
            if (start, end) in sentences:
                values.append(Value(text[start:end], start, end))
            else:
                values += numbers
            if literal and literal.start < literal.end:
                values.append(self._literal_value(text, literal))
        self._last_code = text[slice(*gaps[-1])].rstrip()
        self._assignments.end_line(self._last_code)
        if self._language == "sql":
            for value in values:
                if value.kind == "number":
                    value.quoting = "sql"
        return values

    def _continues_code(self, cursor: Cursor, line: str, is_fenced: bool) -> bool:
        """Whether a line that does not show code by itself is more of the code before it.

        A fence that names a language counts only as much as code before does, since it may hold a program's output too.
        """
        if not line.strip() or not (cursor.previous == self.name or (is_fenced and cursor.previous != "yaml")):
            return False
        in_brackets = self._assignments.in_brackets
        if not in_brackets and self._starts_output(line, language_of_fence(cursor.fence) or self._language):
            return False
        is_language_known = is_fenced or self._is_language_known
        return may_continue_code(line, in_brackets) and not is_other_syntax(line, in_brackets, is_language_known)

    def _starts_output(self, line: str, language: str) -> bool:
        """Whether a line outside all brackets is data that a program has printed, or the first line of such data."""
        if self._last_code.endswith(_UNFINISHED_ENDINGS):
            return False
        if line.rstrip() == "{":
            # This may also open the body of a function, but not after a whole statement, and not in Python.
            return self._last_code.endswith(");") or (self._is_language_known and language == "python")
        return line.rstrip() == "[" or is_printed_data(line, language)

    def _language_of(self, line: str, signature: str | None) -> str:
        """Guess the language of a line from its signature, its punctuation and the lines before it."""
        is_in_c_family = self._is_language_known and self._language not in ("python", "sql")
        # Rust, Go and C# have statements that look like those of JavaScript or Java.
        if signature in ("javascript", "java") and is_in_c_family and "import" not in line:
            return self._language
        if signature and signature != ANY_LANGUAGE:
            return signature
        code = line.strip()
        ends_like_c = code.endswith(_ENDS_A_STATEMENT) and not code.endswith(_OPENS_A_DICT)
        looks_like_c = ends_like_c or bool(_C_COMMENT.search(code))
        may_have_a_hash_comment = "#" in code and not code.startswith("/")
        if looks_like_c and self._language in ("", "python") and not may_have_a_hash_comment:
            return "javascript"
        return self._language or "python"

    def _literal_value(self, text: str, literal: Literal) -> Value:
        """Make the value of a comment, or of a string under the name that it is assigned to."""
        if not literal.quote:
            return _comment_value(text, literal)
        if self._language == "sql":
            value = doubled_value(text, literal.start, literal.end, "'")
            value.kind = "literal"
        else:
            value = quoted_value(text, literal.start, literal.end, "literal", literal.quote)
        self._assignments.place(value, literal, text)
        return value


def _gaps(first: Line, literals: list[Literal], last: Line) -> list[_Span]:
    """Return where the code is: before each literal, and after the last."""
    starts = [first.start, *(literal.outer_end for literal in literals)]
    ends = [*(literal.outer_start for literal in literals), last.start + len(last.text)]
    return list(zip(starts, ends, strict=True))


def _comment_value(text: str, literal: Literal) -> Value:
    """Make the value of a comment. One of several lines loses the stars that open them."""
    value = trimmed_value(text, literal.start, literal.end, "literal")
    if "\n" in value.text:
        value.decoded = Edited(value.text, ((*stars.span(), "") for stars in _STARS.finditer(value.text)))
        value.text = value.decoded.text
        value.has_prefixes = True
    return value
