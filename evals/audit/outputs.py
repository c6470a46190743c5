"""The files that an audit writes. Each appears whole, and none takes the place of anything but an earlier audit's."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO, cast

from evals.audit.baseline import HEADING
from evals.audit.screening import AuditFinding
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.run_folder import make_folder

__all__ = ["FILE_NAMES", "AuditFolder", "prepare_output", "write_text"]

# This file holds the settings, and marks a folder as an audit's.
_SETTINGS_FILE = "audit.json"
FILE_NAMES = (_SETTINGS_FILE, "summary.json", "findings.jsonl", "report.html")

# So many stand in the name that `tempfile` gives a draft.
_RANDOM_LETTERS = 8
# How the file of each flag begins. A file that begins otherwise is the user's.
_FIRST_CHARACTERS = {
    "--sarif": '{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "sottovoce"',
    "--write-baseline": HEADING,
}


def prepare_output(path: Path | None, flag: str) -> Path | None:
    """Check that a flag's file can be written without losing anything of the user's, and return its full path."""
    if path is None:
        return None
    file = user_path(path)
    start = _FIRST_CHARACTERS[flag].encode()
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"{flag} cannot write {path}: name a file in a folder that exists.")
    if file.exists() and file.stat().st_size:
        with file.open("rb") as stream:
            if stream.read(len(start)) != start:
                raise InputError(f"{path} exists, and {flag} did not write it. Name another file.")
    _remove_drafts(file)
    return file


def _remove_drafts(path: Path) -> None:
    """Delete any draft of this file that a killed audit has left, since it may have values in it."""
    for draft in path.parent.glob(f"{glob.escape(path.name)}{'[a-z0-9_]' * _RANDOM_LETTERS}.partial"):
        draft.unlink(missing_ok=True)


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """Write to a file that has no name, so that nothing is left if the process is killed, and then put it in place."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", dir=path.parent) as unnamed:
        yield cast(TextIO, unnamed)
        unnamed.seek(0)
        descriptor, draft = tempfile.mkstemp(".partial", path.name, path.parent)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                shutil.copyfileobj(unnamed, file)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Write a file from its pieces, which together may be too long to hold in memory."""
    with _replacing(path) as file:
        file.writelines(pieces)


class AuditFolder:
    """The folder of an audit, which holds audit.json, summary.json, findings.jsonl and report.html."""

    def __init__(self, path: Path) -> None:
        self.path = user_path(path)
        self.report = self.path / "report.html"
        self._findings = self.path / "findings.jsonl"

    def start(self, settings: dict[str, object]) -> None:
        """Make the folder and write the settings. Raises InputError if it holds anything but an audit."""
        for name in FILE_NAMES:
            _remove_drafts(self.path / name)
        if self.path.is_dir() and any(self.path.iterdir()) and not (self.path / _SETTINGS_FILE).is_file():
            raise InputError(f"{self.path} holds other files than an audit's. Give --out a new folder.")
        make_folder(self.path)
        write_text(self.path / _SETTINGS_FILE, [json.dumps({"format_version": 1, **settings}, indent=2)])

    def writing_findings(self) -> AbstractContextManager[TextIO]:
        """Open findings.jsonl for writing. The file appears when the block ends."""
        return _replacing(self._findings)

    def findings(self) -> Iterator[AuditFinding]:
        """Read the findings back, in the order of the logs."""
        with self._findings.open(encoding="utf-8") as file:
            yield from (AuditFinding(**json.loads(line)) for line in file)
