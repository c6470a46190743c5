"""Finds the addresses of images in a text. A chat window fetches those unasked, so no value may be put into one."""

import re
from collections.abc import Iterator

__all__ = ["image_addresses"]

_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n")
_DESTINATION = re.compile(
    r"""
    \]\( (?! \s*<?(?:mailto:|tel:|["']) )   # nothing is fetched from these, and the last is a call in code
    \s* (?: <(?:\\.|[^>\\\n])* )?           # an address in angle brackets may hold parentheses
    """,
    re.VERBOSE,
)
_PARENTHESIS = re.compile(r"\\.|[()]|\n[ \t]*\n")
# The image that uses a definition may come later, so any definition of a web address counts.
_DEFINITION = re.compile(
    r"""
    \]: [\s>]*+
    (?= <?[^\s\[]* (?: // | \\ | & | (?i:http) ) )   # a host, perhaps behind escapes
    (?: <[^>\n]* | \S* )
    """,
    re.VERBOSE,
)
_TAG = re.compile(
    r"""
    <(?:img|image|source|video|audio|iframe|embed|object|link|input) [\s/]
    (?: =\s*"[^"]*"? | =\s*'[^']*'? | [^>] )*   # up to the first > that is in no attribute
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""(?i)\b(?:src|srcset|href|poster|data)\s*=\s*(?:\\?"[^"]*|'[^']*|[^\s>]*)""")
_STYLE = re.compile(
    r"""
    (?: :[^;(){}\n]{0,40}\b | @import[ ] ) url\(   # in a declaration of CSS, and not a function of that name
    \s* (?: "[^"]* | '[^']* | [^)\s]* )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def image_addresses(text: str, is_whole: bool) -> list[tuple[int, int]]:
    """List the start and the end of each image's address in Markdown, HTML or CSS, with the marks that open it.

    Unless the text `is_whole`, an image may be yet to come, so every definition of a web address counts.
    """
    addresses = list(_inline_addresses(text))
    if "![" in text or not is_whole:
        addresses += [definition.span() for definition in _DEFINITION.finditer(text)]
    for tag in _TAG.finditer(text):
        addresses += [attribute.span() for attribute in _ATTRIBUTE.finditer(text, *tag.span())]
    addresses += [style.span() for style in _STYLE.finditer(text)]
    return addresses


def _inline_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of the addresses of Markdown's inline images, as in `![text](address)`.

    Markdown has many ways to hide where an image's text ends, so each link after one in its paragraph counts.
    """
    position = 0
    while (image := text.find("![", position)) >= 0:
        paragraph_break = _PARAGRAPH_BREAK.search(text, image)
        position = paragraph_break.start() if paragraph_break else len(text)
        for destination in _DESTINATION.finditer(text, image, position):
            yield destination.start(), _closing_parenthesis(text, destination.end())


def _closing_parenthesis(text: str, start: int) -> int:
    """Find the parenthesis that closes an address, or else the end of its paragraph or of the text."""
    depth = 1
    for mark in _PARENTHESIS.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth == 0 or mark[0].startswith("\n"):
            return mark.start()
    return len(text)
