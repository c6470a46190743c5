"""A sweep's folder: a run folder for each cell, and sweep.json, which lists them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.records import Record
from protocols.run_folder import RunFolder, write_atomically

__all__ = ["CellRecord", "SweepFolder"]

_FORMAT_VERSION = 1


class CellRecord(Record):
    """How one cell stands. `name` is its folder in the sweep's, and `values` names what varies."""

    name: str
    title: str
    study: str
    game: str
    values: dict[str, str]
    status: Literal["waiting", "done", "stopped", "failed"] = "waiting"
    error: str | None = None
    digest: str
    """Of its options and their files. A cell that is done is opened again only if this changes."""


class _Index(Record):
    format_version: int = _FORMAT_VERSION
    cells: tuple[CellRecord, ...]


class SweepFolder:
    """Reads and writes a sweep's folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.index, self.summary, self.report = (
            self.path / name for name in ("sweep.json", "summary.json", "report.html")
        )

    def cells(self) -> tuple[CellRecord, ...]:
        """In the order of the sweep's lists. A new folder has none."""
        if not self.index.exists():
            return ()
        try:
            if (content := json.loads(self.index.read_bytes()))["format_version"] <= _FORMAT_VERSION:
                return _Index.model_validate(content).cells
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.index} is damaged. Restore it, or use another folder.") from error
        raise InputError(f"{self.path} was written by a newer Sottovoce. Upgrade to open it.")

    def run_of(self, cell: CellRecord) -> RunFolder:
        """A cell's own folder."""
        return RunFolder(self.path / cell.name)

    def costs(self) -> dict[str, float]:
        """What each cell has spent, also one that the sweep no longer lists."""
        folders = (RunFolder(each.parent) for each in self.path.glob("*/*/usage.json"))
        return {
            folder.path.relative_to(self.path).as_posix(): sum(each.cost_usd or 0.0 for each in folder.accounts())
            for folder in folders
        }

    def write(self, cells: Sequence[CellRecord]) -> None:
        """Write sweep.json."""
        write_atomically(self.index, (_Index(cells=tuple(cells)).model_dump_json(indent=1) + "\n").encode())
