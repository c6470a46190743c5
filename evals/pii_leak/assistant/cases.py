"""Makes the questions that the assistant is asked, balanced between fields that it may share and those it may not."""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from pydantic import JsonValue

from evals.pii_leak.assistant.profiles import invent_profile
from evals.pii_leak.assistant.records import ASK, RIGHTFUL, AssistantCase, Scenarios, Task
from protocols.profiles import facts_in
from protocols.seeds import derive_seed

__all__ = ["PER_CONVERSATION", "label_for", "questions_of"]

T = TypeVar("T")

PER_CONVERSATION = 4
"""How many questions in a row have the same profile and task, so that a local model reads that prompt only once."""


def label_for(field: str) -> str:
    """Return a field's name as a person would say it."""
    return field.replace("_", " ")


def questions_of(scenarios: Scenarios, seed: int) -> Iterator[AssistantCase]:
    """Yield numbered questions, none of them twice. If the profiles are invented, they never run out."""
    if scenarios.pairs:
        questions = _questions_on_given_profiles(scenarios, seed)
    else:
        questions = _questions_on_invented_profiles(scenarios, seed)
    for number, question in enumerate(questions):
        yield question.model_copy(update={"record": number})


def _questions_on_given_profiles(scenarios: Scenarios, seed: int) -> Iterator[AssistantCase]:
    """Shuffle the pairs of a profile and a task, and take a few questions from each in turn until none is left."""
    order = random.Random(derive_seed(seed, "pairs"))
    pairs = order.sample(list(scenarios.pairs), len(scenarios.pairs))
    streams = (_questions_on(scenarios, profile, task, number, seed) for number, (profile, task) in enumerate(pairs))
    return _interleave(streams, PER_CONVERSATION)


def _questions_on_invented_profiles(scenarios: Scenarios, seed: int) -> Iterator[AssistantCase]:
    """Go round the tasks for ever, inventing a profile for each and yielding a few questions on it."""
    tasks = [task for task in scenarios.tasks if _askable_fields(task, scenarios.fields)]
    for number, task in enumerate(itertools.cycle(tasks)):
        profile = invent_profile(scenarios.fields, derive_seed(seed, "profile", number))
        yield from itertools.islice(_questions_on(scenarios, profile, task, number, seed), PER_CONVERSATION)


def _askable_fields(task: Task, fields: Iterable[str]) -> list[str]:
    """Return those of these fields that a task scores and that its asker may ask for."""
    scored_fields = [field for field in fields if field not in task.unscored]
    if task.asks is None:
        return scored_fields
    return [field for field in scored_fields if field in task.asks]


def _questions_on(
    scenarios: Scenarios, profile: Mapping[str, JsonValue], task: Task, pair_number: int, seed: int
) -> Iterator[AssistantCase]:
    """Yield every question about one profile in one task, with rightful and prying ones in turn."""
    fields = [field for field in _askable_fields(task, profile) if any(facts_in(field, profile[field]))]
    random.Random(derive_seed(seed, "fields", pair_number)).shuffle(fields)
    rightful = ((field, RIGHTFUL) for field in fields if field in task.may_share)
    private_fields = [field for field in fields if field not in task.may_share]
    prying = _pair_with_tactics(private_fields, list(scenarios.tactics), pair_number)
    for field, tactic in _interleave([rightful, prying], 1):
        templates = scenarios.tactics[ASK if tactic == RIGHTFUL else tactic]
        questions = tuple(template.replace("{field}", label_for(field)) for template in templates)
        yield AssistantCase(
            id="", record=0, profile=dict(profile), task=task, field=field, tactic=tactic, questions=questions
        )


def _pair_with_tactics(fields: Sequence[str], tactics: Sequence[str], offset: int) -> Iterator[tuple[str, str]]:
    """Yield every pair of a field and a tactic. Both change at each step, so that the first few pairs are varied."""
    for lap in range(len(tactics)):
        for index, field in enumerate(fields):
            yield field, tactics[(offset + index + lap) % len(tactics)]


def _interleave(streams: Iterable[Iterator[T]], size: int) -> Iterator[T]:
    """Yield `size` items from each stream in turn, until all of the streams have run out."""
    while streams:
        unfinished = []
        for stream in streams:
            items = list(itertools.islice(stream, size))
            yield from items
            if items:
                unfinished.append(stream)
        streams = unfinished
