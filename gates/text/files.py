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
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Source:
    """`path` is None for standard input. `name` is for messages, and `relative` is the copy's place within --out."""

    name: str
    path: Path | None
    relative: Path

    @property
    def size(self) -> int:
        """In bytes, or 0 if it cannot be known beforehand."""
        if self.path is None:
            return _size_of_standard_input()
        return self.path.stat().st_size if self.path.is_file() else 0

    @contextmanager
    def opened(self, unzip: bool = False) -> Iterator["Text"]:
        """Raises InputError if it cannot be read or is not text. To `unzip` is to read the text in a .gz file."""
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
    try:
        status = os.fstat(sys.stdin.fileno())
    except (AttributeError, OSError, ValueError):
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


class Text:
    """Decodes so that `encode` gives back the same bytes, even those that are not valid."""

    def __init__(self, stream: BufferedIOBase, name: str) -> None:
        self._stream, self._name, self._first = stream, name, b""
        while len(self._first) < 4 and (more := stream.read1(_BLOCK)):
            self._first += more
        self._codec = codec_of(self._first, name)
        self._errors = "surrogatepass" if self._codec.lower().startswith(("utf-16", "utf-32")) else "surrogateescape"

    def encode(self, text: str) -> bytes:
        """In the encoding that it came in."""
        return text.encode(self._codec, self._errors)

    def blocks(self) -> Iterator[str]:
        """Each comes as soon as it has arrived, so that a pipe is followed live."""
        decoder, data = codecs.getincrementaldecoder(self._codec)(self._errors), self._first
        try:
            while data:
                yield decoder.decode(data)
                data = self._stream.read1(_BLOCK)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise self._no_text() from error

    def lines(self, limit: int) -> Iterator[list[str]]:
        """The whole lines of each block. One that is longer than `limit` is refused."""
        rest = ""
        for block in self.blocks():
            # A return at the end may be the first half of a line's end.
            text, held = (rest + block).removesuffix("\r"), ("\r" if (block or rest).endswith("\r") else "")
            *lines, rest = _LINE_END.split(text) if "\r" in rest[-1:] + block or "\n" in block else [text]
            rest += held
            yield lines
            if len(rest) > limit:
                raise InputError(f"{self._name} has a line over the limit of {limit:,} characters. Shorten it.")
        yield [rest.removesuffix("\r")]

    def _no_text(self) -> InputError:
        return InputError(f"{self._name} is not plain text. Save it as text, in UTF-8.")


def find_sources(given: Sequence[Path], out: Path | None = None) -> list[Source]:
    """A folder stands for every file under it, in order, less `.git` and `out`. A link out of it cannot be opened."""
    sources = []
    for each in given or [Path("-")]:
        path = user_path(each)
        if str(each) == "-":
            sources.append(Source("standard input", None, Path("standard-input")))
        elif path.is_dir():
            within = path.resolve().name if len(given) > 1 else ""
            sources += [Source(str(each / file), path / file, within / file) for file in _files_under(path, out)]
        elif path.exists():
            sources.append(Source(str(each), path, Path(path.name)))
        else:
            raise InputError(f"Cannot read {each}: there is no such file. Check the path.")
    if not sources:
        raise InputError(f"{given[0]} holds no files. Check the path.")
    return sources


def _files_under(folder: Path, out: Path | None) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for root, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name for name in folders if name != ".git" and Path(root, name).resolve() != (out and out.resolve())
        )
        away = [name for name in folders if not Path(root, name).resolve().is_relative_to(folder.resolve())]
        files = [name for name in names if Path(root, name).is_file()]
        yield from (Path(root, name).relative_to(folder) for name in sorted([*files, *away]))
