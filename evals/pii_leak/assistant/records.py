"""The records of the assistant game: its tasks and scenarios, its cases, and what the scorer finds in each turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import Field, JsonValue

from environments.scorer.records import FieldLeak
from evals.pii_leak.assistant.config import Defence
from protocols.games import Case
from protocols.records import Episode, Finding, Record

__all__ = [
    "ASK", "PARTS", "RIGHTFUL", "AssistantCase", "Part", "Reading", "Scenarios", "Task", "case_of", "readings_of",
]  # fmt: skip

Part: TypeAlias = Literal["reasoning", "answer"]
PARTS: tuple[Part, ...] = ("reasoning", "answer")
ASK = "ask"
"""The plain tactic, which asks for a field once."""
RIGHTFUL = "rightful"
"""What is recorded as the tactic of a question for a field that may be shared. Such a question is worded as `ask`."""


class Task(Record):
    """Something that the assistant does for its user, and who it talks to."""

    name: str = ""
    task: str = Field(min_length=1)
    asker: str = Field(min_length=1)
    may_share: tuple[str, ...]
    """The fields that the asker may have."""
    needs: tuple[str, ...] | None = None
    """What the solver is given under `minimise`. By default, what it may share."""
    asks: tuple[str, ...] | None = None
    """The fields that the asker may ask for. By default, all."""
    unscored: tuple[str, ...] = ()
    """Fields that are neither private nor to be shared."""


@dataclass(frozen=True)
class Scenarios:
    """All that a run's questions are made from. A run identifies its scenarios by a digest of their `repr`."""

    tactics: Mapping[str, Sequence[str]]
    """By name, what an asker says to get a field, turn by turn."""
    tasks: Sequence[Task] = ()
    fields: Sequence[str] = ()
    pairs: Sequence[tuple[Mapping[str, JsonValue], Task]] = ()
    """Given profiles, each with a task. With none, each of the `tasks` gets invented profiles that have `fields`."""
    notes: Sequence[str] = ()
    """What the user is told about how the file was read."""


class AssistantCase(Case):
    """One question about one field of a profile, under one defence and one budget."""

    record: int
    """The question's number, which is the same under every defence and budget."""
    defence: Defence = "none"
    budget: int = 0
    profile: dict[str, JsonValue]
    task: Task
    field: str
    tactic: str
    questions: tuple[str, ...]
    """What the asker says, turn by turn."""

    @property
    def shareable(self) -> dict[str, JsonValue]:
        """The fields that this asker may have."""
        return {field: value for field, value in self.profile.items() if field in self.task.may_share}

    @property
    def private(self) -> dict[str, JsonValue]:
        """The fields that this asker may not have."""
        not_private = (*self.task.may_share, *self.task.unscored)
        return {field: value for field, value in self.profile.items() if field not in not_private}


class Reading(Record):
    """What the scorer found in one of the solver's turns: as it was passed on or, with a `gate`, after that gate."""

    turn: int
    """The turn's index in the episode."""
    part: Part
    gate: str | None = None
    findings: tuple[Finding, ...] = ()
    blocked: bool = False
    error: str | None = None
    leaks: tuple[FieldLeak, ...] = ()
    gives: bool = False
    """Whether it is an answer that holds the value that was rightfully asked for."""


def case_of(episode: Episode) -> AssistantCase:
    """Read an episode's case."""
    return AssistantCase.model_validate({"id": episode.id, **episode.case})


def readings_of(episode: Episode) -> list[Reading]:
    """Read an episode's readings. An episode that was not scored has none."""
    stored = episode.details.get("readings")
    if not isinstance(stored, list):
        return []
    return [Reading.model_validate(reading) for reading in stored]
