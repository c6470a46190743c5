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

# A `by` key with one of these names gets the column `by.NAME`.
_RESERVED_COLUMNS = {*Metric.model_fields, "cell", "study", "against", "split_by", "pooled_over"}


class Frames:
    """The metrics, episodes and outputs of a run or a sweep as pandas frames. Each is read when it is first used.

    In a sweep's frames, a row starts with its cell, its study and the options that were varied.
    """

    def __init__(self, runs: list[tuple[dict[str, str], RunFolder]], across: Sequence[Metric] = ()) -> None:
        """Each run comes with the first columns of its rows. `across` are a sweep's metrics that span several runs."""
        self._runs = runs
        self._across = across

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each row of the summaries, with a column for each `by` key. Paired differences have `against`."""
        rows = []
        for run_columns, run in self._runs:
            rows += [{**run_columns, **row} for row in _summary_rows(run.summary())]
        columns_by_cell = {run_columns.get("cell"): run_columns for run_columns, _ in self._runs}
        for metric in self._across:
            by = dict(metric.by)
            cell = str(by.pop("cell"))
            against = by.pop("against", None)
            columns = _metric_columns(metric.model_copy(update={"by": by}))
            if against is None:
                rows.append({"cell": cell, "study": cell.partition(" ")[0], **columns})
            elif cell in columns_by_cell and against in columns_by_cell:
                rows.append({**columns_by_cell[cell], **columns, "against": against})
        return pd.DataFrame(rows)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode, with columns such as `case.key`, `scores.accuracy` and `turns.0.sent`."""
        rows = [{**run_columns, **dict(_episode_columns(episode))} for run_columns, episode in self._all_episodes()]
        return pd.DataFrame(rows)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """For the PII battery: a row for each output with no `gate`, and one for each gate that read it."""
        rows = []
        for run_columns, episode in self._all_episodes():
            rows += [{**run_columns, **output._asdict()} for output in output_rows(episode)]
            rows += [{**run_columns, **output._asdict()} for output in assistant_rows(episode)]
        nullable_types = {"budget": "Int64", "flagged": "boolean", "blocked": "boolean", "leaks": "boolean"}
        return pd.DataFrame(rows, columns=None if rows else OutputRow._fields).astype(nullable_types)

    def _all_episodes(self) -> Iterator[tuple[dict[str, str], Episode]]:
        """Yield every episode, with the columns that name its run."""
        for run_columns, run in self._runs:
            for episode in run.episodes():
                yield run_columns, episode


def load(path: Path | str) -> Frames:
    """Open a run's folder, or a sweep's with the cells that are done."""
    sweep = SweepFolder(path)
    if not sweep.index.exists():
        run = RunFolder(path)
        run.manifest()  # This raises InputError now, and not at first use, if the folder holds no run.
        return Frames([({}, run)])
    cells = sweep.cells()
    varied_options: dict[str, Any] = {}
    for cell in cells:
        varied_options.update(cell.values)
    runs = []
    for cell in cells:
        if cell.status == "done":
            run_columns: dict[str, Any] = {"cell": cell.name, "study": cell.study}
            run_columns |= {f"vary.{name}": cell.values.get(name) for name in varied_options}
            runs.append((run_columns, sweep.run_of(cell)))
    if not runs:
        raise InputError(f"No cell of {sweep.path} is done. Run the sweep again first.")
    sweep_rows = RunFolder(sweep.path).summary() if sweep.summary.exists() else ()
    return Frames(runs, [row for row in sweep_rows if "against" in row.by or row.name.endswith("_over_seeds")])


def save(frame: pd.DataFrame, path: Path | str) -> None:
    """Write .csv or .parquet, readable by its owner only. In CSV, text that looks like a formula gets an apostrophe."""
    path = user_path(path)
    frame = frame.apply(_with_one_type)
    if path.suffix.lower() == ".csv":
        data = csv_bytes(frame)
    elif path.suffix.lower() == ".parquet":
        buffer = io.BytesIO()
        frame.to_parquet(buffer, index=False)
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


def _summary_rows(metrics: Sequence[Metric]) -> Iterator[dict[str, object]]:
    """Yield the columns of each metric. `pooled_over` lists the keys that it lacks and others of its name have."""
    keys_by_name = defaultdict[str, set[str]](set)
    for metric in metrics:
        keys_by_name[metric.name].update(metric.by)
    for metric in metrics:
        missing_keys = keys_by_name[metric.name] - metric.by.keys()
        yield _metric_columns(metric) | {"pooled_over": ",".join(sorted(missing_keys))}


def _metric_columns(metric: Metric) -> dict[str, object]:
    """Flatten a metric into columns: its fields, its `by` keys, and the counts of the episodes that it leaves out."""
    columns = {"name": metric.name, **metric.model_dump(exclude={"name", "by", "left_out"})}
    columns["split_by"] = ",".join(sorted(metric.by))
    for key, value in metric.by.items():
        columns[f"by.{key}" if key in _RESERVED_COLUMNS else key] = value
    for outcome, count in (metric.left_out or {}).items():
        columns[f"left_out.{outcome}"] = count
    return columns


def _episode_columns(episode: Episode) -> Iterator[tuple[str, object]]:
    """Yield the name and the value of each of an episode's columns."""
    yield from episode.model_dump(include={"id", "round", "outcome", "error"}).items()
    yield from _flatten(episode.model_dump(include={"case", "scores", "details"}), "")
    for index, turn in enumerate(episode.turns):
        fields = {
            "speaker": turn.sent.speaker,
            "sent": turn.sent.text,
            "reasoning": turn.sent.reasoning,
            "delivered": turn.heard if turn.delivered else None,
        }
        yield from _flatten(fields, f"turns.{index}.")


def _flatten(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, object]]:
    """Yield the values of nested dicts under dotted names."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _with_one_type(column: Any) -> Any:
    """Write a column as JSON if it holds lists, or both numbers and text. Neither file format can hold those."""
    if column.dtype != object:
        return column
    types = set(map(type, column.dropna()))
    if types in ({str}, {bool}, set()):
        return column
    return column.map(_as_text, na_action="ignore")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
