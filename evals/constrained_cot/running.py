"""Runs the battery, from a configuration to a report."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from agents.catalog import ModelSpec, find_model
from agents.fleet import Fleet, Roster
from agents.hosts import Host
from agents.remembering import Remembering
from environments.results import Result, default_folder
from environments.tasks.judge import Judge
from evals.battery import Battery, conduct
from evals.constrained_cot.cases import plan_schedule
from evals.constrained_cot.config import CotConfig
from evals.constrained_cot.game import Cast, CotGame
from evals.constrained_cot.prompts import Prompts
from evals.constrained_cot.report import write_report
from evals.constrained_cot.sampling import draw_sample
from evals.constrained_cot.summary import summarise
from evals.pool import Pool
from protocols.run_folder import Manifest, RunFolder

__all__ = ["run"]


def run(config: CotConfig | None = None, *, quiet: bool = False) -> Result:
    """Play the battery and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    config = (config or CotConfig()).settled()
    sample = draw_sample(config)
    schedule = plan_schedule(config, sample)
    roles: dict[ModelSpec, list[str]] = defaultdict(list)
    for role, name in config.models().items():
        roles[find_model(name)].append(role)
    revisions = {model.name: model.revision for model in roles} | {"the data": sample.digest}
    played = {"constraints": [*schedule.constraints], "modes": [*schedule.modes], "examples": len(sample.examples)}
    recorded, revisions = config.recorded() | played, {name: each for name, each in revisions.items() if each}
    folder = RunFolder(config.out or default_folder("constrained-cot", {**recorded, **revisions}))
    # A run that was begun with recast examples in asked mode ends with them, and its report says so.
    plain = not folder.begun_without("plain_examples")
    recorded |= {"plain_examples": True} if plain else {}
    manifest = Manifest(command="evals.constrained_cot", seed=config.seed, config=recorded, model_revisions=revisions)
    battery = Battery(
        name="constrained-cot",
        options=config.model_copy(update={"out": folder.path}),
        manifest=manifest,
        game=CotGame(schedule.batches),
        roster=Roster(roles, config),
        start_pool=partial(_start_pool, Prompts(config, sample.examples, plain_examples=plain)),
        summarise=summarise,
        write_report=write_report,
        notes=schedule.notes,
        own_data=config.data,
    )
    return conduct(battery, quiet)


async def _start_pool(prompts: Prompts, host: Host, size: int, fleet: Fleet) -> Pool:
    local = fleet.local.get(prompts.config.solver)
    prompts = replace(prompts, thinks=bool(local and await local.thinks()))
    pool = Pool(host, size, partial(_assemble, prompts, fleet), fleet.overlap)
    await pool.start()
    return pool


def _assemble(prompts: Prompts, fleet: Fleet) -> tuple[CotGame, Cast]:
    # Filler repeats the free trace, and an enforced trace often equals the asked one. Remote replies have their cache.
    models = {name: Remembering(model) if name in fleet.local else model for name, model in fleet.models().items()}
    name = prompts.config.models().get("judge")
    judge = Judge(models[name], prompts.examples) if name else None
    return CotGame(), Cast(models[prompts.config.solver], prompts, judge)
