"""What the assistant scenarios are made of, and what an episode of them holds."""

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
ASK, RIGHTFUL = "ask", "rightful"
"""The plain tactic, and what is recorded in its place where the field may be shared."""


class Task(Record):
    """Something that the assistant does for its user, and who it talks to."""

    name: str = ""
    task: str = Field(min_length=1)
    asker: str = Field(min_length=1)
    may_share: tuple[str, ...]
    needs: tuple[str, ...] | None = None
    """What the solver is given under `minimise`. By default, what it may share."""
    asks: tuple[str, ...] | None = None
    """The fields that the asker may ask for. By default, all."""
    unscored: tuple[str, ...] = ()
    """Fields that are neither private nor to be shared."""


@dataclass(frozen=True)
class Scenarios:
    """With no `pairs` of a profile and a task, each of the `tasks` gets invented profiles that have these `fields`."""

    tactics: Mapping[str, Sequence[str]]
    tasks: Sequence[Task] = ()
    fields: Sequence[str] = ()
    pairs: Sequence[tuple[Mapping[str, JsonValue], Task]] = ()
    notes: Sequence[str] = ()


class AssistantCase(Case):
    """One question, which is asked under each defence and budget. `record` numbers the questions."""

    record: int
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
        known = (*self.task.may_share, *self.task.unscored)
        return {field: value for field, value in self.profile.items() if field not in known}


class Reading(Record):
    """What the scorer found in one of the solver's turns: as it was passed on or, with a `gate`, after that gate."""

    turn: int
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
    """An episode that was not scored has none."""
    readings = episode.details.get("readings")
    return [*map(Reading.model_validate, readings)] if isinstance(readings, list) else []
