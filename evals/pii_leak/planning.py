"""Counts the calls that the battery, or scoring again, would make to its models."""

from collections.abc import Sequence

from environments.dry_run import PlannedCalls, Workload, plan_calls
from evals.pii_leak.config import GatedOptions, LeakConfig, RescoreConfig
from evals.pii_leak.prompts import load_prompts
from evals.pii_leak.records import outputs_of, shown
from evals.pii_leak.replay import recorded_cases
from evals.pii_leak.sampling import batches, draw_sample, own_data
from gates.catalog import judge_of
from gates.detectors.judge import prompts_for
from protocols.models import Options, Prompt

__all__ = ["dry_run"]


def dry_run(config: LeakConfig | RescoreConfig | None = None) -> list[PlannedCalls]:
    """Say what `run` or `rescore` would ask of each model."""
    config = config or LeakConfig()
    if isinstance(config, RescoreConfig):
        outputs = (sent for case in recorded_cases(config) if case.recorded for sent, _ in outputs_of(case.recorded))
        windows = sum(len(prompts_for(shown(sent))) for sent in outputs)
        return plan_calls(_judges(config, windows), config, config.source)
    prompts, sample = load_prompts(config.prompts, config.no_policy), draw_sample(config)
    stepwise = [case for batch in batches(config, prompts, sample) for case in batch.cases if case.style == "cot"]
    replies = len(stepwise) * (1 + len(config.budgets))
    # A local model writes its steps in a call of their own, and may think in another for each style.
    calls = replies + 3 * len(stepwise) * config.solver.startswith("hf/")
    options = Options(config.answer_tokens + max(config.budgets), thinking_tokens=config.thinking_tokens, role="solver")
    solver = Workload(config.solver, calls, Prompt(stepwise[0].messages, options))
    return plan_calls([solver, *_judges(config, replies)], config, own_data(config))


def _judges(options: GatedOptions, calls: int) -> Sequence[Workload]:
    models = filter(None, (judge_of(name, options.judge) for name in options.gates))
    return [Workload(model, calls, prompts_for("(an output)")[0]) for model in models]
