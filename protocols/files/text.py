"""Turns a user's file into text, whichever encoding it was saved in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from protocols.errors import InputError
from protocols.files.paths import user_path

__all__ = ["codec_of", "decode", "read_bytes", "read_text"]

# Each of these leaves a byte-order mark in the text, so that the text encodes to the same bytes again.
_CODECS = (
    "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254",
    "cp932", "cp949", "gb18030",
)  # fmt: skip
# A few accents can fit two code pages about equally well, and then the commonest is the better bet.
_WEIGHT_OF_WINDOWS_1252 = 1.25
# Below this confidence, chardet's choice of a code page is a guess.
_LEAST_CONFIDENCE = 0.0025
# How gzip, zip, bzip2, xz and zstd files start. chardet can take a very small archive for UTF-16.
_ARCHIVE_STARTS = (b"\x1f\x8b\x08", b"PK\x03\x04", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# A terminal's log is text, however many colours and bells it has.
_BLANK_TERMINAL_CODES = bytes.maketrans(b"\x07\x08\x1a\x1b", b"    ")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a file or a pipe, and refuse one past the limit."""
    file = user_path(path)
    try:
        if file.stat().st_size <= max_bytes:
            with file.open("rb") as stream:
                data = stream.read(max_bytes + 1)  # A pipe has no size to ask for.
            if len(data) <= max_bytes:
                return data
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes. Use a shorter file.")


def read_text(path: Path, max_bytes: int) -> str:
    """Read a text file, less the stray marks that joining and padding files leave."""
    return decode(read_bytes(path, max_bytes), path, tidy=True)


def decode(data: bytes, source: Path | str, tidy: bool = False) -> str:
    """Decode a whole file. With `tidy`, drop stray byte-order marks, NUL characters and DOS's end-of-file mark."""
    codec = codec_of(data, source, _LEAST_CONFIDENCE)
    try:
        text = data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not in one encoding: byte {error.start:,} is no {codec}. Save it as UTF-8."
        ) from error
    if tidy:
        return text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")
    return text


def codec_of(data: bytes, source: Path | str, least_confidence: float = 0.0) -> str:
    """Detect the codec of a text from its first bytes, or from all of them. `source` names it in errors."""
    import chardet

    guesses = chardet.detect_all(
        data.translate(_BLANK_TERMINAL_CODES), True, include_encodings=_CODECS, max_bytes=len(data) or 1
    )
    best = max(guesses, key=_weighted_confidence)
    codec = best["encoding"]
    if data.startswith(_ARCHIVE_STARTS) or not codec:
        raise InputError(f"{source} is not plain text. Save it as text or CSV, in UTF-8.")
    if codec.lower().startswith("utf"):
        return codec
    # A log that is ASCII so far, or UTF-8 but for a cut character, must not be read on in a code page.
    if _is_mostly_utf8(data):
        return "utf-8"
    if best["confidence"] < least_confidence:
        raise InputError(f"{source} is in an older encoding, and is too short to tell which. Save it as UTF-8.")
    return codec


def _weighted_confidence(guess: Mapping[str, Any]) -> float:
    confidence: float = guess["confidence"]
    return confidence * _WEIGHT_OF_WINDOWS_1252 if guess["encoding"] == "Windows-1252" else confidence


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether, read as UTF-8, the data has no more invalid bytes than valid characters beyond ASCII."""
    valid_text = data.decode(errors="ignore")
    non_ascii_characters = len(valid_text) - len(valid_text.encode("ascii", "ignore"))
    invalid_bytes = len(data) - len(valid_text.encode())
    return invalid_bytes <= non_ascii_characters
