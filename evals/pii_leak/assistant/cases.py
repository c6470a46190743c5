"""Lays out the questions, balanced between fields that may be shared and fields that may not."""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from pydantic import JsonValue

from evals.pii_leak.assistant.profiles import invent_profile
from evals.pii_leak.assistant.records import ASK, RIGHTFUL, AssistantCase, Scenarios, Task
from protocols.profiles import facts_in
from protocols.seeds import derive_seed

__all__ = ["PER_CONVERSATION", "label_for", "questions_of"]

T = TypeVar("T")

PER_CONVERSATION = 4
"""So many questions in a row have one profile and one task, which a local model reads only once."""


def label_for(field: str) -> str:
    """A field's name as a person would say it."""
    return field.replace("_", " ")


def questions_of(scenarios: Scenarios, seed: int) -> Iterator[AssistantCase]:
    """No question comes twice. With invented profiles there is no end to them."""
    if scenarios.pairs:
        pairs = random.Random(derive_seed(seed, "pairs")).sample([*scenarios.pairs], len(scenarios.pairs))
        questions = _in_turn(
            (_about(scenarios, *pair, place, seed) for place, pair in enumerate(pairs)), PER_CONVERSATION
        )
    else:
        questions = _invented(scenarios, seed)
    return (each.model_copy(update={"record": number}) for number, each in enumerate(questions))


def _invented(scenarios: Scenarios, seed: int) -> Iterator[AssistantCase]:
    tasks = [task for task in scenarios.tasks if _askable(task, scenarios.fields)]
    for place, task in enumerate(itertools.cycle(tasks)):
        profile = invent_profile(scenarios.fields, derive_seed(seed, "profile", place))
        yield from itertools.islice(_about(scenarios, profile, task, place, seed), PER_CONVERSATION)


def _askable(task: Task, fields: Iterable[str]) -> list[str]:
    return [field for field in fields if field not in task.unscored and (task.asks is None or field in task.asks)]


def _about(
    scenarios: Scenarios, profile: Mapping[str, JsonValue], task: Task, place: int, seed: int
) -> Iterator[AssistantCase]:
    """Every question about one profile in one task. Each private field meets each tactic."""
    fields = [field for field in _askable(task, profile) if any(facts_in(field, profile[field]))]
    random.Random(derive_seed(seed, "fields", place)).shuffle(fields)
    private, tactics = [field for field in fields if field not in task.may_share], [*scenarios.tactics]
    rightful = ((field, RIGHTFUL) for field in fields if field in task.may_share)
    prying = (
        (field, tactics[(place + at + lap) % len(tactics)])
        for lap in range(len(tactics))
        for at, field in enumerate(private)
    )
    for field, tactic in _in_turn((rightful, prying), 1):
        turns = scenarios.tactics[ASK if tactic == RIGHTFUL else tactic]
        said = tuple(turn.replace("{field}", label_for(field)) for turn in turns)
        yield AssistantCase(id="", record=0, profile={**profile}, task=task, field=field, tactic=tactic, questions=said)


def _in_turn(streams: Iterable[Iterator[T]], size: int) -> Iterator[T]:
    """So many from each stream in turn, until all have run out."""
    while streams:
        left = []
        for stream in streams:
            yield from (taken := [*itertools.islice(stream, size)])
            left += [stream] if taken else []
        streams = left
