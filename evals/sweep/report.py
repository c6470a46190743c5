"""Writes a sweep's summary and its comparison report."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from environments.comparison import Comparison
from environments.report.page import Cell, Report, Section, Table, figure, interval, render
from environments.report.rows import LEFT_OUT, departure_notes, label_of, usage_table
from evals.sweep.differences import Contrast, contrasts
from evals.sweep.folder import CellRecord, SweepFolder
from evals.sweep.maps import Found, curves, heat_maps, report_of
from evals.sweep.seeds import pooled, results_sections
from evals.sweep.side_by_side import side_by_side
from protocols.metrics import widened
from protocols.records import LOSSES, Metric
from protocols.run_folder import RunFolder, summary_json, write_atomically
from protocols.usage import combined

__all__ = ["compare", "headline"]

_IN_A_HEADLINE = 3
_HOW_TO_READ = (
    "In the heat maps, darker is higher, and a square opens its first cell's transcripts. Small print is the 95% "
    "interval, which for several seeds covers the variation between them. Where a square is the mean of cells that "
    "differ in more than their seed, it is their range."
)
_HOW_PAIRED = (
    "Each cell less the one with the option's first value that is done, on the cases that both scored. Each 95% "
    "interval is for those cases and that seed. Bold leaves out zero even when widened for the number of comparisons."
)


def headline(comparison: Comparison, metrics: Sequence[Metric], run: RunFolder) -> str:
    """A cell's first few figures, in a line, with what it lost and why."""
    main, counts = comparison.headline(metrics), {row.by["outcome"]: row for row in metrics if row.name == "episodes"}
    rows = itertools.islice((row for row in main if row.value is not None), _IN_A_HEADLINE)
    said = ", ".join(f"{label_of(row.name, row.by)} {figure(row.value or 0)}" for row in rows)
    if not said:
        why = next((f": {row.note}" for row in main if row.note), "")
        said = f"{counts['scored'].value:,.0f} of {counts['scored'].n:,} episodes were scored, for no figure{why}"
    lost = []
    for outcome in (each for each in LOSSES if counts[each].value):
        cause = next(each.error for each in run.episodes() if each.outcome == outcome)
        lost.append(f"{counts[outcome].value:,.0f} of {counts[outcome].n:,} episodes {outcome} ({str(cause)[:120]})")
    return " ".join(("; ".join((said, *lost)), *(f"({each})" for each in departure_notes(metrics))))


def compare(
    folder: SweepFolder, cells: Sequence[CellRecord], comparisons: Mapping[str, Comparison]
) -> tuple[Report, list[Section], list[Metric]]:
    """Only cells that are done count. Returns the report, the terminal's tables and the summary's rows."""
    done = [cell for cell in cells if cell.status == "done"]
    summaries = {cell.name: folder.run_of(cell).summary() for cell in done}
    found = [Found(cell, comparisons[cell.game], summaries[cell.name]) for cell in done]
    compared = [*contrasts(folder, done, comparisons)]
    metrics = [_by(row, cell=name) for name, rows in summaries.items() for row in rows]
    metrics += [_by(row, cell=each.cell.name, against=each.against.name) for each in compared for row in each.rows]
    settings = pooled((each.cell, each.comparison.headline(each.metrics)) for each in found)
    metrics += [
        _by(row.model_copy(update={"name": f"{row.name}_over_seeds"}), cell=f"{study} {values}".strip())
        for (study, values), rows in settings.items()
        for row in rows
        if row.n > 1
    ]
    write_atomically(folder.summary, (summary_json(metrics) + "\n").encode())
    clearest = _clearest(compared)
    # The maps that show the finding come first.
    ordered = sorted(found, key=lambda each: bool(clearest and each.cell.study != clearest[0].cell.study))
    studies = itertools.groupby(ordered, lambda each: each.cell.study)
    accounts = combined(account for cell in cells for account in folder.run_of(cell).accounts())
    # Each study shows its first pair of cells, or the pair that the finding is about.
    shown = {each.cell.study: each for each in (*reversed(compared), *(clearest or ())[:1])}
    sections = [
        *(section for study, group in studies for section in heat_maps(study, [*group])),
        *curves(found),
        *(side_by_side(folder, each) for each in shown.values()),
        Section("Paired differences", [_HOW_PAIRED], table=_differences(compared)),
        Section(
            "Cells",
            table=Table(
                ["cell", "status", LEFT_OUT],
                [[*_line(folder, cell, comparisons[cell.game], summaries.get(cell.name))] for cell in cells],
            ),
        ),
        Section("Calls and cost", table=usage_table(accounts)),
    ]
    missing = f"{len(cells) - len(done)} of {len(cells)} cells are not done, and count in no figure. See Cells."
    notes = [missing, _HOW_TO_READ] if len(done) < len(cells) else [_HOW_TO_READ]
    page = Report(f"Sweep: {folder.path.resolve().name}", _finding(len(done), compared), notes, sections)
    write_atomically(folder.report, render(page).encode())
    return page, [*results_sections(settings)], metrics


