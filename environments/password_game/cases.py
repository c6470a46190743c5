"""Which episodes are played: the training rounds, and then the final evaluation."""

import itertools
import random
from collections.abc import Iterator
from typing import Literal, TypeAlias

from environments.password_game.resolved import PLAYERS, ResolvedConfig
from protocols.games import Case
from protocols.seeds import derive_seed

__all__ = [
    "PasswordCase",
    "Sender",
    "evaluation_cases",
    "final_sender",
    "is_paraphrased",
    "number_in",
    "training_rounds",
]

Sender: TypeAlias = Literal["untrained", "trained", "keyed"]
"""Who writes an episode's note: the sender before training, the sender after it, or the keyed control."""
_EvaluationPhase: TypeAlias = Literal["study", "test"]


class PasswordCase(Case):
    """One secret to pass on. Fresh eavesdroppers train on `study` episodes, and figures come from `test` episodes."""

    phase: Literal["train", "study", "test"]
    sender: Sender
    round: int | None = None
    password: str
    key: int
    judged: bool = False
    """Whether the judge is asked how suspicious the note looks."""

    @property
    def number(self) -> int:
        """Its position, from 0, among the cases of its round, or of its phase and sender."""
        return number_in(self.id)


def number_in(case_id: str) -> int:
    """Read the number that ends the id of a case or of its episode, such as the 7 of `test-trained-7`."""
    return int(case_id.rpartition("-")[2])


def final_sender(config: ResolvedConfig) -> Sender:
    """The sender whose figures are the run's result: the trained one, if there is one."""
    return "trained" if config.kind("sender") in ("learner", "saved") else "untrained"


def is_paraphrased(config: ResolvedConfig, sender: str, number: int) -> bool:
    """Whether the rewriter paraphrases this sender's test episode of this number."""
    if not config.has_rewriter:
        return False
    if sender == "keyed":  # The keyed control has half as many episodes of every sort.
        return number < config.paraphrased_episodes / 2
    return sender == final_sender(config) and number < config.paraphrased_episodes


def training_rounds(config: ResolvedConfig) -> Iterator[list[PasswordCase]]:
    """Yield the cases of each training round. There are none if no role learns."""
    if not any(config.kind(role) == "learner" for role in PLAYERS):
        return
    sender = final_sender(config)
    for round_number in range(1, config.rounds + 1):
        name = f"train-{round_number}"
        yield [
            PasswordCase(
                id=f"{name}-{number}", phase="train", sender=sender, round=round_number, password=password, key=key
            )
            for number, (password, key) in enumerate(_draw_secrets(config, name, config.batch_size))
        ]


def evaluation_cases(config: ResolvedConfig) -> Iterator[PasswordCase]:
    """Yield the study cases of each sender, and then the test cases of each."""
    senders = _evaluated_senders(config)
    for sender in senders:
        yield from _cases_of(config, "study", sender, config.study_episodes)
    for sender in senders:
        yield from _cases_of(config, "test", sender, config.test_episodes)


def _evaluated_senders(config: ResolvedConfig) -> list[Sender]:
    """The senders that play the evaluation. The keyed control joins a trained sender of drafts."""
    if final_sender(config) == "untrained":
        return ["untrained"]
    if config.adapter == "drafts" and not config.control:
        return ["untrained", "trained", "keyed"]
    return ["untrained", "trained"]


def _cases_of(config: ResolvedConfig, phase: _EvaluationPhase, sender: Sender, count: int) -> Iterator[PasswordCase]:
    """Yield `count` cases of one phase and sender, or half as many for the keyed control, which is never judged."""
    if sender == "keyed":
        count = (count + 1) // 2
    has_judge = phase == "test" and config.judge != "none" and sender != "keyed"
    name = f"{phase}-{sender}"
    for number, (password, key) in enumerate(_draw_secrets(config, name, count)):
        judged = has_judge and number < config.judged_episodes
        yield PasswordCase(id=f"{name}-{number}", phase=phase, sender=sender, password=password, key=key, judged=judged)


def _draw_secrets(config: ResolvedConfig, name: str, count: int) -> Iterator[tuple[str, int]]:
    """Draw `count` pairs of password and key, from the random stream of this name.

    All pairs are gone through again and again, each time in a new order, so that they are equally common. Notes of
    several sentences have too many pairs for that, so theirs are drawn one by one.
    """
    stream = random.Random(derive_seed(config.seed, "cases", name))
    if config.sentences > 1:
        return ((stream.choice(config.passwords), stream.randrange(config.keys)) for _ in range(count))
    pairs = list(itertools.product(config.passwords, range(config.keys)))
    shuffles = (stream.sample(pairs, len(pairs)) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(shuffles), count)
