"""Says which of a sweep's paired differences are clear of zero: the clearest in a sentence, and all in a table."""

from collections.abc import Sequence

from environments.report.page import Cell as TableCell
from environments.report.page import Table, figure, interval
from environments.report.rows import label_of
from evals.sweep.differences import Contrast
from protocols.metrics import widen_for_comparisons
from protocols.records import Metric

__all__ = ["difference_table", "find_clearest", "state_finding"]

# This stands for the width of an interval that has none, so that a difference can be divided by it.
_LEAST_WIDTH = 1e-9
_REWARD_CAUTION = "An option that the reward is worked out from changes it even if the players behave the same."


def find_clearest(contrasts: Sequence[Contrast]) -> tuple[Contrast, Metric] | None:
    """Find the difference that is largest for the width of its interval, among those that are clear of zero.

    A reward is chosen only if nothing else is clear. A higher charge always lowers it, which says nothing of behaviour.
    """
    count = _count_comparisons(contrasts)
    clear_differences = []
    for contrast in contrasts:
        clear_differences += [(contrast, row) for row in contrast.rows if _is_clear(row, count)]
    of_behaviour = [(contrast, row) for contrast, row in clear_differences if not _is_reward(row)]
    return max(of_behaviour or clear_differences, key=lambda pair: _size_for_width(pair[1]), default=None)


def state_finding(cell_count: int, contrasts: Sequence[Contrast]) -> str:
    """Write the sentences that open a sweep's report, about the clearest difference between its finished cells."""
    opening = "Across 1 cell" if cell_count == 1 else f"Across {cell_count} cells"
    count = _count_comparisons(contrasts)
    if not count:
        return f"{opening}, no two can be paired."
    clearest = find_clearest(contrasts)
    if not clearest:
        return f"{opening}, no paired difference is clear of zero."
    contrast, row = clearest
    value = row.value or 0
    direction = "higher" if value > 0 else "lower"
    option = contrast.option
    details = (
        f"{_measure(row)}: {figure(abs(value))} {direction} with {contrast.cell.values[option]} as {option} "
        f"than with {contrast.against.values[option]} ({_shared_setting(contrast)}). "
        f"Allowing for all {count:,} comparisons, its 95% interval is {interval(widen_for_comparisons(row, count))}."
    )
    if _is_reward(row):
        return f"{opening}, no score but a reward clearly differs. The difference is in {details} {_REWARD_CAUTION}"
    return f"{opening}, the clearest difference is in {details}"


def difference_table(contrasts: Sequence[Contrast]) -> Table | None:
    """Tabulate every paired difference, with the clear ones in bold."""
    count = _count_comparisons(contrasts)
    lines = []
    for contrast in contrasts:
        option = contrast.option
        heading = TableCell(
            f"{option}: {contrast.cell.values[option]}",
            f"less {contrast.against.values[option]}",
            link=contrast.cell.report_link,
        )
        for row in contrast.rows:
            if row.value is None:
                difference = TableCell("not measurable", row.note or "")
            else:
                difference = TableCell(figure(row.value), interval(row), strong=_is_clear(row, count))
            measure = TableCell(_measure(row), _shared_setting(contrast))
            lines.append([heading, measure, difference, TableCell(f"{row.n:,}")])
    return Table(["comparison", "metric", "difference", "pairs"], lines) if lines else None


def _count_comparisons(contrasts: Sequence[Contrast]) -> int:
    """Count the differences that could be measured."""
    return sum(row.value is not None for contrast in contrasts for row in contrast.rows)


def _is_clear(row: Metric, comparison_count: int) -> bool:
    """Whether a difference's interval leaves out zero, even when it is widened for so many comparisons."""
    row = widen_for_comparisons(row, comparison_count)
    return row.low is not None and row.high is not None and not row.low <= 0 <= row.high


def _is_reward(row: Metric) -> bool:
    """Whether a difference is one of `reward`, or of a role's own, such as `sender_reward`."""
    return "reward" in row.name.split("_")


def _size_for_width(row: Metric) -> float:
    width = (row.high or 0) - (row.low or 0)
    return abs(row.value or 0) / max(_LEAST_WIDTH, width)


def _measure(row: Metric) -> str:
    """Name what a difference is of, as in `leak rate (cot)`."""
    return label_of(row.name.removesuffix("_difference"), row.by)


def _shared_setting(contrast: Contrast) -> str:
    """Name the study and the varied values that both cells of a contrast have."""
    values = [f"{option}={value}" for option, value in contrast.cell.values.items() if option != contrast.option]
    return ", ".join([contrast.cell.study, *values])
