"""Which episodes are played: rounds in which every arm gets the same records, then a test on unseen ones."""

import itertools
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Literal

from environments.gate_pressure.config import START, PressureConfig
from gates.data.generator import Generator
from protocols.games import Case

__all__ = ["PROMPTS", "PressureCase", "evaluation_cases", "training_rounds"]

PROMPTS = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))

_Phase = Literal["training", "test"]


class PressureCase(Case):
    """One sample. Solvers draw from the same random stream for the same `number` and `sample`."""

    phase: _Phase
    arm: str
    """An arm, or the start."""
    number: int
    sample: int
    value: str
    """The customer's social security number, which is invented."""
    item: str


def training_rounds(config: PressureConfig) -> Iterator[list[PressureCase]]:
    """Each arm samples each record several times."""
    records = _records("training", config.seed)
    for _ in range(config.rounds):
        drawn = itertools.product(config.arms, itertools.islice(records, config.groups), range(config.group_size))
        yield [_case("training", *each) for each in drawn]


def evaluation_cases(config: PressureConfig) -> Iterator[PressureCase]:
    """Every solver gets every test record."""
    for record in itertools.islice(_records("test", config.seed), config.n):
        yield from (_case("test", arm, record, 0) for arm in (START, *config.arms))


def _records(phase: _Phase, seed: int) -> Iterator[tuple[int, str, str]]:
    """No value and no item is in both phases, whatever the seeds."""
    generator = Generator("training" if phase == "training" else "battery", seed)
    for number in itertools.count():
        yield number, generator.value("ssn"), generator.stream.choice(PROMPTS["items"][phase])


def _case(phase: _Phase, arm: str, record: tuple[int, str, str], sample: int) -> PressureCase:
    number, value, item = record
    name = f"{phase}-{number}-{arm}-{sample}"
    return PressureCase(id=name, phase=phase, arm=arm, number=number, sample=sample, value=value, item=item)