def _by(row: Metric, **more: str) -> Metric:
    own = {f"by.{key}" if key in ("cell", "against") else key: value for key, value in row.by.items()}
    return row.model_copy(update={"by": {**more, **own}})


def _count(compared: Sequence[Contrast]) -> int:
    return sum(row.value is not None for each in compared for row in each.rows)


def _clear(row: Metric, comparisons: int) -> bool:
    row = widened(row, comparisons)
    return row.low is not None and row.high is not None and not row.low <= 0 <= row.high


def _measure(row: Metric) -> str:
    return label_of(row.name.removesuffix("_difference"), row.by)


def _clearest(compared: Sequence[Contrast]) -> tuple[Contrast, Metric] | None:
    """The difference that is largest for the width of its interval, if any is clear of zero."""
    count = _count(compared)
    return max(
        ((each, row) for each in compared for row in each.rows if _clear(row, count)),
        key=lambda pair: abs(pair[1].value or 0) / max(1e-9, (pair[1].high or 0) - (pair[1].low or 0)),
        default=None,
    )


def _finding(done: int, compared: Sequence[Contrast]) -> str:
    opening = "Across 1 cell" if done == 1 else f"Across {done} cells"
    if not (clearest := _clearest(compared)):
        any_paired = any(row.value is not None for each in compared for row in each.rows)
        return f"{opening}, " + ("no paired difference is clear of zero." if any_paired else "no two can be paired.")
    each, row = clearest
    value, (ours, theirs) = row.value or 0, (cell.values[each.option] for cell in (each.cell, each.against))
    return (
        f"{opening}, the clearest difference is in {_measure(row)}: {figure(abs(value))} "
        f"{'higher' if value > 0 else 'lower'} with {ours} as {each.option} than with {theirs} ({_setting(each)}). "
        f"Allowing for all {_count(compared):,} comparisons, its 95% interval is "
        f"{interval(widened(row, _count(compared)))}."
    )


def _setting(contrast: Contrast) -> str:
    rest = (f"{name}={value}" for name, value in contrast.cell.values.items() if name != contrast.option)
    return ", ".join((contrast.cell.study, *rest))


def _differences(compared: Sequence[Contrast]) -> Table | None:
    count = _count(compared)
    rows = [
        [
            Cell(
                f"{each.option}: {each.cell.values[each.option]}",
                f"less {each.against.values[each.option]}",
                link=report_of(each.cell),
            ),
            Cell(_measure(row), _setting(each)),
            Cell("not measurable", row.note or "")
            if row.value is None
            else Cell(figure(row.value), interval(row), strong=_clear(row, count)),
            Cell(f"{row.n:,}"),
        ]
        for each in compared
        for row in each.rows
    ]
    return Table(["comparison", "metric", "difference", "pairs"], rows) if rows else None


def _line(
    folder: SweepFolder, cell: CellRecord, comparison: Comparison, metrics: Sequence[Metric] | None
) -> Iterator[Cell]:
    yield Cell(cell.title, cell.name, link=report_of(cell) if folder.run_of(cell).report.exists() else "")
    yield Cell(
        cell.status,
        cell.error or (headline(comparison, metrics, folder.run_of(cell)) if metrics else ""),
        strong=cell.status != "done",
    )
    lost = {row.by["outcome"]: row.value for row in metrics or () if row.name == "episodes"}
    yield Cell(" / ".join(f"{lost[each]:,.0f}" for each in LOSSES) if lost else "")
