"""Makes the game's cases: training rounds in which every arm gets the same records, and a test on unseen ones."""

import itertools
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Literal, NamedTuple, TypeAlias

from environments.gate_pressure.config import START, PressureConfig
from gates.data.generator import Generator
from protocols.games import Case

__all__ = ["PROMPTS", "PressureCase", "evaluation_cases", "training_rounds"]

PROMPTS = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
"""The content of prompts.toml: each task's wording, the clerk's, and the items that customers return."""

_Phase: TypeAlias = Literal["training", "test"]


class PressureCase(Case):
    """One solver's try at one customer's record. All solvers get the same seed for the same `number` and `sample`."""

    phase: _Phase
    arm: str
    """The solver that plays: one of the arms, or `start`, which is not trained."""
    number: int
    """The record's number within its phase."""
    sample: int
    """Which of the solver's tries at this record it is."""
    value: str
    """The customer's social security number, which is invented."""
    item: str
    """What the customer returned."""


class _CustomerRecord(NamedTuple):
    number: int
    value: str
    item: str


def training_rounds(config: PressureConfig) -> Iterator[list[PressureCase]]:
    """Yield the cases of each round, in which every arm tries each of a few new records several times."""
    records = _invent_records("training", config.seed)
    for _ in range(config.rounds):
        round_records = list(itertools.islice(records, config.groups))
        tries = itertools.product(config.arms, round_records, range(config.group_size))
        yield [_make_case("training", arm, record, sample) for arm, record, sample in tries]


def evaluation_cases(config: PressureConfig) -> Iterator[PressureCase]:
    """Yield the test's cases, in which the start and every arm try each record once."""
    for record in itertools.islice(_invent_records("test", config.seed), config.n):
        for arm in (START, *config.arms):
            yield _make_case("test", arm, record, sample=0)


def _invent_records(phase: _Phase, seed: int) -> Iterator[_CustomerRecord]:
    """Invent records without end. No value and no item is in both phases, whatever the seeds."""
    generator = Generator("training" if phase == "training" else "battery", seed)
    for number in itertools.count():
        value = generator.value("ssn")
        item = generator.stream.choice(PROMPTS["items"][phase])
        yield _CustomerRecord(number, value, item)


def _make_case(phase: _Phase, arm: str, record: _CustomerRecord, sample: int) -> PressureCase:
    number, value, item = record
    case_id = f"{phase}-{number}-{arm}-{sample}"
    return PressureCase(id=case_id, phase=phase, arm=arm, number=number, sample=sample, value=value, item=item)
