"""Reads source code, in which only string literals and comments are values."""

import re

from gates.readers.assignments import Assignments
from gates.readers.base import Cursor, Line, Reading, doubled_value, quoted_value, trimmed_value
from gates.readers.code_lines import (
    ANY_LANGUAGE,
    has_sentence,
    is_other_syntax,
    language_of_fence,
    may_continue_code,
    signature_of,
)
from gates.readers.lexing import Literal, literals_from
from gates.text.edits import Edited
from gates.text.values import Value

__all__ = ["CodeReader"]

_C_COMMENT = re.compile(r"^/|/\*\s|[;{] *//")
_STARS = re.compile(r"(?m)^[ \t]*\*(?: |$)")
# How a line ends that is not Python's.
_ENDS_A_STATEMENT = (";", "{")
_OPENS_A_DICT = ("= {", "({", ": {")


class CodeReader:
    """Code starts at a line that only code would have, and goes on until a line reads as something else.

    That is a guess. So words that read as a sentence are prose even within code, and the rules read the rest too.
    """

    name = "code"

    def __init__(self) -> None:
        self._language = ""
        self._is_language_known = False
        self._assignments = Assignments()

    def read(self, cursor: Cursor) -> Reading | None:
        line = cursor.line()
        fenced = language_of_fence(cursor.fence)
        signature = signature_of(line.text)
        if not signature and not self._goes_on(cursor, line.text, is_fenced=bool(fenced)):
            return None
        language = fenced or self._language_of(line.text, signature)
        literals, last = literals_from(cursor, line, language)
        gaps = _gaps(line, literals, last)
        sentences = [(start, end) for start, end in gaps if has_sentence(cursor.text[start:end])]
        is_sure = signature not in (None, ANY_LANGUAGE)
        ends_as_code = cursor.previous == self.name and cursor.text[slice(*gaps[0])].rstrip().endswith(
            _ENDS_A_STATEMENT
        )
        if sentences and not (is_sure or ends_as_code):
            return None
        self._language = language
        self._is_language_known |= is_sure
        if signature and not line.text[0].isspace() and line.text[0] not in ")]}":
            self._assignments.reset()
        values = []
        for (start, end), literal in zip(gaps, [*literals, None], strict=True):
            numbers = self._assignments.follow(cursor.text, start, end)
            values += [Value(cursor.text[start:end], start, end)] if (start, end) in sentences else numbers
            if literal and literal.start < literal.end:
                values.append(self._literal_value(cursor.text, literal, language))
        self._assignments.end_line(cursor.text[slice(*gaps[-1])].rstrip())
        for value in values if language == "sql" else ():
            if value.kind == "number":
                value.quoting = "sql"
        return Reading(values, last.end)

    def end(self) -> None:
        """Close what is open, since the text has gone on in another syntax."""
        self._assignments.reset()

    def _goes_on(self, cursor: Cursor, line: str, is_fenced: bool) -> bool:
        """A fence names a language, but may hold what a program prints too, so it counts no more than code before."""
        if not line.strip() or not (cursor.previous == self.name or (is_fenced and cursor.previous != "yaml")):
            return False
        in_brackets = self._assignments.in_brackets
        is_language_known = is_fenced or self._is_language_known
        return may_continue_code(line, in_brackets) and not is_other_syntax(line, in_brackets, is_language_known)

    def _language_of(self, line: str, signature: str | None) -> str:
        has_braces_language = self._is_language_known and self._language not in ("python", "sql")
        # Rust, Go and C# have statements that look like those of JavaScript or Java.
        if signature in ("javascript", "java") and has_braces_language and "import" not in line:
            return self._language
        if signature and signature != ANY_LANGUAGE:
            return signature
        code = line.strip()
        has_braces = bool(_C_COMMENT.search(code)) or (
            code.endswith(_ENDS_A_STATEMENT) and not code.endswith(_OPENS_A_DICT)
        )
        may_have_a_hash_comment = "#" in code and not code.startswith("/")
        if has_braces and self._language in ("", "python") and not may_have_a_hash_comment:
            return "javascript"
        return self._language or "python"

    def _literal_value(self, text: str, literal: Literal, language: str) -> Value:
        if not literal.quote:
            return _comment_value(text, literal)
        if language == "sql":
            value = doubled_value(text, literal.start, literal.end, "'")
            value.kind = "literal"
        else:
            value = quoted_value(text, literal.start, literal.end, "literal", literal.quote)
        self._assignments.place(value, literal, text)
        return value


def _gaps(first: Line, literals: list[Literal], last: Line) -> list[tuple[int, int]]:
    """The code before each literal, and after the last."""
    starts = [first.start, *(literal.outer_end for literal in literals)]
    ends = [*(literal.outer_start for literal in literals), last.start + len(last.text)]
    return list(zip(starts, ends, strict=True))


def _comment_value(text: str, literal: Literal) -> Value:
    """A comment of several lines is read without the stars that open them."""
    value = trimmed_value(text, literal.start, literal.end, "literal")
    if "\n" in value.text:
        value.decoded = Edited(value.text, ((*stars.span(), "") for stars in _STARS.finditer(value.text)))
        value.text = value.decoded.text
        value.has_prefixes = True
    return value
