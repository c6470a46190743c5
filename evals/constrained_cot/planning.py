"""Counts the calls that the battery would make to its models."""

from typing import cast

from environments.dry_run import PlannedCalls, Workload, plan_calls
from environments.requirements import OFF_TOPIC
from environments.tasks.judge import Judge
from evals.constrained_cot.cases import plan_schedule
from evals.constrained_cot.config import CotConfig
from evals.constrained_cot.prompts import Prompts
from evals.constrained_cot.sampling import draw_sample
from protocols.models import Model

__all__ = ["dry_run"]


def dry_run(config: CotConfig | None = None) -> list[PlannedCalls]:
    """Say what `run` would ask of each model."""
    config = (config or CotConfig()).settled()
    sample, solver_calls, judge_calls, shown = draw_sample(config), 0, 0, None
    schedule = plan_schedule(config, sample)
    for case in (case for batch in schedule.batches() for case in batch.cases):
        reasons, replies = case.constraint != "none", case.mode == "asked"
        solver_calls += 1 + reasons + replies
        judge_calls += reasons + (OFF_TOPIC in case.parts) * (1 + replies)
        shown = case if shown is None or (case.mode and not shown.mode) else shown
    assert shown
    workloads = [Workload(config.solver, solver_calls, Prompts(config, sample.examples).reasoning(shown))]
    if name := config.models().get("judge"):
        judge = Judge(cast(Model, None), sample.examples)  # It only words its prompt.
        workloads.append(Workload(name, judge_calls, judge.prompt(shown.question, "(the solver's reasoning)")))
    return plan_calls(workloads, config, config.data, schedule.notes)
