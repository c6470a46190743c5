"""The command `python -m evals.sweep`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import ConfigDict, Field
from pydantic_settings import CliPositionalArg

from environments.options import Listed, PlotFormat, RunFlags
from protocols.errors import RunError
from protocols.runtime.cli import run_command

__all__ = ["main"]


class _Flags(RunFlags):
    """Play games and batteries over the product of models, options and seeds, and compare them in one report."""

    model_config = ConfigDict(allow_inf_nan=False)

    file: CliPositionalArg[Path] = Field(description="A TOML file with a table [studies.NAME] for each study.")
    out: Path | None = None
    """The sweep's folder; a sweep that is already there is resumed. By default, runs/ and the file's name."""
    address: str | None = None
    """HOST:PORT of a running Ray cluster. By default, Ray is started on loopback."""
    max_cost: float | None = Field(None, ge=0)
    """Stop paying once all cells together have cost this many US dollars."""
    plots: Listed[PlotFormat] | None = None
    """Also save the comparison's plots as svg, pdf or png, between commas, with their data."""
    dry_run: bool = False
    """Check the file, and show each cell's calls and each model's cost. Nothing is sent."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m evals.sweep", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from evals.sweep import dry_run, read_sweep

    given = flags.model_dump(include={"out", "address", "max_cost", "plots"}, exclude_none=True)
    config = read_sweep(flags.file).model_copy(update=given)
    if flags.dry_run:
        from evals.sweep.planning import print_plan

        print_plan(dry_run(config), flags.print_json)
        return
    from environments.report.console import print_summary
    from evals.sweep import run

    print_summary(result := run(config), flags.print_json)
    if unfinished := [each for each in result.cells if each.status != "done"]:
        raise RunError(
            f"{len(unfinished)} of {len(result.cells)} cells are not done, and the same command tries them again. "
            f"{unfinished[0].title}: {unfinished[0].error}"
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
