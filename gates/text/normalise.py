"""Undoes what hides a value from a pattern: invisible characters, escapes, markup, colours and wide forms."""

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
_DISGUISE = regex.compile(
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
_MAY_HAVE_A_DISGUISE = re.compile(r"[\\%&*`<\x1b\0]|=\?")
_NOT_ALPHANUMERIC = regex.compile(r"[^\p{L}\p{N}]+")
_ASCII_SIGNS = {code: None for code in range(128) if not chr(code).isalnum()}
_ESCAPES = {"n": "\n", "r": "\n", "t": "\t"}


def normalised(text: str) -> Edited:
    """Return a text with its disguises undone, and with a map back to the places of the original."""
    if text.isascii() and not _MAY_HAVE_A_DISGUISE.search(text):
        return Edited(text, ())
    edits = []
    for disguise in _DISGUISE.finditer(text):
        plain = "" if disguise["nothing"] else _plain_form(disguise[0])
        if plain != disguise[0]:
            edits.append((disguise.start(), disguise.end(), plain))
    return Edited(text, edits)


def skeleton(text: str) -> str:
    """A text's letters and digits, without case or accents."""
    if text.isascii():
        return text.lower().translate(_ASCII_SIGNS)
    return str(_NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _decode_mail_words(words: str) -> str:
    """Decode words such as `=?utf-8?q?Ren=C3=A9?=`, or return them as they are if they are malformed."""
    try:
        return str(make_header(decode_header(words)))
    except (HeaderParseError, LookupError, ValueError):
        return words


@lru_cache(4096)
def _plain_form(disguise: str) -> str:
    """Return the plain character, or the nothing, that an escape or a character outside ASCII stands for.

    The encoded words of a mail header give several characters.
    """
    if disguise.startswith("=?"):
        return _decode_mail_words(disguise)
    character = _unescape(disguise)
    if len(character) != 1:
        return disguise
    # A byte that the file's encoding has no character for is most often a letter.
    if "\udc80" <= disguise <= "\udcff":
        return "\N{LATIN SMALL LETTER E WITH ACUTE}"
    category = unicodedata.category(character)
    if category in ("Cf", "Cs"):  # an invisible character, or half of a surrogate pair
        return ""
    if category == "Nd":  # a digit of any script
        return str(unicodedata.decimal(character))
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    compatible = unicodedata.normalize("NFKC", character)
    return compatible if len(compatible) == 1 else character


def _unescape(written: str) -> str:
    """Decode one escape of JSON, Markdown, a URL or HTML, even if it was escaped again. Anything else stays."""
    if written[0] == "\\":
        escape = written.lstrip("\\")
        if escape[0] == "u":
            return chr(int(escape[1:], 16))
        return _ESCAPES.get(escape, escape)
    if written[0] == "%":
        has_several_bytes = "%" in written[1:]
        return urllib.parse.unquote(written if has_several_bytes else f"%{written[-2:]}")
    if written[0] == "&":
        return html.unescape(html.unescape(written))
    return written
