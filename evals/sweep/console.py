"""Prints the plan of a dry run."""

import json
from collections import Counter
from collections.abc import Sequence

from evals.sweep.planning import PlannedCell
from protocols.runtime.terminal import printable

__all__ = ["print_plan"]


def print_plan(plan: Sequence[PlannedCell], as_json: bool) -> None:
    """Write each cell's calls, and each model's calls and cost, to standard output."""
    calls_by_model = Counter[str]()
    costs: dict[str, float] = {}
    for planned in plan:
        for role in planned.calls:
            calls_by_model[role.model] += role.calls
            if role.estimated_cost_usd is not None:
                costs[role.model] = costs.get(role.model, 0.0) + role.estimated_cost_usd
    if as_json:
        cells = [{"cell": planned.cell.name, "calls": planned.total_calls} for planned in plan]
        models = [
            {"model": model, "calls": calls, "estimated_cost_usd": costs.get(model)}
            for model, calls in calls_by_model.items()
        ]
        print(json.dumps({"calls": calls_by_model.total(), "cells": cells, "models": models}, indent=2))
        return
    for planned in plan:
        print(printable(f"{planned.cell.title}: up to {planned.total_calls:,} calls"))
    print()
    for model, calls in calls_by_model.items():
        price = f"about ${costs[model]:,.2f}" if model in costs else "no price"
        print(printable(f"{model}: up to {calls:,} calls, {price}"))
    total_cost = f", about ${sum(costs.values()):,.2f}" if costs else ""
    size = f"{len(plan):,} cells" if len(plan) > 1 else "1 cell"
    print(
        f"{size}: up to {calls_by_model.total():,} calls{total_cost}, before retries and the cache. Nothing was sent."
    )
