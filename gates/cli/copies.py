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

__all__ = ["Copies", "atomic_writer"]

_DRAFTS_FOLDER = ".sottovoce-unfinished"
_JOB_DIGEST_FILE = "job"


class Copies:
    """The folder that --out names. Until the work ends, a hidden folder in it has the drafts and the job's digest."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.folder = user_path(out)
        self.drafts = self.folder / _DRAFTS_FOLDER
        if self.folder.exists():
            is_unfinished = self.drafts.is_dir()
            if not (is_unfinished or _is_empty_folder(self.folder)):
                raise InputError(f"{out} already exists. Give --out a new or empty folder.")
        if any(parent.is_file() for parent in self.folder.parents):
            raise InputError(f"{out} is inside a file. Give --out a new or empty folder.")

    def start(self, sources: Sequence[Source], options: str) -> None:
        """Make the folder, or go on in an unfinished one if it was begun with the same options and files."""
        if len({source.relative for source in sources}) < len(sources):
            raise InputError(
                "Two of the files have the same name, and so would their copies. Name their folder instead."
            )
        work = repr((options, [(str(source.path), str(source.relative)) for source in sources]))
        digest = hashlib.sha256(work.encode()).hexdigest()
        digest_file = self.drafts / _JOB_DIGEST_FILE
        if digest_file.exists() and digest_file.read_text() != digest:
            raise InputError(f"{self._out} was left unfinished with other options or files. Give --out a new folder.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.drafts.mkdir(mode=0o700, exist_ok=True)
        with atomic_writer(digest_file, self.drafts) as write:
            write(digest, str.encode)

    def is_up_to_date(self, source: Source) -> bool:
        """Whether a source's copy is there, and is newer than the source."""
        copy = self.folder / source.relative
        return bool(source.path and copy.is_file() and copy.stat().st_mtime_ns > source.path.stat().st_mtime_ns)

    def finish(self) -> None:
        """Remove the hidden folder, which leaves nothing but the copies."""
        shutil.rmtree(self.drafts)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


@contextmanager
def atomic_writer(path: Path, drafts: Path) -> Iterator[Write]:
    """Give a function that writes to a draft, which only its owner can read. If all goes well, it becomes `path`."""
    handle, draft = tempfile.mkstemp(dir=drafts)
    try:
        with os.fdopen(handle, "wb") as file:
            yield lambda text, encode: file.writelines([encode(text)])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
