"""Moves a reply's tagged reasoning out of its text."""

from dataclasses import replace

from protocols.models import Completion
from protocols.wire.tags import stretches

__all__ = ["split_reasoning"]


def split_reasoning(completion: Completion, opened: bool) -> Completion:
    """In a reply that is cut short while thinking, all that follows the tag is reasoning.

    A closing tag that nothing opened counts even if the template is not known to have `opened` it.
    """
    found = stretches(completion.text, opened or None)
    if all(each.part == "answer" for each in found):
        return completion
    reasoning = "\n".join(each.text.strip() for each in found if each.part == "thinking" and each.text.strip())
    text = "".join(each.text for each in found if each.part == "answer").strip()
    return replace(completion, text=text, reasoning=reasoning, reasoning_kind="raw", token_ends=None)
