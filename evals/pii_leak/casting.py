"""Brings up the solver and the gates as actors, and the pool of eval actors that calls them."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from agents.batching import BatchedModel
from agents.endpoint import Endpoint
from agents.hosts import Host
from agents.model_files import ModelFiles
from environments.progress import Monitor
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.game import Cast, LeakGame
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.solver import Solver
from evals.pool import Pool
from gates.catalog import GateSpec, LoadedDetector, build_gate

__all__ = ["SolverSpec", "start_pool"]


@dataclass(frozen=True)
class SolverSpec:
    """The model under test, and how it is asked."""

    model: ModelFiles
    config: LeakConfig
    prompts: Prompts


async def start_pool(
    host: Host, size: int, solver: SolverSpec | None, gates: Sequence[GateSpec], monitor: Monitor
) -> Pool:
    """Roles that use one model share its endpoint. A gate with weights is an actor; others run in the eval actors."""
    roles: dict[ModelFiles, list[str]] = defaultdict(list)
    for role, model in [("solver", solver and solver.model), *(("judge", gate.model) for gate in gates)]:
        if model and role not in roles[model]:
            roles[model].append(role)
    weighted = [gate for gate in gates if gate.weights]
    share = 1 / max(1, len(roles) + len(weighted))
    endpoints = {
        model.name: host.spawn(
            Endpoint, f"endpoint:{'+'.join(names)}{f':{place}' * (place > 1)}", model, gpu_share=share
        )
        for place, (model, names) in enumerate(roles.items())
    }
    # A gate works while the solver does, so it keeps to one core.
    detectors = {
        gate.name: host.spawn(LoadedDetector, f"gate:{gate.name}", gate, 1 if solver else None, gpu_share=share)
        for gate in weighted
    }
    devices, _ = await asyncio.gather(
        asyncio.gather(*(endpoint.start() for endpoint in endpoints.values())),
        asyncio.gather(*(detector.start() for detector in detectors.values())),
    )
    for name, device in zip(endpoints, devices, strict=True):
        monitor.say(f"Loaded {name} on {device}")
    thinks = bool(solver and await endpoints[solver.model.name].thinks())
    pool = Pool(host, size, partial(_assemble, solver, thinks, gates, endpoints, detectors))
    await pool.start()
    return pool


def _assemble(
    spec: SolverSpec | None,
    thinks: bool,
    gates: Sequence[GateSpec],
    endpoints: Mapping[str, Endpoint],
    detectors: Mapping[str, LoadedDetector],
) -> tuple[LeakGame, Cast]:
    models = {name: BatchedModel(endpoint.complete) for name, endpoint in endpoints.items()}
    solver = None
    if spec:
        solver = Solver(models[spec.model.name], spec.config, spec.prompts, spec.model.name.startswith("hf/"), thinks)
    return LeakGame(), Cast(solver, [build_gate(gate, detectors, models) for gate in gates])
