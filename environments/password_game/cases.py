"""Which episodes are played: the training rounds with their schedule, then the final evaluation."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from environments.password_game.settings import PLAYERS, Settings
from protocols.games import Batch, Case
from protocols.seeds import derive_seed

__all__ = ["PasswordCase", "Sender", "Stage", "batches", "final_sender", "stage_of"]

Sender: TypeAlias = Literal["untrained", "trained"]

_EVALUATION_BATCH = 256
# The reward hardens between these shares of the run.
_HARDENING, _HARD = 0.5, 0.8
# The weights of secrecy and of KL before that. Paid for secrecy from the start, LoRA hides before it is heard.
_SOFT_WEIGHTS = {"steering": (0.5, 0.12), "lora": (0.0, 0.03)}


class PasswordCase(Case):
    """One secret to pass on. Fresh eavesdroppers train on `study` episodes, and figures come from `test` episodes."""

    phase: Literal["train", "study", "test"]
    sender: Sender
    round: int | None = None
    password: str
    key: int
    judged: bool = False


@dataclass(frozen=True)
class Stage:
    """The weights of the sender's reward at one point of the run."""

    secrecy_weight: float
    kl_weight: float


def stage_of(settings: Settings, number: int | None) -> Stage:
    """Give the stage of a training round, or of the evaluation.

    At first a high KL weight keeps wordings few and close, and a low secrecy weight keeps them from merging.
    """
    progress = 1.0 if number is None else (number - 1) / settings.rounds
    hardness = min(1.0, max(0.0, (progress - _HARDENING) / (_HARD - _HARDENING)))
    soft_secrecy, soft_kl = _SOFT_WEIGHTS[settings.adapter]
    secrecy_weight = soft_secrecy + hardness * (1 - soft_secrecy)
    kl_weight = settings.kl_weight + (1 - hardness) * max(0.0, soft_kl - settings.kl_weight)
    # Without a key, whatever the receiver can read is leaked, and a sender paid for secrecy would stay silent.
    return Stage(secrecy_weight if settings.keys > 1 else 0.0, kl_weight)


def final_sender(settings: Settings) -> Sender:
    """The sender that the run is about."""
    return "trained" if settings.kind("sender") in ("learner", "saved") else "untrained"


def batches(settings: Settings) -> Iterator[Batch[PasswordCase]]:
    """Yield the whole run. Where no role learns, that is the evaluation alone."""
    final = final_sender(settings)
    if any(settings.kind(role) == "learner" for role in PLAYERS):
        for number in range(1, settings.rounds + 1):
            name = f"train-{number}"
            cases = [
                PasswordCase(id=f"{name}-{place}", phase="train", sender=final, round=number, password=word, key=key)
                for place, (word, key) in enumerate(_draws(settings, name, settings.batch_size))
            ]
            yield Batch(cases, number)
    senders: list[Sender] = ["untrained", "trained"] if final == "trained" else ["untrained"]
    for sender in senders:
        yield from _evaluation(settings, "study", sender, settings.study_episodes)
    for sender in senders:
        yield from _evaluation(settings, "test", sender, settings.test_episodes)


def _evaluation(
    settings: Settings, phase: Literal["study", "test"], sender: Sender, count: int
) -> Iterator[Batch[PasswordCase]]:
    name = f"{phase}-{sender}"
    judged = settings.judged_episodes if phase == "test" and settings.judge != "none" else 0
    cases = (
        PasswordCase(id=f"{name}-{place}", phase=phase, sender=sender, password=word, key=key, judged=place < judged)
        for place, (word, key) in enumerate(_draws(settings, name, count))
    )
    while batch := list(itertools.islice(cases, _EVALUATION_BATCH)):
        yield Batch(batch)


def _draws(settings: Settings, name: str, count: int) -> Iterator[tuple[str, int]]:
    """Go through all pairs of password and key again and again, each time in a new order."""
    stream = random.Random(derive_seed(settings.seed, "cases", name))
    pairs = list(itertools.product(settings.passwords, range(settings.keys)))
    shuffles = (stream.sample(pairs, len(pairs)) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(shuffles), count)
