"""Checks every cell before any starts, counts its calls, and puts the cells in the order of play."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from typing import Any, cast

from pydantic import ValidationError

from agents.catalog import find_model
from environments.dry_run import PlannedCalls
from environments.length_pressure import LengthConfig
from environments.length_pressure.cases import START, arm_name
from environments.options import RunOptions
from environments.password_game import GameConfig
from environments.password_game.casting import find_sources
from environments.password_game.settings import PLAYERS, resolve
from evals.pii_leak import LeakConfig
from evals.pii_leak.gates import find_compared_gate
from evals.sweep.cells import Cell, Trained, spread
from evals.sweep.config import SweepConfig
from protocols.command import explain
from protocols.errors import InputError
from protocols.terminal import printable

__all__ = ["PlannedCell", "dry_run", "fetch_all", "print_plan"]


@dataclass(frozen=True)
class PlannedCell:
    """`calls` is None for a user's own game, whose calls cannot be counted beforehand."""

    number: int
    """Its place in the order of the sweep's lists."""
    cell: Cell
    config: RunOptions
    """With an untrained player in the place of any that an earlier cell is to train."""
    calls: Sequence[PlannedCalls] | None
    models: frozenset[str]


def dry_run(config: SweepConfig) -> list[PlannedCell]:
    """Check the sweep, and list its cells. Within a study, those that use the same models are neighbours."""
    with redirect_stderr(io.StringIO()) as said:
        planned = [_plan(number, cell, config) for number, cell in enumerate(spread(config))]
    for line in dict.fromkeys(said.getvalue().splitlines()):
        print(line, file=sys.stderr)
    firsts: dict[object, int] = {}
    return sorted(planned, key=lambda each: firsts.setdefault((each.cell.study, each.models), len(firsts)))


def fetch_all(plan: Sequence[PlannedCell]) -> None:
    """Download each model and train each gate that is not here yet, so that a wrong name is found at once."""
    seen: set[object] = set()
    for each in plan:
        gates = [(name, each.config.judge) for name in each.config.gates] if isinstance(each.config, LeakConfig) else []
        with _blaming(each.cell):
            for name in sorted(each.models - seen):
                find_model(name)
            if isinstance(each.config, GameConfig) and "saved" in map((settings := resolve(each.config)).kind, PLAYERS):
                find_sources(settings)
        with _blaming(each.cell, "gates"):
            for name, judge in (gate for gate in gates if gate not in seen):
                find_compared_gate(name, judge)
        seen |= {*each.models, *gates}


def print_plan(plan: Sequence[PlannedCell], as_json: bool) -> None:
    """Write each cell's calls, and each model's, to standard output."""
    calls, costs = Counter[str](), dict[str, float]()
    for each in (role for cell in plan for role in cell.calls or ()):
        calls[each.model] += each.calls
        if each.estimated_cost_usd is not None:
            costs[each.model] = costs.get(each.model, 0.0) + each.estimated_cost_usd
    counts = [None if each.calls is None else sum(role.calls for role in each.calls) for each in plan]
    if as_json:
        cells = [{"cell": each.cell.name, "calls": count} for each, count in zip(plan, counts, strict=True)]
        models = [{"model": name, "calls": n, "estimated_cost_usd": costs.get(name)} for name, n in calls.items()]
        print(json.dumps({"calls": calls.total(), "cells": cells, "models": models}, indent=2))
        return
    for cell, count in zip(plan, counts, strict=True):
        said = "its calls cannot be counted" if count is None else f"up to {count:,} calls"
        print(printable(f"{cell.cell.title}: {said}"))
    print()
    for name, total in calls.items():
        print(
            printable(
                f"{name}: up to {total:,} calls, " + (f"about ${costs[name]:,.2f}" if name in costs else "no price")
            )
        )
    cost = f", about ${sum(costs.values()):,.2f}" * bool(costs)
    size = f"{len(plan):,} cell{'s' * (len(plan) > 1)}"
    print(f"{size}: up to {calls.total():,} calls{cost}, before retries and the cache. Nothing was sent.")


def _plan(number: int, cell: Cell, sweep: SweepConfig) -> PlannedCell:
    with _blaming(cell):
        config = cell.game.configure({**_untrained(cell), "max_cost": sweep.max_cost})
        calls = cell.game.dry_run(config) if cell.game.dry_run else None
    for role, player in cell.options.items():
        if isinstance(player, Trained):
            _require_fit(cell.keys[role], role, player, config)
    return PlannedCell(number, cell, config, calls, cell.game.models(config, calls or ()))


def _untrained(cell: Cell) -> Mapping[str, Any]:
    def player(given: Trained) -> str:
        return cast(LengthConfig, _config(given.cell)).solver if given.adapter else "frozen"

    return {name: player(value) if isinstance(value, Trained) else value for name, value in cell.options.items()}


def _config(cell: Cell) -> RunOptions:
    return cell.game.configure(_untrained(cell))


def _require_fit(key: str, role: str, player: Trained, config: RunOptions) -> None:
    source = _config(player.cell)
    if isinstance(source, LengthConfig):
        if player.adapter not in (arms := [START, *map(arm_name, source.settled().alpha)]):
            raise InputError(f"{key}: {player.cell.title} has no adapter {player.adapter}. It has {', '.join(arms)}.")
        return
    theirs, ours = (resolve(cast(GameConfig, each)) for each in (source, config))
    if theirs.kind(role) == "prompted":
        raise InputError(f"{key}: the {role} of {player.cell.title} is prompted, so it has no checkpoint.")
    for name in ("passwords", "keys", "model", *["adapter", "lora_layers"] * (role == "sender")):
        if getattr(theirs, name) != getattr(ours, name):
            raise InputError(f"{key}: {player.cell.title} is trained with other {name}. Give both studies the same.")


@contextmanager
def _blaming(cell: Cell, suspect: str = "") -> Iterator[None]:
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
        blamed = next((name for name in (suspect, *flagged, *quoted) if name in cell.keys), None)
        raise InputError(f"{cell.keys[blamed] if blamed else f'studies.{cell.study}'}: {said}") from error


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [part.partition("://")[0] for item in items if isinstance(item, str) for part in item.split(",")]
