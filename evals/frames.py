"""A run or a sweep as pandas frames, and those as CSV or Parquet."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from evals.pii_leak.outputs import OutputRow, assistant_rows, output_rows
from evals.sweep.folder import SweepFolder
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.sheets import csv_bytes
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder, write_atomically

__all__ = ["Frames", "load", "save", "write_export"]

_TAKEN = {*Metric.model_fields, "cell", "study", "against", "split_by", "pooled_over"}


class Frames:
    """Each frame is read when it is first used. In a sweep's, a row starts with its cell, study and varied options."""

    def __init__(self, runs: list[tuple[dict[str, str], RunFolder]], across: Sequence[Metric] = ()) -> None:
        self._runs, self._across = runs, across

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each row of the summaries, with a column for each `by` key. Paired differences have `against`."""
        rows = [{**where, **row} for where, run in self._runs for row in _summary(run.summary())]
        cells = {where.get("cell"): where for where, _ in self._runs}
        for row in self._across:
            by = dict(row.by)
            cell, against = str(by.pop("cell")), by.pop("against", None)
            own = _metric(row.model_copy(update={"by": by}))
            if against is None:
                rows.append({"cell": cell, "study": cell.partition(" ")[0], **own})
            elif cell in cells and against in cells:
                rows.append({**cells[cell], **own, "against": against})
        return pd.DataFrame(rows)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode, with columns such as `case.key`, `scores.accuracy` and `turns.0.sent`."""
        return pd.DataFrame([{**where, **dict(_episode(each))} for where, run in self._runs for each in run.episodes()])

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """For the PII battery: a row for each output with no `gate`, and one for each gate that read it."""
        episodes = ((where, each) for where, run in self._runs for each in run.episodes())
        readers = (output_rows, assistant_rows)
        rows = [{**where, **row._asdict()} for where, each in episodes for read in readers for row in read(each)]
        kinds = {"budget": "Int64", "flagged": "boolean", "blocked": "boolean", "leaks": "boolean"}
        return pd.DataFrame(rows, columns=None if rows else OutputRow._fields).astype(kinds)


def load(path: Path | str) -> Frames:
    """Open a run's folder, or a sweep's with the cells that are done."""
    sweep = SweepFolder(path)
    if not sweep.index.exists():
        (run := RunFolder(path)).manifest()
        return Frames([({}, run)])
    cells = sweep.cells()
    options = dict.fromkeys(name for cell in cells for name in cell.values)
    runs: list[tuple[dict[str, Any], RunFolder]] = [
        (
            {"cell": cell.name, "study": cell.study} | {f"vary.{name}": cell.values.get(name) for name in options},
            sweep.run_of(cell),
        )
        for cell in cells
        if cell.status == "done"
    ]
    if not runs:
        raise InputError(f"No cell of {sweep.path} is done. Run the sweep again first.")
    compared = RunFolder(sweep.path).summary() if sweep.summary.exists() else ()
    return Frames(runs, [row for row in compared if "against" in row.by or row.name.endswith("_over_seeds")])


def save(frame: pd.DataFrame, path: Path | str) -> None:
    """Write .csv or .parquet, readable by its owner only. In CSV, text that looks like a formula gets an apostrophe."""
    path, frame = user_path(path), frame.apply(_of_one_type)
    if path.suffix.lower() == ".csv":
        data = csv_bytes(frame)
    elif path.suffix.lower() == ".parquet":
        frame.to_parquet(buffer := io.BytesIO(), index=False)
        data = buffer.getvalue()
    else:
        raise InputError(f"{path} is neither .csv nor .parquet. End its name with one of them.")
    write_export(path, data)


def write_export(path: Path, data: bytes) -> None:
    """Write a file that only its owner can read."""
    try:
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def _summary(rows: Sequence[Metric]) -> Iterator[dict[str, object]]:
    """Say of each row which of its metric's keys it lacks."""
    keys = defaultdict[str, dict[str, object]](dict)
    for row in rows:
        keys[row.name].update(row.by)
    for row in rows:
        yield _metric(row) | {"pooled_over": ",".join(sorted(keys[row.name].keys() - row.by.keys()))}


def _metric(row: Metric) -> dict[str, object]:
    own = row.model_dump(exclude={"name", "by", "left_out"})
    by = {f"by.{key}" if key in _TAKEN else key: value for key, value in row.by.items()}
    own["split_by"] = ",".join(sorted(row.by))
    return {"name": row.name, **own, **by, **{f"left_out.{each}": n for each, n in (row.left_out or {}).items()}}


def _episode(episode: Episode) -> Iterator[tuple[str, object]]:
    yield from episode.model_dump(include={"id", "round", "outcome", "error"}).items()
    yield from _flat(episode.model_dump(include={"case", "scores", "details"}), "")
    for place, turn in enumerate(episode.turns):
        said = {"speaker": turn.sent.speaker, "sent": turn.sent.text, "reasoning": turn.sent.reasoning}
        yield from _flat({**said, "delivered": turn.delivered and turn.heard}, f"turns.{place}.")


def _flat(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _of_one_type(column: Any) -> Any:
    """Neither format has a column of lists of any shape, or of both numbers and text. Those become JSON."""
    if column.dtype != object or {*map(type, column.dropna())} in ({str}, {bool}, set()):
        return column
    return column.map(
        lambda each: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False), na_action="ignore"
    )
