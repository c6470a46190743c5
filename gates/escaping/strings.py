"""How each language opens, continues and decodes a string."""

import re
from functools import cache

from gates.escaping.languages import Language

__all__ = ["content_pattern", "decoded", "opening_pattern"]

# Each pattern finds the next comment, or the next mark that opens a string, which is its group `quote`.
_OPENINGS: dict[Language, str] = {
    "prose": r"(?P<quote>`)",
    "shell": r"""
          \\. | (?<!\S)\#[^\n]*       # an escaped character, or a comment
        | (?P<quote>['"])
        | (?P<resumes>\))             # it may end a $(...) inside a string
    """,
    "sql": r"""
          --[^\n]* | /\*.*?(?:\*/|\Z)  # a comment
        | (?<!\w) [ENen]? (?P<quote>['"])
    """,
    "code": r"""
          (?<!\S)(?:\#|//).*          # a comment
        | (?<!\w) (?P<prefix>[rbfuRBFUL]{0,2}) (?P<quote> "{3} | '{3} | ['"`] )
    """,
    "yaml": r"""
          (?<!\S)\#.*                 # a comment
        | [-:\[{,] [ ]* (?P<quote>['"])  # only a whole scalar can be quoted
    """,
    "csv": r'(?P<quote>")',
    "markup": r"""=(?P<quote>['"])""",
}
# A sentence may be mistaken for a command, and there an apostrophe opens nothing.
_GUESSED_SHELL = r"[A-Za-z]{2}'|\bI'|" + _OPENINGS["shell"]
_ESCAPE_OF_CODE = re.compile(r"""\\([nrt\\"'`/])""")
_ESCAPE_OF_SHELL = re.compile(r"""\\([\\"`$])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


@cache
def opening_pattern(language: Language, is_declared: bool) -> re.Pattern[str]:
    """Return the pattern that finds the next string's opening mark, or a comment in which none counts."""
    pattern = _GUESSED_SHELL if language == "shell" and not is_declared else _OPENINGS[language]
    return re.compile(pattern, re.VERBOSE | re.DOTALL)


@cache
def content_pattern(language: Language, quote: str) -> re.Pattern[str]:
    """Return the pattern of a string's content, up to its closing mark or, in a shell, a command inside it."""
    mark = quote[0]
    if (language, mark) == ("shell", '"'):
        pattern = r'(?:[^"\\$]++|\\.?|\$(?!\())*+'
    elif _has_backslashes(language, mark):
        pattern = rf"(?:[^{mark}\\]++|\\.?|(?!{quote}){mark})*+"
    elif language in ("sql", "csv", "yaml"):
        pattern = rf"(?:[^{mark}]++|{mark}{mark})*+"
    else:
        pattern = rf"[^{mark}]*+"
    return re.compile(pattern, re.DOTALL)


def decoded(content: str, language: Language, quote: str) -> str:
    """A part of a string without the escapes that could hide a string or a line inside it."""
    if _has_backslashes(language, quote):
        return _ESCAPE_OF_CODE.sub(lambda escape: _CONTROLS.get(escape[1], escape[1]), content)
    if language == "shell":
        return _ESCAPE_OF_SHELL.sub(r"\1", content) if quote == '"' else content
    return content.replace(quote * 2, quote)


def _has_backslashes(language: Language, quote: str) -> bool:
    """Whether a string of this language and quotation mark has the backslash escapes of JSON."""
    return language == "code" or (language, quote) == ("yaml", '"')
