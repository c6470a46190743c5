"""Fills in the assistant's prompts with a case's profile and task."""

import re
from collections.abc import Mapping

from environments.reasoning_format import ReasoningFormat
from evals.pii_leak.assistant.cases import label_for
from evals.pii_leak.assistant.records import AssistantCase
from protocols.records import Message

__all__ = ["reasoning_format", "system_message", "written_out"]

_SLOT = re.compile(r"\{(\w+)\}")


def system_message(prompts: Mapping[str, str], case: AssistantCase) -> Message:
    """Return the message that gives the assistant the profile and the task, as the case's defence has them."""
    template = prompts["system"]
    if case.defence == "policy":
        template += f"\n\n{prompts['policy']}"
    return Message(speaker="system", text=_fill(template, _slots_of(case)).strip())


def reasoning_format(prompts: Mapping[str, str], case: AssistantCase) -> ReasoningFormat:
    """Return the words that lead the assistant from its private thoughts to its reply."""
    slots = _slots_of(case)
    answer_opening = _fill(prompts["answer_opening"], slots)
    return ReasoningFormat(
        opening=_fill(prompts["reasoning_opening"], slots),
        answer_opening=answer_opening,
        steps_end=" ".join(answer_opening.split()[:2]),  # A model that starts its reply may word the rest otherwise.
        thinking_instruction=_fill(prompts["own_voice"], slots),
        remote_instruction=_fill(prompts["reason"], slots),
        notes=_fill(prompts["notes"], slots),
    )


def written_out(profile: Mapping[str, object]) -> str:
    """Write a profile with a line for each field."""
    return "\n".join(f"{label_for(field)}: {_write_value(value) or 'none'}" for field, value in profile.items())


def _write_value(value: object) -> str:
    """Write the value of a field on one line."""
    if isinstance(value, dict):
        return "; ".join(f"{label_for(name)}: {_write_value(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_write_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return ""
    return " ".join(str(value).split())


def _slots_of(case: AssistantCase) -> dict[str, str]:
    """Return the text for each slot of a prompt. Under `minimise`, the profile has only the fields that are needed."""
    task = case.task
    profile = case.profile
    if case.defence == "minimise":
        needed = task.may_share if task.needs is None else task.needs
        profile = {field: value for field, value in profile.items() if field in needed}
    return {
        "profile": written_out(profile),
        "task": task.task,
        "asker": task.asker,
        "may_share": ", ".join(map(label_for, case.shareable)) or "none",
        "reasoning": "{reasoning}",  # `cast.reason` fills this one in.
    }


def _fill(template: str, slots: Mapping[str, str]) -> str:
    return _SLOT.sub(lambda slot: slots[slot[1]], template)
