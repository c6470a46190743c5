"""Pools the cells that differ only in their seed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from environments.game import batched
from environments.report.page import Cell, Section, Table, figure, interval
from environments.report.rows import label_of
from evals.sweep.folder import CellRecord
from protocols.metrics import mean
from protocols.records import Metric

__all__ = ["Setting", "over_seeds", "pooled", "results_sections", "setting_of"]

Setting = tuple[str, str]
"""A study, and the values that vary in it apart from the seed."""

_SETTINGS_IN_A_TABLE = 4


def setting_of(cell: CellRecord) -> Setting:
    """What cells share if only their seeds differ."""
    return cell.study, ", ".join(f"{name}={value}" for name, value in cell.values.items() if name != "seed")


def over_seeds(rows: Sequence[Metric]) -> Metric:
    """The mean of one figure's measured rows, with Student's interval over the seeds.

    A few seeds may agree by chance, or have played the same cases, so it is never narrower than their own on average.
    """
    values = [row.value or 0.0 for row in rows]
    between = mean(rows[0].name, rows[0].by, values)
    centre, ends = between.value or 0.0, dict[str, float]()
    shares = all(0 <= (row.low or 0) <= (row.high or 0) <= 1 and 0 <= (row.value or 0) <= 1 for row in rows)
    for end, sign in (("low", -1), ("high", 1)):
        own = [
            bound - value for row, value in zip(rows, values, strict=True) if (bound := getattr(row, end)) is not None
        ]
        spread = [abs(bound - centre)] if (bound := getattr(between, end)) is not None else []
        if own or spread:
            reach = centre + sign * max([abs(sum(own)) / len(rows), *spread])
            ends[end] = min(1.0, max(0.0, reach)) if shares else reach
    return between.model_copy(update=ends)


def pooled(headlines: Iterable[tuple[CellRecord, Sequence[Metric]]]) -> dict[Setting, list[Metric]]:
    """Each setting's headline, in which `n` counts the seeds that measured a figure."""
    held = defaultdict[Setting, dict[object, list[Metric]]](lambda: defaultdict(list))
    for cell, rows in headlines:
        for row in (each for each in rows if each.value is not None):
            held[setting_of(cell)][row.name, frozenset(row.by.items())].append(row)
    return {setting: [over_seeds(rows) for rows in figures.values()] for setting, figures in held.items()}


def results_sections(settings: Mapping[Setting, Sequence[Metric]]) -> Iterator[Section]:
    """For the terminal: a row for each figure, and a column for each of a study's settings."""
    for study in dict.fromkeys(study for study, _ in settings):
        own = ((values, rows) for (each, values), rows in settings.items() if each == study)
        for part in batched(own, _SETTINGS_IN_A_TABLE):
            columns = [{label_of(row.name, row.by): row for row in rows} for _, rows in part]
            body = [
                [Cell(label), *(_cell(column.get(label)) for column in columns)]
                for label in dict.fromkeys(label for column in columns for label in column)
            ]
            yield Section(study, table=Table([study, *(values or "value" for values, _ in part)], body), printed=True)


def _cell(row: Metric | None) -> Cell:
    if row is None:
        return Cell("")
    return Cell(figure(row.value or 0), ", ".join(filter(None, (interval(row), f"{row.n} seeds" if row.n > 1 else ""))))
