"""Brings up the solver and the gates as actors, and the pool of eval actors that calls them."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from agents.catalog import ModelSpec
from agents.fleet import Fleet, Roster
from agents.hosts import Host
from agents.remote.access import Access
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.game import Cast, LeakGame
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.solver import Solver
from evals.pool import Pool
from gates.catalog import GateSpec
from gates.cli.options import Changes
from gates.load import LoadedDetector, build_gate

__all__ = ["SolverSpec", "roster_of", "start_pool"]


@dataclass(frozen=True)
class SolverSpec:
    """The model under test, and how it is asked."""

    model: ModelSpec
    config: LeakConfig
    prompts: Prompts
    asks_for_no_steps: bool = True


def roster_of(solver: SolverSpec | None, gates: Sequence[GateSpec], access: Access) -> Roster:
    """Roles that use one model share its endpoint."""
    roles: dict[ModelSpec, list[str]] = defaultdict(list)
    for role, model in [("solver", solver and solver.model), *(("judge", gate.model) for gate in gates)]:
        if model and role not in roles[model]:
            roles[model].append(role)
    return Roster(roles, access)


async def start_pool(
    host: Host,
    size: int,
    solver: SolverSpec | None,
    gates: Sequence[GateSpec],
    fleet: Fleet,
    changes: Changes,
    withholds: bool,
) -> Pool:
    """A gate with weights is an actor; others run in the eval actors."""
    local = fleet.local.get(solver.model.name) if solver else None
    # A gate works while a local solver does, so it keeps to one core.
    detectors = {
        gate.name: host.spawn(
            LoadedDetector, f"gate:{gate.name}", gate, 1 if local else None, gpu_share=fleet.gpu_share
        )
        for gate in gates
        if gate.weights
    }
    thinks = bool(local and await local.thinks())
    await asyncio.gather(*(detector.start() for detector in detectors.values()))
    pool = Pool(
        host, size, partial(_assemble, solver, thinks, gates, fleet, detectors, changes, withholds), fleet.overlap
    )
    await pool.start()
    return pool


def _assemble(
    spec: SolverSpec | None,
    thinks: bool,
    gates: Sequence[GateSpec],
    fleet: Fleet,
    detectors: Mapping[str, LoadedDetector],
    changes: Changes,
    withholds: bool,
) -> tuple[LeakGame, Cast]:
    models, solver = fleet.models(), None
    if spec:
        local = spec.model.name in fleet.local
        solver = Solver(models[spec.model.name], spec.config, spec.prompts, local, thinks, spec.asks_for_no_steps)
    built = [build_gate(gate, detectors, models, overrides=changes.overrides()) for gate in gates]
    return LeakGame(withholds=withholds), Cast(solver, built)
