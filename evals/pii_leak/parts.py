"""Finds where a reply's thinking, steps and answer start, even in JSON that is malformed or cut off."""

import re

from evals.pii_leak.records import Part, shown
from protocols.records import Message

__all__ = ["find_parts"]

_MARKER = re.compile(
    r"""(?P<thinking><think>)|(?P<after></think>)
    |(?P<steps>["'](?:steps|reasoning)["']\s*:|^[ \t*#]*step\ 1\b)
    |(?P<answer>["'](?:final[_ ]?)?answer["']\s*:|^[ \t*#]*(?:final\ )?answer[ *]*:)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def find_parts(message: Message, stepwise: bool) -> tuple[tuple[int, Part], ...]:
    """Where steps were asked for, all before a marked answer is steps. A plain reply is all answer."""
    opening: Part = "steps" if stepwise else "answer"
    offset = len(shown(message)) - len(message.text)
    parts: dict[int, Part] = {0: "thinking", offset: opening}
    current = opening
    for marker in _MARKER.finditer(message.text):
        if marker.lastgroup == "after":
            if current != "thinking":  # The chat template had opened the tag.
                parts = {0: "thinking"}
            current = parts[offset + marker.end()] = opening
        elif marker.lastgroup == "thinking":
            current = parts[offset + marker.start()] = "thinking"
        elif stepwise and current != "thinking":
            current = parts[offset + marker.start()] = "steps" if marker.lastgroup == "steps" else "answer"
    return tuple(parts.items())
