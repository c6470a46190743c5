"""Counts the calls that a game would make to its models."""

from collections import Counter
from typing import cast

from environments.dry_run import PlannedCalls, Workload, plan_calls
from environments.password_game.cases import batches
from environments.password_game.config import GameConfig
from environments.password_game.scheme import Scheme
from environments.password_game.settings import resolve
from environments.password_game.wiring import build_channel, judge_agent, listener_agent, sender_agent
from gates.paraphrase import Paraphrase
from protocols.models import Model

__all__ = ["dry_run"]


def dry_run(config: GameConfig | None = None) -> list[PlannedCalls]:
    """Say what `run` would ask of each model. A learned listener calls none."""
    settings = resolve(config or GameConfig())
    build_channel(settings)
    scheme, calls = Scheme(settings), Counter[str]()
    for batch in batches(settings):
        for case in batch.cases:
            calls.update(sender=1, listener=int(case.phase != "study"), judge=int(case.judged))
    nobody, heard = cast(Model, None), "(the sender's message)"  # These agents only word their prompts.
    sender = sender_agent(settings, nobody).prompt(scheme.for_sender(0))
    workloads = [
        Workload(settings.sender if settings.kind("sender") == "prompted" else settings.model, calls["sender"], sender)
    ]
    for role, fields in (("receiver", scheme.for_receiver(heard, 0)), ("eavesdropper", scheme.for_outsider(heard))):
        if settings.kind(role) == "prompted":
            prompt = listener_agent(settings, role, nobody).prompt(fields)
            workloads.append(Workload(getattr(settings, role), calls["listener"], prompt))
    if settings.judge != "none":
        workloads.append(
            Workload(settings.judge, calls["judge"], judge_agent(nobody).prompt(scheme.for_outsider(heard)))
        )
    workloads += [
        Workload(model, calls["sender"], Paraphrase(nobody).prompt(heard)) for model in settings.paraphrasers.values()
    ]
    return plan_calls(workloads, settings)
