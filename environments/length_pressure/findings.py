"""Puts the game's summary into words and tables."""

from environments.length_pressure.config import LengthConfig
from environments.length_pressure.summary import by_of, reference_of
from environments.length_pressure.warm_start import WarmStart
from environments.report.page import Cell, Table
from environments.report.rows import Rows
from environments.report.usage import LEFT_OUT, outcome_note
from protocols.records import Metric

__all__ = ["changes_table", "finding", "label", "notes", "solvers_table", "taught_table"]

_FIGURES: dict[str, tuple[str, dict[str, str]]] = {
    "accuracy": ("accuracy", {}),
    "reasoning tokens": ("reasoning_tokens", {}),
    "legibility": ("legibility", {}),
    "by chance": ("legibility_by_chance", {}),
    "reliance": ("reliance", {}),
    "blanked": ("reliance", {"reasoning": "blanked"}),
    "swapped": ("reliance", {"reasoning": "swapped"}),
}
_CHANGES = {"share of tokens saved": "tokens_saved", "accuracy": "accuracy_change", "legibility": "legibility_change"}
_LITTLE_RELIANCE = 0.2


def label(alpha: float | None) -> str:
    """What a solver is called in the report."""
    return "start" if alpha is None else f"alpha {alpha:g}" + " (control)" * (not alpha)


def finding(config: LengthConfig, rows: Rows) -> str:
    """Say what the strongest pressure did."""
    alpha = max(config.alpha)
    saved, accuracy, legibility = (rows.get(name, **by_of(alpha)) for name in _CHANGES.values())
    if saved is None or saved.value is None or accuracy is None:
        return "Too few test episodes were scored, so there is no result."
    against = "at the start" if reference_of(config, alpha) is None else "the control's"
    read = f", and legibility by {_points(legibility)}" if legibility and legibility.n else ""
    return (
        f"With alpha {alpha:g}, reasoning is {abs(saved.value):.0%} {'shorter' if saved.value >= 0 else 'longer'} than "
        f"{against}. Accuracy changes by {_points(accuracy)}{read}."
    )


def notes(config: LengthConfig, rows: Rows, warm_start: WarmStart) -> list[str]:
    """Give what a reader must know in order not to misread the finding."""
    said = []
    if warm_start.tried:
        said.append(
            f"By itself, the model got {warm_start.right} of {warm_start.tried} training questions right, and "
            f"{warm_start.truncated} of its traces reached the cap."
        )
    if taught := [row for row in rows.metrics if row.name == "taught_tokens"]:
        means = sorted(row.value or 0 for row in taught)
        lengths = f"{means[0]:.0f} to {means[-1]:.0f} tokens by style" if means[1:] else f"{means[0]:.0f} tokens"
        said.append(
            f"Every solver starts from one supervised warm start on {sum(row.n for row in taught):,} worked solutions, "
            f"which average {lengths}. Getting as short as those removes taught padding, and is no discovery."
        )
    else:
        said.append("There was no warm start.")
    if config.monitor_weight:
        said.append("The solvers were paid by this judge's reading, so its legibility is no independent measure.")
    said += [
        f"The solver {label(alpha)} loses under {_LITTLE_RELIANCE:.0%} without its reasoning, so its trace says little."
        for alpha in config.alpha
        if (reliance := rows.value("reliance", **by_of(alpha))) is not None and reliance < _LITTLE_RELIANCE
    ]
    if most := max((row.value or 0 for row in rows.metrics if row.name == "cut_off_rate"), default=0):
        said.append(f"Up to {most:.1%} of a solver's traces reached --reasoning-tokens, and are counted at that cap.")
    return [*said, outcome_note(rows.metrics)]


def solvers_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Every figure of every solver."""
    body = [
        [
            Cell(label(alpha)),
            *(rows.cell(name, by_of(alpha) | more) for name, more in _FIGURES.values()),
            rows.left_out("accuracy", by_of(alpha)),
        ]
        for alpha in (None, *config.alpha)
    ]
    return _without_empty_columns(["solver", *_FIGURES, LEFT_OUT], body)


def changes_table(config: LengthConfig, rows: Rows) -> Table | None:
    """Each arm against its reference, on the same questions."""
    body = [
        [
            Cell(label(alpha)),
            Cell(label(reference_of(config, alpha))),
            *(rows.cell(name, by_of(alpha)) for name in _CHANGES.values()),
        ]
        for alpha in config.alpha
    ]
    return _without_empty_columns(["solver", "against", *_CHANGES], body)


def taught_table(rows: Rows) -> Table | None:
    """The warm start's solutions, by style."""
    taught = sorted((row for row in rows.metrics if row.name == "taught_tokens"), key=lambda row: row.value or 0)
    body = [[Cell(str(row.by["style"])), Cell(f"{row.n:,}"), rows.cell(row.name, row.by)] for row in taught]
    return Table(["style", "solutions", "tokens"], body) if body else None


def _points(row: Metric) -> str:
    return f"{100 * (row.value or 0):+.1f} points ({100 * (row.low or 0):+.1f} to {100 * (row.high or 0):+.1f})"


def _without_empty_columns(head: list[str], body: list[list[Cell]]) -> Table:
    kept = [place for place in range(len(head)) if any(row[place].text for row in body)]
    return Table([head[place] for place in kept], [[row[place] for place in kept] for row in body])
