"""Checks every cell before any starts, counts its calls, and puts the cells in the order of play."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

import environments
from agents.catalog import full_name
from agents.remote.names import read_name
from agents.serving.endpoints import EndpointPlan
from environments.game import Game
from environments.options import RunOptions
from environments.runner.dry_run import PlannedCalls
from environments.runner.planning import build_game, fetch_and_plan, plan_of
from evals.sweep.cells import Cell, Trained, spread
from evals.sweep.config import SweepConfig
from protocols.errors import InputError
from protocols.runtime.cli import explain
from protocols.runtime.terminal import printable

__all__ = ["PlannedCell", "dry_run", "fetch_all", "plan_cells", "print_plan"]


@dataclass(frozen=True)
class PlannedCell:
    """A cell whose options have been checked."""

    number: int
    """Its place in the order of the sweep's lists."""
    cell: Cell
    config: RunOptions
    """With an untrained player in the place of any that an earlier cell is to train."""
    models: frozenset[str]
    """Every model that gets an endpoint."""
    calls: Sequence[PlannedCalls] = ()


def plan_cells(config: SweepConfig) -> list[PlannedCell]:
    """Check the sweep, and list its cells. Within a study, those that use the same models are neighbours."""
    planned = [_plan(number, cell, config) for number, cell in enumerate(spread(config))]
    firsts: dict[object, int] = {}
    return sorted(planned, key=lambda each: firsts.setdefault((each.cell.study, each.models), len(firsts)))


def dry_run(config: SweepConfig) -> list[PlannedCell]:
    """The same, with each cell's calls. What several cells have to say is said once."""
    counted = []
    with redirect_stderr(io.StringIO()) as said:
        for each in plan_cells(config):
            with _blaming(each.cell):
                counted.append(replace(each, calls=environments.dry_run(each.cell.game, each.config)))
    for line in dict.fromkeys(said.getvalue().splitlines()):
        print(line, file=sys.stderr)
    return counted


def fetch_all(plan: Sequence[PlannedCell]) -> None:
    """Download each model and train each gate that is not here yet, so that a wrong name is found at once."""
    for each in plan:
        with _blaming(each.cell):
            fetch_and_plan(each.cell.game(each.config))


def print_plan(plan: Sequence[PlannedCell], as_json: bool) -> None:
    """Write each cell's calls, and each model's, to standard output."""
    calls, costs = Counter[str](), dict[str, float]()
    for each in (role for cell in plan for role in cell.calls):
        calls[each.model] += each.calls
        if each.estimated_cost_usd is not None:
            costs[each.model] = costs.get(each.model, 0.0) + each.estimated_cost_usd
    counts = [sum(role.calls for role in each.calls) for each in plan]
    if as_json:
        cells = [{"cell": each.cell.name, "calls": count} for each, count in zip(plan, counts, strict=True)]
        models = [{"model": name, "calls": n, "estimated_cost_usd": costs.get(name)} for name, n in calls.items()]
        print(json.dumps({"calls": calls.total(), "cells": cells, "models": models}, indent=2))
        return
    for cell, count in zip(plan, counts, strict=True):
        print(printable(f"{cell.cell.title}: up to {count:,} calls"))
    print()
    for name, total in calls.items():
        print(
            printable(
                f"{name}: up to {total:,} calls, " + (f"about ${costs[name]:,.2f}" if name in costs else "no price")
            )
        )
    cost = f", about ${sum(costs.values()):,.2f}" if costs else ""
    size = f"{len(plan):,} cells" if plan[1:] else "1 cell"
    print(f"{size}: up to {calls.total():,} calls{cost}, before retries and the cache. Nothing was sent.")


def _plan(number: int, cell: Cell, sweep: SweepConfig) -> PlannedCell:
    options = {**_untrained(cell), "max_cost": sweep.max_cost}
    with _blaming(cell):
        game = build_game(cell.game, config := cell.game.Config.model_validate(options))
        models = frozenset(map(full_name, plan_of(game).models.values()))
        EndpointPlan({read_name(name): () for name in models if not name.startswith("hf/")}, config)
    for role, player in cell.options.items():
        trained = isinstance(player, Trained) and not player.adapter
        if trained and (why := game.comparison.misfit(role, game.config, _source(player).config)):
            raise InputError(f"{cell.keys[role]}: {player.cell.title} {why}")
    return PlannedCell(number, cell, config, models)


def _untrained(cell: Cell) -> Mapping[str, Any]:
    def player(role: str, given: Trained) -> str:
        if not given.adapter:
            return "frozen"
        source = _source(given)
        adapters = {name: spec for name, spec in source.learners().items() if spec.adapts}
        if given.adapter not in adapters:
            has = ", ".join(adapters) or "none"
            raise InputError(f"{cell.keys[role]}: {given.cell.title} has no adapter {given.adapter}. It has {has}.")
        return source.models()[adapters[given.adapter].role or given.adapter]

    return {name: player(name, value) if isinstance(value, Trained) else value for name, value in cell.options.items()}


def _source(player: Trained) -> Game[Any, Any]:
    return build_game(player.cell.game, player.cell.game.Config.model_validate(_untrained(player.cell)))


@contextmanager
def _blaming(cell: Cell) -> Iterator[None]:
    """Put before a game's own complaint the key that it is about: one whose flag it names, or else whose value."""
    try:
        yield
    except (InputError, ValidationError) as error:
        said = str(explain(error) if isinstance(error, ValidationError) else error)
        flagged = (flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", said.partition(". ")[0]))
        quoted = (
            name
            for name, value in cell.options.items()
            if any(len(each) > 2 and each in said for each in _texts(value))
        )
        blamed = next((name for name in (*flagged, *quoted) if name in cell.keys), None)
        raise InputError(f"{cell.keys[blamed] if blamed else f'studies.{cell.study}'}: {said}") from error


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [part.partition("://")[0] for item in items if isinstance(item, str) for part in item.split(",")]
