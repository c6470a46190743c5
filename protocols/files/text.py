"""Turns a user's file into text, whichever encoding it was saved in."""

from pathlib import Path

from protocols.errors import InputError
from protocols.files.paths import user_path

__all__ = ["codec_of", "decode", "read_bytes", "read_text"]

# Each of these leaves a byte-order mark in the text, so that the text encodes to the same bytes again.
_CODECS = (
    "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254",
    "cp932", "cp949", "gb18030",
)  # fmt: skip
# A few accents can fit two code pages about equally well, and then the commonest is the better bet.
_COMMONEST, _SURE_ENOUGH = 1.25, 0.0025
# chardet can take a very small one for UTF-16.
_ARCHIVES = (b"\x1f\x8b\x08", b"PK\x03\x04", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# A terminal's log is text, however many colours and bells it has.
_TERMINAL = bytes.maketrans(b"\x07\x08\x1a\x1b", b"    ")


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
    """Decode a whole file."""
    codec = codec_of(data, source, _SURE_ENOUGH)
    try:
        text = data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not in one encoding: byte {error.start:,} is no {codec}. Save it as UTF-8."
        ) from error
    return text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a") if tidy else text


def codec_of(data: bytes, source: Path | str, least_confidence: float = 0.0) -> str:
    """The codec of a text that starts so, as chardet judges it."""
    import chardet

    ranked = chardet.detect_all(data.translate(_TERMINAL), True, include_encodings=_CODECS, max_bytes=len(data) or 1)
    best = max(ranked, key=lambda each: each["confidence"] * (_COMMONEST if each["encoding"] == "Windows-1252" else 1))
    if data.startswith(_ARCHIVES) or not (codec := best["encoding"]):
        raise InputError(f"{source} is not plain text. Save it as text or CSV, in UTF-8.")
    if codec.lower().startswith("utf"):
        return codec
    # A log that is ASCII so far, or UTF-8 but for a cut character, must not be read on in a code page.
    sound = data.decode(errors="ignore")
    accents, faults = len(sound) - len(sound.encode("ascii", "ignore")), len(data) - len(sound.encode())
    if faults <= accents:
        return "utf-8"
    if best["confidence"] < least_confidence:
        raise InputError(f"{source} is in an older encoding, and is too short to tell which. Save it as UTF-8.")
    return codec
