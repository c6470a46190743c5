"""Writes a value so that each language around it reads it back as it is."""

import html
import json
import re
import shlex
from collections.abc import Sequence
from urllib.parse import quote

from gates.escaping.layers import Layer

__all__ = ["escaped", "escaped_for_strings", "is_in_comment"]

_URL_PRECEDES = re.compile(r"""\b[a-z][a-z\d+]*://(?P<rest>[^\s"'<>()]*)\Z""")
_LOGIN = re.compile(r"[^/@]*:")
_IS_ENCODED = re.compile(r"%[\dA-F]{2}")
_SPECIAL_IN_QUOTES = re.compile(r'[\\"$`]')
_SPECIAL_IN_HERE_DOCUMENT = re.compile(r"[\\$`]")
_BREAKS_A_WORD = re.compile(r"""[\\'"$`;&|<>()\s*?#~{\[]""")
_COMMENT_PRECEDES = re.compile(r"(?<!\S)(?:#|//|/?\*)[^\n]*\Z")
_SCALAR_PRECEDES = re.compile(r"(?:: |- )\Z")
_BREAKS_A_SCALAR = re.compile(r"""\A[-?:,\[\]{}#&*!|>'"%@`]|: | #|\n""")
_SEPARATORS = ",;\t"


def escaped(value: str, layers: Sequence[Layer]) -> str:
    """A value as it must be written in these layers, which are listed outermost first."""
    *strings, innermost = layers
    text = _escape_in_url(value, innermost.before)
    text = _escape_outside_strings(text, innermost)
    text = _escape_in_here_document(text, innermost)
    return escaped_for_strings(text, strings)


def escaped_for_strings(text: str, layers: Sequence[Layer]) -> str:
    """A text as it must be written in the open string of each of these layers."""
    for layer in reversed(layers):
        text = _escape_in_string(text, layer)
        text = _escape_in_here_document(text, layer)
    return text


def is_in_comment(layer: Layer) -> bool:
    """Whether a comment has begun on the line."""
    comment = _COMMENT_PRECEDES.search(layer.before)
    return comment is not None and (layer.language == "code" or comment[0].startswith("#"))


def _escape_in_string(text: str, layer: Layer) -> str:
    """Escape a text for the string that is open in a layer, by the rules of that layer's language."""
    mark = layer.quote[0]
    if layer.language == "shell" and mark == "'":
        return text.replace("'", "'\\''")
    if layer.language == "shell":
        return _SPECIAL_IN_QUOTES.sub(r"\\\g<0>", text)
    if layer.language == "markup":
        return html.escape(text)
    if layer.language in ("sql", "csv") or (layer.language, mark) == ("yaml", "'"):
        return text.replace(mark, mark * 2)
    if layer.language == "prose":
        return text
    if layer.is_raw:
        # A raw string cannot hold its own mark, so it is closed around that.
        return text.replace(mark, f"{layer.quote} {mark!r} r{layer.quote}")
    return _escape_with_backslashes(text, mark)


def _escape_with_backslashes(text: str, mark: str) -> str:
    """Escape a text as JSON does, but for a string that this quotation mark encloses."""
    text = json.dumps(text, ensure_ascii=False)[1:-1]
    if mark != '"':
        text = text.replace('\\"', '"').replace(mark, "\\" + mark)
    return text.replace("${", "\\${") if mark == "`" else text


def _escape_in_here_document(text: str, layer: Layer) -> str:
    """Escape what a shell would expand, if the layer is in a here-document whose closing word is not quoted."""
    return _SPECIAL_IN_HERE_DOCUMENT.sub(r"\\\g<0>", text) if layer.is_expanded else text


def _escape_in_url(value: str, before: str) -> str:
    """Percent-encode a value if the text `before` it ends in a URL. What is encoded already stays as it is."""
    url = _URL_PRECEDES.search(before)
    if not url:
        return value
    # In a password, these marks would end the login.
    safe = "" if _LOGIN.fullmatch(url["rest"]) else "/:@,="
    if _IS_ENCODED.search(value):
        safe += "%"
    return quote(value, safe=safe, errors="surrogatepass")


def _escape_outside_strings(text: str, layer: Layer) -> str:
    """Put a value in quotation marks where it would not be read as one thing without them."""
    line_before = layer.before.rpartition("\n")[2]
    line_after = layer.after.partition("\n")[0].rstrip("\r")
    # A sentence may be mistaken for a command, so a guess is not enough to add quotation marks.
    if layer.language == "shell" and layer.is_declared:
        return shlex.quote(text) if _BREAKS_A_WORD.search(text) and not is_in_comment(layer) else text
    if layer.language == "markup":
        return html.escape(text, quote=False)
    if layer.language == "yaml" and _SCALAR_PRECEDES.search(line_before) and not line_after:
        return json.dumps(text, ensure_ascii=False) if _BREAKS_A_SCALAR.search(text) else text
    if layer.language == "csv":
        return _quote_cell(text, line_before[-1:] + line_after[:1])
    return text


def _quote_cell(text: str, neighbours: str) -> str:
    """Quote a value that fills a cell of CSV and holds a separator, a quotation mark or a line break.

    `neighbours` are the characters on either side, which are separators if the value fills its cell.
    """
    fills_its_cell = not neighbours.strip(_SEPARATORS)
    special_characters = (neighbours or ",") + '"\n'
    if not fills_its_cell or not any(character in text for character in special_characters):
        return text
    return '"' + text.replace('"', '""') + '"'
