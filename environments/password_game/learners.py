"""Says how each role learns, or what it learnt in an earlier run."""

from collections.abc import Mapping
from dataclasses import replace

from environments.learners import LearnerSpec, Listener, Saved, Steering
from environments.password_game.drafts.learner import DraftListener, DraftSender
from environments.password_game.lora import LoraSender
from environments.password_game.resolved import PLAYERS, ResolvedConfig
from environments.password_game.saved import SavedRun
from environments.password_game.scheme import Scheme

__all__ = ["learner_specs", "listener_spec"]

# A listener with no key needs a hidden layer, since to it each password is a mixture of wordings.
_EAVESDROPPER_HIDDEN_UNITS = 32


def learner_specs(config: ResolvedConfig, saved: Mapping[str, SavedRun]) -> dict[str, LearnerSpec]:
    """Give a learner to every role that is not prompted. That of a saved or a frozen role is never updated."""
    specs = {}
    for role in PLAYERS:
        if config.kind(role) == "prompted":
            continue
        spec: LearnerSpec
        if role == "sender":
            spec = _sender_spec(config, saved)
        elif role in saved and config.adapter != "drafts":
            spec = listener_spec(saved[role].config, role)  # It may have been trained on drafts, and read by them.
        else:
            spec = listener_spec(config, role)
        if role in saved:
            spec = replace(spec, saved=Saved(saved[role].spaces[role], saved[role].checkpoint.states[role]))
        specs[role] = replace(spec, frozen=config.kind(role) != "learner")
    return specs


def listener_spec(config: ResolvedConfig, role: str) -> Listener:
    """Describe the classifier of the receiver, which has a layer for each key, or of the eavesdropper."""
    listener = DraftListener if config.adapter == "drafts" else Listener
    if role == "receiver":
        return listener(config.symbols, conditions=Scheme(config).shown_keys)
    return listener(config.symbols, hidden_units=_EAVESDROPPER_HIDDEN_UNITS)


def _sender_spec(config: ResolvedConfig, saved: Mapping[str, SavedRun]) -> LearnerSpec:
    """Describe the learner that --adapter names."""
    if config.adapter == "drafts":
        return DraftSender(config, tuple(run.checkpoint.digest(role) for role, run in saved.items()))
    if config.adapter == "lora":
        return LoraSender(config)
    scheme = Scheme(config)
    layout = scheme.condition if config.trades_wordings else None
    return Steering(scheme.conditions, config.learning_rate, layout)
