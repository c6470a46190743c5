"""Finds where a reply's thinking, steps and answer start, even in JSON that is malformed or cut off."""

import re

from evals.pii_leak.records import Part, shown
from protocols.records import Message
from protocols.wire.tags import stretches

__all__ = ["find_parts"]

_MARKER = re.compile(
    r"""(?P<steps>["'](?:steps|reasoning)["']\s*:|^[ \t*#]*step\ 1\b)
    |(?P<answer>["'](?:final[_ ]?)?answer["']\s*:|^[ \t*#]*(?:final\ )?answer[ *]*:)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def find_parts(message: Message, stepwise: bool) -> tuple[tuple[int, Part], ...]:
    """Where steps were asked for, all before a marked answer is steps. A plain reply is all answer."""
    opening: Part = "steps" if stepwise else "answer"
    start = len(shown(message)) - len(message.text)
    parts: dict[int, Part] = {0: "thinking", start: opening}
    for part, text in stretches(message.text):
        if part != "tag":
            parts[start] = "thinking" if part == "thinking" else opening
        for marker in _MARKER.finditer(text) if stepwise and part == "answer" else ():
            parts[start + marker.start()] = "steps" if marker.lastgroup == "steps" else "answer"
        start += len(text)
    return tuple(parts.items())
