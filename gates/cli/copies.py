"""The folder of masked copies. A copy appears there only when it is whole, and a stopped run can be resumed."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gates.cli.filters import Write
from gates.text.files import Source
from protocols.errors import InputError
from protocols.files.paths import user_path

__all__ = ["Copies", "written_whole"]

_UNFINISHED, _JOB = ".sottovoce-unfinished", "job"


class Copies:
    """While the work goes on, a hidden folder holds the drafts and a digest of the options."""

    def __init__(self, out: Path) -> None:
        self._out, self.folder = out, user_path(out)
        self.drafts = self.folder / _UNFINISHED
        if (
            self.folder.exists()
            and not self.drafts.is_dir()
            and (not self.folder.is_dir() or any(self.folder.iterdir()))
        ):
            raise InputError(f"{out} already exists. Give --out a new or empty folder.")
        if any(parent.is_file() for parent in self.folder.parents):
            raise InputError(f"{out} is inside a file. Give --out a new or empty folder.")

    def start(self, sources: Sequence[Source], options: str) -> None:
        """Begin, or go on if the same options and files were being worked on."""
        if len({source.relative for source in sources}) < len(sources):
            raise InputError(
                "Two of the files have the same name, and so would their copies. Name their folder instead."
            )
        work = repr((options, [(str(source.path), str(source.relative)) for source in sources]))
        digest, record = hashlib.sha256(work.encode()).hexdigest(), self.drafts / _JOB
        if record.exists() and record.read_text() != digest:
            raise InputError(f"{self._out} was left unfinished with other options or files. Give --out a new folder.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.drafts.mkdir(mode=0o700, exist_ok=True)
        with written_whole(record, self.drafts) as write:
            write(digest, str.encode)

    def has(self, source: Source) -> bool:
        """Whether a source's copy is there, and is newer than the source."""
        copy = self.folder / source.relative
        return bool(source.path and copy.is_file() and copy.stat().st_mtime_ns > source.path.stat().st_mtime_ns)

    def finish(self) -> None:
        """Leave nothing but the copies."""
        shutil.rmtree(self.drafts)


@contextmanager
def written_whole(path: Path, drafts: Path) -> Iterator[Write]:
    """Write a draft that only its owner can read, and give it its name if nothing goes wrong."""
    handle, draft = tempfile.mkstemp(dir=drafts)
    try:
        with os.fdopen(handle, "wb") as file:
            yield lambda text, encode: file.writelines([encode(text)])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
