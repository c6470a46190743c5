"""A text without what hides a value from a pattern: invisible characters, escapes, markup, colours and wide forms."""

import html
import unicodedata
import urllib.parse
from functools import lru_cache

import regex

from gates.text.edits import Edited

__all__ = ["normalised", "skeleton"]

_EMPHASIS = r"(?:[*`]{1,3}|</?(?:b|i|u|em|strong|span|wbr|mark|code)/?>)"
_ODD = regex.compile(
    r"(?P<nothing>(?:\x1b|\\+u001[bB])\[[\d;]{0,40}[A-Za-z]|\0"
    # Markdown and HTML that stress a part of a number or of an address.
    rf"|(?=[*`<])(?:(?<=\w){_EMPHASIS}(?=[-.@]\S)|(?<=\S[-.@]){_EMPHASIS}(?=\w)"
    r"|(?<=\d)(?:\*\*|`)(?= [*`]*\d)|(?<=\d[*`]{0,2} )(?:\*\*|`)(?=\d+[*`])))"
    r"|\\{1,8}(?:u[0-9a-fA-F]{4}|[nrt/_*.@+-])|%(?:25){0,2}[2-7][0-9A-Fa-f]|%[C-Ec-e][0-9A-Fa-f]"
    r"(?:%[89ABab][0-9A-Fa-f]){1,2}"
    r"|&(?:amp;)?(?:#\d{1,5}|#x[0-9a-fA-F]{1,4}|[A-Za-z]{2,8});|[^\x01-\x7f]"
)
_MAYBE_ODD = regex.compile(r"[\\%&*`<\x1b\0]")
_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]+")
_ESCAPES = {"n": "\n", "r": "\n", "t": "\t"}


def normalised(text: str) -> Edited:
    """Each character of the result stands for one stretch of the original."""
    odd = () if text.isascii() and not _MAYBE_ODD.search(text) else _ODD.finditer(text)
    edits = ((each.start(), each.end(), "" if each["nothing"] else _plainer(each[0])) for each in odd)
    return Edited(text, (edit for edit in edits if edit[2] != text[edit[0] : edit[1]]))


def skeleton(text: str) -> str:
    """A text's letters and digits, without case or accents."""
    return str(_NO_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold()))


@lru_cache(4096)
def _plainer(odd: str) -> str:
    if len(character := _unescaped(odd)) != 1:
        return odd
    if "\udc80" <= odd <= "\udcff":  # A byte that the file's encoding has no character for is most often a letter.
        return "\N{LATIN SMALL LETTER E WITH ACUTE}"
    category = unicodedata.category(character)
    if category in ("Cf", "Cs"):
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    return plain if len(plain := unicodedata.normalize("NFKC", character)) == 1 else character


def _unescaped(odd: str) -> str:
    if odd[0] == "\\":
        escape = odd.lstrip("\\")
        return chr(int(escape[1:], 16)) if escape[0] == "u" else _ESCAPES.get(escape, escape)
    if odd[0] == "%":
        return urllib.parse.unquote(odd if "%" in odd[1:] else f"%{odd[-2:]}")
    return html.unescape(html.unescape(odd)) if odd[0] == "&" else odd
