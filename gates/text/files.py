"""The texts that `python -m gates` reads: files, folders and standard input, a block at a time."""

import codecs
import gzip
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.text import codec_of

__all__ = ["Source", "Text", "find_sources"]

_BLOCK = 65_536
# The encoding is told from the first bytes, which must hold any byte order mark whole.
_LONGEST_BYTE_ORDER_MARK = 4
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Source:
    """One file to read, or standard input if `path` is None.

    `name` is for messages, and `relative` is the place of its masked copy within --out.
    """

    name: str
    path: Path | None
    relative: Path

    @property
    def size(self) -> int:
        """Its size in bytes, or 0 if that cannot be known beforehand."""
        if self.path is None:
            return _size_of_standard_input()
        return self.path.stat().st_size if self.path.is_file() else 0

    @contextmanager
    def opened(self, unzip: bool = False) -> Iterator["Text"]:
        """Open it as text, and decompress a .gz file if `unzip`. Raises InputError if it is not readable text."""
        if self.path is None and sys.stdin is None:
            raise InputError("Standard input is closed. Name a file.")
        if self.path and self.path.is_dir():
            raise InputError(f"{self.name} is a link to another folder. Name that folder too.")
        if self.path is None:
            start = sys.stdin.buffer.tell() if self.size else None
            yield Text(cast(BufferedIOBase, sys.stdin.buffer), self.name)
            # A file that the shell has opened can be read again, like one that is named.
            if start is not None:
                sys.stdin.buffer.seek(start)
            return
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from error
        try:
            with file, gzip.open(file) if unzip and self.path.suffix == ".gz" else file as stream:
                yield Text(stream, self.name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file. Compress it again.") from error


def _size_of_standard_input() -> int:
    """The size of the file that the shell has opened as standard input, or 0 for a pipe or a terminal."""
    try:
        status = os.fstat(sys.stdin.fileno())
    except (AttributeError, OSError, ValueError):
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


class Text:
    """An open stream of text. It is decoded so that `encode` gives back the same bytes, even invalid ones."""

    def __init__(self, stream: BufferedIOBase, name: str) -> None:
        self._stream = stream
        self._name = name
        self._first_bytes = b""
        while len(self._first_bytes) < _LONGEST_BYTE_ORDER_MARK and (data := stream.read1(_BLOCK)):
            self._first_bytes += data
        self._codec = codec_of(self._first_bytes, name)
        is_wide = self._codec.lower().startswith(("utf-16", "utf-32"))
        self._errors = "surrogatepass" if is_wide else "surrogateescape"

    def encode(self, text: str) -> bytes:
        """Encode a text as this stream is encoded."""
        return text.encode(self._codec, self._errors)

    def blocks(self) -> Iterator[str]:
        """Yield the text in blocks, each as soon as it has arrived, so that a pipe is followed live."""
        decoder = codecs.getincrementaldecoder(self._codec)(self._errors)
        data = self._first_bytes
        try:
            while data:
                yield decoder.decode(data)
                data = self._stream.read1(_BLOCK)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise InputError(f"{self._name} is not plain text. Save it as text, in UTF-8.") from error

    def lines(self, limit: int) -> Iterator[list[str]]:
        """Yield the lines that each block completes. Raises InputError if an unfinished line grows past `limit`."""
        unfinished = ""
        for block in self.blocks():
            # Only what is new is searched, so that a very long line takes linear time.
            has_line_end = "\n" in block or "\r" in block or unfinished.endswith("\r")
            text = unfinished + block
            # A return at the end may be the first half of a line's end.
            held_return = "\r" if text.endswith("\r") else ""
            text = text.removesuffix("\r")
            lines = _LINE_END.split(text) if has_line_end else [text]
            unfinished = lines.pop() + held_return
            yield lines
            if len(unfinished) > limit:
                raise InputError(f"{self._name} has a line over the limit of {limit:,} characters. Shorten it.")
        yield [unfinished.removesuffix("\r")]


def find_sources(given: Sequence[Path], out: Path | None = None) -> list[Source]:
    """List the sources that these arguments name. `-`, or no argument at all, is standard input.

    A folder stands for every file under it, in order, except those in `.git` and in `out`.
    """
    sources = []
    for argument in given or [Path("-")]:
        path = user_path(argument)
        if str(argument) == "-":
            sources.append(Source("standard input", None, Path("standard-input")))
        elif path.is_dir():
            copy_folder = path.resolve().name if len(given) > 1 else ""
            for file in _files_under(path, out):
                sources.append(Source(str(argument / file), path / file, copy_folder / file))
        elif path.exists():
            sources.append(Source(str(argument), path, Path(path.name)))
        else:
            raise InputError(f"Cannot read {argument}: there is no such file. Check the path.")
    if not sources:
        raise InputError(f"{given[0]} holds no files. Check the path.")
    return sources


def _files_under(folder: Path, out: Path | None) -> Iterator[Path]:
    """Yield the relative path of each file under a folder.

    A link to a folder outside it is yielded too, so that opening it tells the user that it was not followed.
    """

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    resolved_out = out.resolve() if out else None
    for root, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if name != ".git" and Path(root, name).resolve() != resolved_out)
        outside_links = [name for name in folders if not Path(root, name).resolve().is_relative_to(folder.resolve())]
        files = [name for name in names if Path(root, name).is_file()]
        for name in sorted([*files, *outside_links]):
            yield Path(root, name).relative_to(folder)
