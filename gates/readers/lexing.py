"""Finds the string literals and the comments in a line of code, with the lexers of Pygments."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from gates.readers.base import Cursor, Line

__all__ = ["Literal", "literals_from"]

_MAY_HOLD_LITERALS = re.compile(r"""["'`#]|/[/*]|--""")
# A directive is one token to a C lexer, so the lexer starts after it.
_DIRECTIVE = re.compile(
    r"[ \t]*(?:#[ \t]*(?:include|define|if|ifn?def|elif|else|endif|pragma|error|undef)\b|>>>|\.\.\.)"
)
_WHOLE_LINE_COMMENT = re.compile(r"[ \t]*(?:#(?=[ #:]|$)|//)[#/!:]*(.*)")
_OPENING_QUOTE = re.compile(r'''[A-Za-z@$]{0,3}#*("""|\'\'\'|["'`])''')
_CLOSING_QUOTE = re.compile(r'''(?:"""|\'\'\'|["'`])#*\Z''')
# Three quotation marks, and the hashes of a raw string of Rust.
_LONGEST_CLOSING_QUOTE = 5
_COMMENT_MARKS = re.compile(r"(?:/\*+!?|//+!?|#+|--+)?(.*?)(?:\*+/)?\s*\Z", re.DOTALL)
_LONG_QUOTES = ('"""', "'''", "`")
# A string or a comment that has not ended within these limits is taken to end with its first line.
_LONGEST_LITERAL = 100_000
_MAX_EXTENSIONS = 30
# Some lexers take more than linear time on a very long line.
_LONGEST_LINE = 20_000


class Literal(NamedTuple):
    """Where the content of a string or a comment is, and where it is with its quotation marks or comment marks."""

    start: int
    end: int
    outer_start: int
    outer_end: int
    quote: str
    """Empty for a comment."""


class _Run(NamedTuple):
    """The stretch of one string or comment, with its marks."""

    start: int
    end: int
    is_string: bool


def literals_from(cursor: Cursor, first: Line, language: str) -> tuple[list[Literal], Line]:
    """Return the literals of the statement that starts on the `first` line, and the line where the last ends."""
    if not _MAY_HOLD_LITERALS.search(first.text):
        return [], first
    directive = _DIRECTIVE.match(first.text)
    if not directive and (comment := _WHOLE_LINE_COMMENT.match(first.text)):
        end = first.start + len(first.text)
        return [Literal(first.start + comment.start(1), end, first.start, end, "")], first
    start = first.start + (directive.end() if directive else 0)
    runs, last = _runs_of_statement(cursor, start, first, language)
    return [_literal(cursor.text, start + run.start, start + run.end, run.is_string) for run in runs], last


def _runs_of_statement(cursor: Cursor, start: int, first: Line, language: str) -> tuple[list[_Run], Line]:
    """Lex from `start`, and take in more lines while a string or a comment is open. Returns the runs and the last line.

    If one never closes, only the first line is taken.
    """
    last = first
    first_runs: list[_Run] = []
    for extension in range(_MAX_EXTENSIONS):
        code = cursor.text[start : last.start + len(last.text)]
        runs = list(_runs(code, language))
        if extension == 0:
            first_runs = runs
        closer = _awaited_closer(code, runs)
        if not closer:
            return _clip_runs(runs, len(code)), last
        closer_start = cursor.text.find(closer, last.end, start + _LONGEST_LITERAL)
        if closer_start < 0:
            cursor.require_more(_LONGEST_LITERAL)
            break
        last = cursor.line(closer_start)
    return _clip_runs(first_runs, first.start + len(first.text) - start), first


def _clip_runs(runs: list[_Run], length: int) -> list[_Run]:
    """Cut runs off at the end of the code, which has this length."""
    return [run._replace(end=min(run.end, length)) for run in runs if run.start < length]


def _awaited_closer(code: str, runs: list[_Run]) -> str:
    """What would end the string or the comment that is open at the end of this code, if one is."""
    if runs and runs[-1].is_string and runs[-1].end > len(code):
        # The part of a string after an expression in it has no opening quotation mark of its own.
        for run in reversed(runs):
            opening = _OPENING_QUOTE.match(code, run.start)
            if run.is_string and opening and code[run.start - 1 : run.start] != "}":
                return opening[1] if opening[1] in _LONG_QUOTES else ""
        return ""
    opener = code.rfind("/*")
    if opener < 0 or "*/" in code[opener + 2 :]:
        return ""
    is_inside = any(run.start < opener < run.end and not code.startswith("/*", run.start) for run in runs)
    return "" if is_inside else "*/"


def _runs(code: str, language: str) -> Iterator[_Run]:
    """Yield the stretch of each string and comment, which the lexer gives as several tokens.

    The code gets a final line break, so a string that is still open ends beyond the code's length.
    """
    run: _Run | None = None
    # Go's lexer is simple, so it stays fast on a very long line.
    lexer = _lexer("go" if len(code) > _LONGEST_LINE and "\n" not in code else language)
    for start, token, text in lexer.get_tokens_unprocessed(f"{code}\n"):
        kind = _kind_of(token)
        # The braces around an expression in a string end the run, while a placeholder such as %s is part of it.
        if kind == "interpolation":
            kind = "" if text.count("{") != text.count("}") else "string"
        if run and text and (kind != "string" or not run.is_string):
            yield run
            run = None
        if kind and text:
            run = _Run(run.start if run else start, start + len(text), kind == "string")
    if run:
        yield run


def _literal(text: str, start: int, end: int, is_string: bool) -> Literal:
    """Find the content of the string or the comment that is written, with its marks, from `start` to `end`."""
    if not is_string:
        comment = _COMMENT_MARKS.match(text, start, end)
        assert comment
        return Literal(*comment.span(1), start, end, "")
    opening = _OPENING_QUOTE.match(text, start, end)
    # The part of a string after an expression in it has no opening quotation mark.
    if opening and text[start - 1 : start] == "}":
        opening = None
    content_start = opening.end() if opening else start
    closing = _CLOSING_QUOTE.search(text[max(content_start, end - _LONGEST_CLOSING_QUOTE) : end])
    quote = opening[1] if opening else '"'
    closing_length = len(closing[0]) if closing else 0
    if opening and closing and len(quote) == 1:
        closing_length = 1 + closing[0].count("#")
    return Literal(content_start, end - closing_length, start, end, quote[0])


@cache
def _kind_of(token: Any) -> str:
    """Classify a token type of Pygments as `string`, `interpolation` or `comment`. It is empty for plain code."""
    from pygments.token import Comment, String

    if token in Comment.Preproc or token in String.Regex or token in String.Symbol:
        return ""
    if token in String.Interpol:
        return "interpolation"
    if token in String:
        return "string"
    return "comment" if token in Comment and token not in Comment.PreprocFile else ""


@cache
def _lexer(language: str) -> Any:
    """Load the Pygments lexer of a language. That of PHP then needs no `<?php` to start."""
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, startinline=True)
