"""Takes pictures, sounds and other files out of data, since the gate cannot read what they show."""

import base64
import re

import filetype

__all__ = ["WITHHELD", "is_file", "without_files"]

WITHHELD = "(An attached file was withheld for privacy.)"

# JSON may escape a slash, a plus sign and a line break, and JSON inside JSON does so twice.
_ESCAPED_SLASH = r"\\{1,4}/"
_ESCAPED_PLUS = r"\\{1,4}u002[bB]"
_BREAK = r"(?:\r?\n|(?:\\{1,4}r)?\\{1,4}n)[ \t]{0,80}+"
_DIGIT = rf"(?:[A-Za-z0-9+/]|{_ESCAPED_SLASH}|{_ESCAPED_PLUS})"
_BASE64 = re.compile(
    rf"""
    (?: (?P<url> data: (?! text\\*/ | application\\*/(?:json|xml) ) [^,:\s]{{0,300}}? ;base64, )  # the gate reads text
      | (?<! [A-Za-z0-9+/_\\-] ) | (?<= \\[nrt] )
    )
    (?P<payload>
        {_DIGIT}{{60,76}}+ (?= {_BREAK} )                        # wrapped: a first line,
        (?: {_BREAK} {_DIGIT}{{60,76}}+ (?! {_DIGIT} ) )*+       # the other full lines,
        (?: {_BREAK} {_DIGIT}{{1,59}}+ (?= [=\r\n\\"'<)] | $ ) )?  # and a short one, unless other text goes on there
      | (?= (?: {_DIGIT} | [_-] ){{40}} )                        # or one line, too long to be a word,
        (?: [A-Za-z0-9+/_-]++ | {_DIGIT} )++                     # in either alphabet
    ) ={{0,2}}
    """,
    re.VERBOSE,
)
# The latest signature is that of a tar archive, which ends at this byte.
_HEAD_BYTES = 262
# Enough base64 for those bytes, with room for line breaks and escapes.
_HEAD_CHARACTERS = 4 * _HEAD_BYTES
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def without_files(text: str) -> str:
    """Put a note in place of each file that a text holds in base64."""
    return _BASE64.sub(_note_if_file, text)


def is_file(content: bytes | bytearray) -> bool:
    """Whether these bytes start as a picture, a sound or another such file does.

    Text may start with a signature too, as "BMW" does with that of a bitmap. Only a PDF has no control byte near it.
    """
    head = bytes(content[:_HEAD_BYTES])
    if head.startswith(b"%PDF-"):
        return True
    return bool(_CONTROL_BYTE.search(head)) and filetype.guess(head) is not None


def _note_if_file(match: re.Match[str]) -> str:
    """Return the note for base64 that holds a file, and any other base64 as it is."""
    if match["url"] or is_file(_decode_head(match["payload"])):
        return WITHHELD
    return match[0]


def _decode_head(payload: str) -> bytes:
    """Decode the start of some base64, which may be wrapped or escaped."""
    digits = re.sub(_ESCAPED_PLUS, "+", payload[:_HEAD_CHARACTERS])
    digits = re.sub(rf"{_BREAK}|[\\\r]", "", digits)
    whole_groups = len(digits) - len(digits) % 4
    return base64.urlsafe_b64decode(digits[:whole_groups])
