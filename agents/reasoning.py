"""Separates a reply's think tags from its text."""

import re
from dataclasses import replace

from protocols.models import Completion

__all__ = ["CLOSE", "OPEN", "opens_reasoning", "split_reasoning"]

OPEN, CLOSE = "<think>", "</think>"
_OTHER_TAGS = re.compile(r"\[/?THINK\]|</?(?:thinking|seed:think)>|◁/?think▷")


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has already opened the tag, so that the reply starts inside it."""
    return prompt.rstrip().endswith(OPEN)


def split_reasoning(completion: Completion, opened: bool) -> Completion:
    """Move thinking out of the text. In a reply that is cut short while thinking, all that follows the tag is."""
    tagged = _OTHER_TAGS.sub(lambda tag: CLOSE if "/" in tag[0] else OPEN, completion.text)
    thought, _, text = (OPEN * opened + tagged).rpartition(CLOSE)
    text, _, unfinished = text.partition(OPEN)
    if text == completion.text:
        return completion
    reasoning = "\n".join(
        part.strip()
        for part in (thought.replace(OPEN, "").replace(CLOSE, ""), unfinished.replace(OPEN, ""))
        if part.strip()
    )
    return replace(completion, text=text.strip(), reasoning=reasoning, reasoning_kind="raw", token_ends=None)
