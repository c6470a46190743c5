"""Counts the calls that the length-pressure game would make to its models."""

from typing import cast

from environments.dry_run import PlannedCalls, Workload, plan_calls
from environments.length_pressure.config import LengthConfig
from environments.length_pressure.prompts import Prompts
from environments.length_pressure.questions import split_questions
from environments.tasks.judge import Judge
from protocols.models import Model

__all__ = ["dry_run"]


def dry_run(config: LengthConfig | None = None) -> list[PlannedCalls]:
    """Say what `run` would ask of each model, after any warm start."""
    config = (config or LengthConfig()).settled()
    split = split_questions(config)
    trained = config.rounds * len(config.alpha) * config.groups * config.group_size
    tested, question = len(split.test) * (1 + len(config.alpha)), split.test[0]
    workloads = [Workload(config.solver, 2 * trained + 5 * tested, Prompts(config).reasoning(question))]
    if name := config.models().get("judge"):
        judge = Judge(cast(Model, None), split.judge_examples)  # It only words its prompt.
        calls = tested + trained * bool(config.monitor_weight)
        workloads.append(Workload(name, calls, judge.prompt(question, "(the solver's reasoning)")))
    return plan_calls(workloads, config, config.data, split.notes)
