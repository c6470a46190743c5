"""A text without what hides a value from a pattern: invisible characters, escapes, markup, colours and wide forms."""

import html
import re
import unicodedata
import urllib.parse
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache

import regex

from gates.text.edits import Edited

__all__ = ["normalised", "skeleton"]

_EMPHASIS = r"(?:[*`]{1,3}|</?(?:b|i|u|em|strong|span|wbr|mark|code)/?>)"
_ENCODED_WORD = r"=\?[\w*-]{1,40}\?[QqBb]\?[^?\s]{0,1000}\?="
_ODD = regex.compile(
    rf"""
      (?P<nothing>
          (?:\x1b|\\{{1,8}}u001[bB]) \[ [\d;]{{0,40}} [A-Za-z] | \0          # a terminal's colours
        | (?=[*`<]) (?:                                              # stress on a part of a value
              (?<=\w) {_EMPHASIS} (?=[-.@]\S) | (?<=\S[-.@]) {_EMPHASIS} (?=\w)
            | (?<=\d) (?:\*\*|`) (?=[ ][*`]*\d) | (?<=\d[*`]{{0,2}}[ ]) (?:\*\*|`) (?=\d+[*`]) ) )
    | {_ENCODED_WORD} (?:\s{{1,8}}{_ENCODED_WORD}){{0,20}}             # the encoded words of a mail header
    | \\{{1,8}} (?:u[0-9a-fA-F]{{4}}|[nrt/_*.@+-])                     # the escapes of JSON and Markdown,
    | %(?:25){{0,2}}[2-7][0-9A-Fa-f] | %[C-Ec-e][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){{1,2}}  # of URLs,
    | &(?:amp;)? (?:\#\d{{1,5}}|\#x[0-9a-fA-F]{{1,4}}|[A-Za-z]{{2,8}});   # and of HTML
    | [^\x01-\x7f]
    """,
    regex.VERBOSE,
)
_MAYBE_ODD = re.compile(r"[\\%&*`<\x1b\0]|=\?")
_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]+")
_ASCII_SIGNS = {code: None for code in range(128) if not chr(code).isalnum()}
_ESCAPES = {"n": "\n", "r": "\n", "t": "\t"}


def normalised(text: str) -> Edited:
    """Each character of the result stands for one stretch of the original."""
    if text.isascii() and not _MAYBE_ODD.search(text):
        return Edited(text, ())
    edits = []
    for odd in _ODD.finditer(text):
        plain = "" if odd["nothing"] else _plainer(odd[0])
        if plain != odd[0]:
            edits.append((odd.start(), odd.end(), plain))
    return Edited(text, edits)


def skeleton(text: str) -> str:
    """A text's letters and digits, without case or accents."""
    if text.isascii():
        return text.lower().translate(_ASCII_SIGNS)
    return str(_NO_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _decoded_words(words: str) -> str:
    try:
        return str(make_header(decode_header(words)))
    except (HeaderParseError, LookupError, ValueError):
        return words


@lru_cache(4096)
def _plainer(odd: str) -> str:
    if odd.startswith("=?"):
        return _decoded_words(odd)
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
