"""Turns a user's file into text, whichever encoding it was saved in."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from protocols.errors import InputError
from protocols.paths import user_path

__all__ = ["codec_of", "decode", "is_binary", "read_bytes", "read_text", "repaired"]

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_OR_WINDOWS = "sottovoce-cp1252"
# Control characters other than white space and those of a terminal's log.
_BINARY = re.compile(r"[\x01-\x06\x0e-\x19\x1c-\x1f]")
# No language that Windows-1252 is for has words like this, but Cyrillic or Shift JIS text that is read as it does.
_FOREIGN = re.compile(r"[\xc0-\xd6\xd8-\xf6\xf8-\xff]{5}|(?:[\u0192\u201a].){3}")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a file or a pipe, and refuse one past the limit."""
    file = user_path(path)
    try:
        if file.stat().st_size <= max_bytes:
            with file.open("rb") as stream:
                if len(data := stream.read(max_bytes + 1)) <= max_bytes:
                    return data
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes. Use a shorter file.")


def read_text(path: Path, max_bytes: int) -> str:
    """Read a text file, less the stray marks that joining and padding files leave."""
    return decode(read_bytes(path, max_bytes), path, tidy=True)


def decode(data: bytes, source: Path | str, tidy: bool = False) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, or UTF-32 with a byte-order mark."""
    with suppress(UnicodeDecodeError):
        codec = codec_of(data)
        text = data.decode(codec, _OR_WINDOWS if codec == "utf-8" else "strict").removeprefix("\ufeff")
        if tidy and codec == "utf-8" and _FOREIGN.search(text, 0, 1_000_000) and not _is_utf8(data):
            raise InputError(f"{source} seems to be in an older encoding for another script. Save it as UTF-8.")
        if not is_binary(text):
            return text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a") if tidy else text
    raise InputError(f"{source} is not plain text. Save it as text or CSV, in UTF-8.")


def is_binary(text: str) -> bool:
    """Whether what was decoded starts with more control characters than a text would."""
    return len(_BINARY.findall(text, 0, 10_000)) > min(len(text), 10_000) / 50


def repaired(text: str) -> str:
    """Read the bytes that `surrogateescape` kept as Windows-1252."""
    return text.encode(errors="surrogateescape").decode(errors=_OR_WINDOWS)


def codec_of(data: bytes) -> str:
    """The codec of a text that starts so. It leaves a byte-order mark in the text."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in its zero bytes: every second one in Latin text, and one beside each line break.
    even, odd = data[::2].count(0), data[1::2].count(0)
    breaks = data.count(b"\n\0") + data.count(b"\0\n")
    if abs(even - odd) > len(data) / 4 or (breaks > 1 and data.count(b"\n") <= breaks and min(even, odd) == 0):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _is_utf8(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(data.decode())
    return False


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Only the bytes that are not UTF-8 are read as Windows-1252, so that a stray one does not garble the rest."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_OR_WINDOWS, _as_windows)
