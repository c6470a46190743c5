"""Takes a frame or a column of pandas apart into rows that can be masked, and puts it together again."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["Table", "distinct_keys", "is_table"]


def is_table(node: Any) -> bool:
    """Whether it is a frame or a column. An application that has not imported pandas has neither."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(node, pandas.DataFrame | pandas.Series)


class Table:
    """A frame or a column as `rows`: a dict for each row, by the labels of its columns and of its index.

    One more row comes last, with those labels and no values, so that the labels of an empty table are masked too.
    """

    def __init__(self, table: Any, prepare_cell: Callable[[Any], Any]) -> None:
        """Take the table apart. `prepare_cell` makes a cell ready to be masked."""
        self._table = table
        self._frame = table.to_frame(name=table.name) if table.ndim == 1 else table
        self._columns = [self._frame.iloc[:, place] for place in range(self._frame.shape[1])]
        self._levels = [self._frame.index.get_level_values(level) for level in range(self._frame.index.nlevels)]
        arrays = [*self._columns, *self._levels]
        keys = distinct_keys([*self._frame.columns, *self._frame.index.names])
        self.rows = [dict(zip(keys, map(prepare_cell, cells), strict=True)) for cells in zip(*arrays, strict=True)]
        self.rows.append(dict.fromkeys(keys))

    def rebuild(self, masked_rows: Sequence[dict[str, Any]]) -> Any:
        """Put the table together again from these rows. What has not changed keeps its type."""
        import pandas as pd

        width = len(self._columns)
        changed_cells = [self._changed_cells(masked_rows, place) for place in range(width + len(self._levels))]
        frame = self._frame.copy()
        for place, (column, cells) in enumerate(zip(self._columns, changed_cells, strict=False)):
            frame.isetitem(place, _array_for(column, cells))
        levels = [_array_for(level, cells) for level, cells in zip(self._levels, changed_cells[width:], strict=True)]
        if len(levels) > 1:
            frame.index = pd.MultiIndex.from_arrays(levels)
        elif changed_cells[width] or isinstance(frame.index, pd.CategoricalIndex):
            frame.index = pd.Index(levels[0])
        labels = self._masked_labels(list(masked_rows[-1]))
        frame.index = frame.index.set_names(labels[width:])
        if labels[:width] != list(frame.columns):
            frame.columns = pd.Index(labels[:width])
        return frame.iloc[:, 0].rename(labels[0]) if self._table.ndim == 1 else frame

    def _changed_cells(self, masked_rows: Sequence[dict[str, Any]], place: int) -> list[Any] | None:
        """The cells of a column or of a level of the index, or None if the gate has changed none."""
        key = list(self.rows[-1])[place]
        masked_key = list(masked_rows[-1])[place]
        cells = [row[masked_key] for row in masked_rows[:-1]]
        is_same = all(cell is row[key] for cell, row in zip(cells, self.rows, strict=False))
        array = [*self._columns, *self._levels][place]
        # Preparing a text may have changed it already.
        pairs = zip(cells, array, strict=True)
        is_same &= all(cell == given for cell, given in pairs if isinstance(given, str | bytes))
        # An object in a cell may hold more than the gate was shown of it.
        return None if is_same and array.dtype != object else cells

    def _masked_labels(self, masked_keys: Sequence[str]) -> list[Any]:
        """The labels of the columns and then of the index, each as it was unless the gate has changed it."""
        labels = [*self._frame.columns, *self._frame.index.names]
        for place, (key, masked) in enumerate(zip(self.rows[-1], masked_keys, strict=True)):
            if masked != key:
                parts = masked.rstrip().split(" | ")
                labels[place] = tuple(parts) if isinstance(labels[place], tuple) else masked.rstrip()
        return labels


def distinct_keys(labels: Sequence[Any]) -> list[str]:
    """Labels as strings that all differ. The later of two that are the same gets a space."""
    keys: dict[str, None] = {}
    for label in labels:
        parts = label if isinstance(label, tuple) else (label,)
        key = " | ".join("" if part is None else str(part) for part in parts)
        while key in keys:
            key += " "
        keys[key] = None
    return list(keys)


def _array_for(original: Any, cells: list[Any] | None) -> Any:
    """The array of a column or of an index: these cells, or the original's if `cells` is None."""
    import pandas as pd

    if cells is not None:
        return pd.Series(cells, dtype=object).array
    # A category that no row has was never read.
    if isinstance(original.dtype, pd.CategoricalDtype):
        return original.array.remove_unused_categories()
    return original.array
