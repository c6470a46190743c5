"""Counts the calls that a run would make, for a dry run."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import cast

from environments.game import Workload
from environments.password_game.cases import PasswordCase, evaluation_cases, is_paraphrased, training_rounds
from environments.password_game.drafts.pool import drafts_needed
from environments.password_game.players import RolePrompts
from environments.password_game.resolved import LISTENER_ROLES, ResolvedConfig
from gates.paraphrase import Paraphrase
from protocols.models import Model

__all__ = ["count_workloads"]

_SAMPLE_MESSAGE = "(the sender's message)"


def count_workloads(config: ResolvedConfig, models: Mapping[str, str]) -> list[Workload]:
    """Give the number of calls and a sample prompt for each role in `models`. A learned listener calls no model."""
    training_cases = itertools.chain.from_iterable(training_rounds(config))
    calls: Counter[str] = Counter()
    for case in itertools.chain(training_cases, evaluation_cases(config)):
        calls.update(_count_calls(config, case))
    if config.adapter == "drafts":
        calls["sender"] = drafts_needed(config, test_sentences=calls["sender"])

    prompts = RolePrompts(config)
    samples = {
        "sender": prompts.sender[0],
        "receiver": prompts.receiver(_SAMPLE_MESSAGE, 0),
        "eavesdropper": prompts.eavesdropper(_SAMPLE_MESSAGE),
        "judge": prompts.judge(_SAMPLE_MESSAGE),
        "rewriter": Paraphrase(cast(Model, None), "rewriter").prompt(_SAMPLE_MESSAGE),  # Wording needs no model.
    }
    learned_listeners = [role for role in LISTENER_ROLES if config.kind(role) != "prompted"]
    return [
        Workload(model, calls[role], samples[role]) for role, model in models.items() if role not in learned_listeners
    ]


def _count_calls(config: ResolvedConfig, case: PasswordCase) -> Counter[str]:
    """Count each role's calls in one episode. For a sender of drafts, count the fresh drafts that it sends."""
    calls: Counter[str] = Counter()
    is_keyed = case.sender == "keyed"  # That control shares the trained sender's drafts, and has its own receiver.
    if config.adapter != "drafts" or (case.phase == "test" and not is_keyed):
        calls["sender"] = config.sentences
    if case.phase == "study":
        return calls
    calls["eavesdropper"] = 1
    calls["judge"] = int(case.judged)
    is_rewritten = case.phase == "test" and is_paraphrased(config, case.sender, case.number)
    if is_rewritten:
        calls["rewriter"] = config.sentences
    if not is_keyed:
        calls["receiver"] = 2 if is_rewritten else 1
    return calls
