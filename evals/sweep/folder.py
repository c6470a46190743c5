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
    """A cell as sweep.json lists it. `name` is its folder in the sweep's, and `values` labels its varied options."""

    name: str
    title: str
    study: str
    game: str
    values: dict[str, str]
    status: Literal["waiting", "done", "stopped", "failed"] = "waiting"
    error: str | None = None
    digest: str
    """The digest of its options and their files. A cell that is done is opened again only if this changes."""

    @property
    def report_link(self) -> str:
        """The path from the sweep's report to this cell's."""
        return f"{self.name}/report.html"

    @property
    def varied_options(self) -> list[str]:
        """The options that vary in its study, apart from the seed."""
        return [option for option in self.values if option != "seed"]

    def join_values(self, options: Sequence[str]) -> str:
        """List its values of these options, between commas."""
        return ", ".join(self.values[option] for option in options)


class _Index(Record):
    format_version: int = _FORMAT_VERSION
    cells: tuple[CellRecord, ...]


class SweepFolder:
    """Reads and writes a sweep's folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.index = self.path / "sweep.json"
        self.summary = self.path / "summary.json"
        self.report = self.path / "report.html"

    def cells(self) -> tuple[CellRecord, ...]:
        """Read the cells from sweep.json, in the order of the sweep's lists. A new folder has none."""
        if not self.index.exists():
            return ()
        try:
            content = json.loads(self.index.read_bytes())
            if content["format_version"] <= _FORMAT_VERSION:
                return _Index.model_validate(content).cells
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.index} is damaged. Restore it, or use another folder.") from error
        raise InputError(f"{self.path} was written by a newer Sottovoce. Upgrade to open it.")

    def run_of(self, cell: CellRecord) -> RunFolder:
        """The folder of a cell's run."""
        return RunFolder(self.path / cell.name)

    def costs(self) -> dict[str, float]:
        """Read how many US dollars each cell has spent, by its name. This covers cells that are no longer listed."""
        costs = {}
        for usage_file in self.path.glob("*/*/usage.json"):
            run = RunFolder(usage_file.parent)
            name = run.path.relative_to(self.path).as_posix()
            costs[name] = sum(account.cost_usd or 0.0 for account in run.accounts())
        return costs

    def write(self, cells: Sequence[CellRecord]) -> None:
        """Write sweep.json."""
        write_atomically(self.index, (_Index(cells=tuple(cells)).model_dump_json(indent=1) + "\n").encode())
