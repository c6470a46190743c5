"""Reads mail: the names in its headers, and bodies in quoted-printable or base64."""

import base64
import binascii
import codecs
import re

from gates.readers.base import Cursor, Line, Reading, trimmed_value
from gates.text.edits import Edited
from gates.text.values import Value

__all__ = ["MailReader"]

_HEADER = re.compile(r"(?P<name>[A-Za-z][\w-]{0,60}):[ \t]")
_ADDRESS_HEADER = re.compile(r"(?i)(?:resent-)?(?:from|to|b?cc|reply-to|sender|author|committer|[a-z-]+-by)")
_MAILBOX = re.compile(
    r"""
    [\s,;]*+ (?: "(?P<quoted>[^"]{0,200})" | (?P<bare>[^<>@"]{0,200}?) )  # a name,
    \s* <[^<>\s]+@[^<>\s]+>                                               # and its address
    """,
    re.VERBOSE,
)
_CHARSET = re.compile(r"""(?i)charset=["']?([\w-]{1,40})""")
_QUOTED_PRINTABLE = re.compile(r"=[ \t]*\r?\n|(?:=[\dA-Fa-f]{2}){1,64}")
_BASE64_LINE = re.compile(r"[A-Za-z\d+/]+={0,2}")
# A body ends at the next part, the next message of a mailbox file, or a Markdown fence.
_BOUNDARY = re.compile(r"--\S|From \S+ +\w{3} \w{3} |```")
# A longer body is read in pieces of about this many characters.
_LONGEST_BODY = 1_000_000


class MailReader:
    """Reads headers as they come, and decodes the body after the next blank line if they say that it is encoded."""

    name = "mail"

    def __init__(self) -> None:
        self._header = ""
        """The name of the header on the line before, which an indented line continues."""
        self._encoding = ""
        self._charset = "utf-8"
        self._in_body = False

    @property
    def is_open(self) -> bool:
        """Whether an encoded body is coming."""
        return bool(self._encoding)

    def read(self, cursor: Cursor) -> Reading | None:
        """Read an encoded body, or a header that lists people. Any other header is noted and left to other readers."""
        line = cursor.line()
        if self._in_body:
            return self._read_body(cursor)
        if not line.text.strip():
            self._in_body = bool(self._encoding)
            self._header = ""
            return Reading([], line.end, goes_on=True) if self._in_body else None
        header = _HEADER.match(line.text)
        if not header and not (self._header and line.text[0] in " \t"):
            self._header = ""
            self._encoding = ""
            return None
        start = 0
        if header:
            start = header.end()
            self._header = header["name"].lower()
        self._note_encoding(line.text[start:])
        if _ADDRESS_HEADER.fullmatch(self._header) and (names := _mailboxes(line, start)):
            return Reading(names, line.end)
        return None

    def _note_encoding(self, text: str) -> None:
        """Keep the transfer encoding or the character set, if this text of the current header gives one."""
        if self._header == "content-transfer-encoding" and text.strip().lower() in ("quoted-printable", "base64"):
            self._encoding = text.strip().lower()
        elif self._header == "content-type" and (charset := _CHARSET.search(text)):
            self._charset = _text_codec(charset[1])

    def _read_body(self, cursor: Cursor) -> Reading:
        """Read an encoded body, or the next piece of a very long one, as one decoded value."""
        end = next_start = cursor.start
        goes_on = False
        for line in cursor.lines(cursor.start):
            if _BOUNDARY.match(line.text) or (self._encoding == "base64" and not _BASE64_LINE.fullmatch(line.text)):
                break
            end = line.start + len(line.text)
            next_start = line.end
            goes_on = end - cursor.start > _LONGEST_BODY and not line.text.endswith("=")
            if goes_on:
                break
        value = Value(cursor.text[cursor.start : end], cursor.start, end, "field")
        if self._encoding == "base64":
            _decode_base64(value)
        else:
            _decode_quoted_printable(value, self._charset)
        if not goes_on:
            self._in_body = False
            self._encoding = ""
            self._charset = "utf-8"
        return Reading([value], next_start, goes_on)


def _text_codec(charset: str) -> str:
    """Return Python's name for a character set, or `utf-8` if it knows no such encoding of text."""
    try:
        b"a".decode(charset, "replace")
    except (LookupError, ValueError):
        return "utf-8"
    return codecs.lookup(charset).name


def _decode_quoted_printable(value: Value, charset: str) -> None:
    """Replace a value's text with what it encodes."""

    def decode(escape: str) -> str:
        return binascii.a2b_qp(escape.replace(" ", "").replace("\t", "")).decode(charset, "replace")

    escapes = _QUOTED_PRINTABLE.finditer(value.text)
    value.decoded = Edited(value.text, ((*escape.span(), decode(escape[0])) for escape in escapes))
    value.text = value.decoded.text
    value.quoting = "quoted-printable"


def _decode_base64(value: Value) -> None:
    """Replace a value's text with what it encodes. What is not text, such as a picture, stays as it is written."""
    try:
        data = base64.b64decode(value.text + "==")
    except binascii.Error:
        return
    if b"\0" in data:
        value.kind = "syntax"
        return
    value.lines = [line.span() for line in _BASE64_LINE.finditer(value.text)]
    value.text = data.decode(errors="surrogateescape")
    value.quoting = "base64"


def _mailboxes(line: Line, start: int) -> list[Value]:
    """Return the name before each address in angle brackets, and whatever follows the last address."""
    values = []
    while mailbox := _MAILBOX.match(line.text, start):
        name = trimmed_value(line.text, *mailbox.span(mailbox.lastgroup or 0), "field")
        name.keys = ("full name",)
        values.append(name)
        start = mailbox.end()
    if values:
        values.append(trimmed_value(line.text, start, len(line.text), "field"))
    for value in values:
        value.start += line.start
        value.end += line.start
    return [value for value in values if value.text]
