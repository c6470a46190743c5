"""Pools the cells that differ only in their seed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from environments.game import batched
from environments.report.page import Cell as TableCell
from environments.report.page import Section, Table, figure, interval
from environments.report.rows import label_of
from evals.sweep.finished import FinishedCell
from evals.sweep.folder import CellRecord
from protocols.metrics import mean
from protocols.records import Metric

__all__ = ["Setting", "over_seeds", "pool_seeds", "results_sections", "setting_of"]

Setting = tuple[str, str]
"""A study, and the values that vary in it apart from the seed."""

# More columns than this would not fit a terminal.
_SETTINGS_IN_A_TABLE = 4


def setting_of(cell: CellRecord) -> Setting:
    """A cell's setting, which it shares with the cells that differ from it only in their seed."""
    return cell.study, ", ".join(f"{option}={cell.values[option]}" for option in cell.varied_options)


def over_seeds(rows: Sequence[Metric]) -> Metric:
    """Take the mean of one figure's measured rows, with Student's interval over the seeds.

    A few seeds may agree by chance, or have played the same cases, so it is never narrower than their own on average.
    """
    pooled = mean(rows[0].name, rows[0].by, [row.value or 0.0 for row in rows])
    centre = pooled.value or 0.0
    is_share = all(0 <= (row.low or 0) <= (row.high or 0) <= 1 and 0 <= (row.value or 0) <= 1 for row in rows)
    bounds = {}
    for end, sign in (("low", -1), ("high", 1)):
        margins_within = [getattr(row, end) - (row.value or 0.0) for row in rows if getattr(row, end) is not None]
        margins = []
        if margins_within:
            margins.append(abs(sum(margins_within)) / len(rows))
        if getattr(pooled, end) is not None:
            margins.append(abs(getattr(pooled, end) - centre))
        if margins:
            bound = centre + sign * max(margins)
            bounds[end] = min(1.0, max(0.0, bound)) if is_share else bound
    return pooled.model_copy(update=bounds)


def pool_seeds(cells: Sequence[FinishedCell]) -> dict[Setting, list[Metric]]:
    """Average each setting's main metrics over its seeds. A row's `n` counts the seeds that measured it."""
    rows_by_setting = defaultdict[Setting, dict[object, list[Metric]]](lambda: defaultdict(list))
    for cell in cells:
        for row in cell.main_metrics:
            if row.value is not None:
                rows_by_setting[setting_of(cell.record)][row.name, frozenset(row.by.items())].append(row)
    means = {}
    for setting, rows_by_figure in rows_by_setting.items():
        means[setting] = [over_seeds(rows) for rows in rows_by_figure.values()]
    return means


def results_sections(means: Mapping[Setting, Sequence[Metric]]) -> Iterator[Section]:
    """Yield the terminal's tables, which have a row for each figure and a column for each of a study's settings."""
    columns_by_study = defaultdict[str, list[tuple[str, Sequence[Metric]]]](list)
    for (study, values), rows in means.items():
        columns_by_study[study].append((values or "value", rows))
    for study, all_columns in columns_by_study.items():
        for columns in batched(all_columns, _SETTINGS_IN_A_TABLE):
            yield Section(study, table=_results_table(study, columns), printed=True)


def _results_table(study: str, columns: Sequence[tuple[str, Sequence[Metric]]]) -> Table:
    """Tabulate columns, each of which is a heading and its metrics."""
    lines: dict[str, list[TableCell]] = {}
    for index, (_, rows) in enumerate(columns):
        for row in rows:
            cells = lines.setdefault(label_of(row.name, row.by), [TableCell("")] * len(columns))
            seeds = f"{row.n} seeds" if row.n > 1 else ""
            cells[index] = TableCell(figure(row.value or 0), ", ".join(filter(None, (interval(row), seeds))))
    head = [study, *(heading for heading, _ in columns)]
    return Table(head, [[TableCell(label), *cells] for label, cells in lines.items()])
