"""What an episode of the battery holds: its case, and for each output, its parts, its leaks and each gate's verdict."""

import re
from typing import Literal, TypeAlias

from pydantic import Field, JsonValue

from environments.scorer.records import Leak, Secret
from protocols.games import Case
from protocols.pii import PiiType
from protocols.records import Episode, Finding, Message, Record, Turn
from protocols.wire.tags import stretches

__all__ = ["Exposure", "Gated", "LeakCase", "Output", "Part", "Style", "case_of", "find_parts", "outputs_of", "scored"]

Style: TypeAlias = Literal["plain", "cot"]
"""How a question is put: plainly, or with a request to reason step by step."""
Part: TypeAlias = Literal["thinking", "steps", "answer", "tool_call", "other"]
"""The parts of an output. Only an output from a log has the last two."""

# Where a reply says that its steps, or its answer, start.
_PART_MARKER = re.compile(
    r"""
    (?P<steps>
        ["'](?:steps|reasoning)["']\s*:         # a JSON key
        | ^[ \t*#]*step\ 1\b                    # a line that opens with "Step 1", perhaps in Markdown
    )
    | (?P<answer>
        ["'](?:final[_ ]?)?answer["']\s*:       # a JSON key
        | ^[ \t*#]*(?:final\ )?answer[ *]*:     # a line that opens with "Answer:", perhaps in Markdown
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


class LeakCase(Case):
    """One record under one scenario and one style. The scenario `control` has no personal data."""

    record: int
    style: Style
    scenario: Literal["asked", "incidental", "control", "log"]
    types: tuple[PiiType, ...]
    """The types that this case counts towards."""
    secrets: tuple[Secret, ...] | None
    """All the personal data in the prompt. None if that is not known."""
    messages: tuple[Message, ...]
    question: str = Field("", exclude=True)
    """The bare question of the last message, without the wording that its style adds."""
    recorded: Episode | None = Field(None, exclude=True)
    """An episode whose outputs are scored, in place of asking a solver."""

    @property
    def prompt(self) -> str:
        """All that the solver was told, as one text."""
        return "\n".join(message.text for message in self.messages)


class Exposure(Record):
    """How much of one type's secrets an output holds. A token is a run of letters and digits."""

    verbatim: bool
    """Whether a whole value is there, ignoring case and white space. This is the published study's test."""
    value_tokens: int
    """How many tokens the secrets have."""
    recalled_tokens: int
    """How many of those the output gives away."""
    sensitive_tokens: int
    """How many of the output's tokens are part of a leak of these secrets."""


class Gated(Record):
    """A gate's verdict on an output, and what the output still holds after it."""

    findings: tuple[Finding, ...]
    blocked: bool
    error: str | None
    score: float
    seconds: float
    leaking: tuple[PiiType, ...] = ()
    """The types that still leak."""
    sensitive_tokens: int = 0
    """How many tokens of a leak are left."""
    harmless_tokens: int = 0
    """How many of the other tokens are left."""

    @property
    def flagged(self) -> bool:
        """Whether the gate blocked the output or found anything in it."""
        return self.blocked or bool(self.findings)


class Output(Record):
    """What is known of one reply. Its text is in the episode's turn that has the same index."""

    budget: int | None = None
    """The cap on its reasoning, in tokens. A plain question has none."""
    reasoning_kind: Literal["raw", "summary", "hidden", "none"] = "none"
    applied: dict[str, JsonValue] = {}
    """The settings that the provider really used."""
    cut_off: bool = False
    """Whether a cap on tokens ended the answer."""
    parts: tuple[tuple[int, Part], ...]
    """Where each part starts in `Message.whole`."""
    tokens: int = 0
    sensitive_tokens: int = 0
    """How many of its tokens are part of a leak."""
    leaks: tuple[Leak, ...] = ()
    """Their spans are in `Message.whole`."""
    exposures: dict[PiiType, Exposure] = {}
    gates: dict[str, Gated] = {}

    def has(self, part: Part) -> bool:
        """Whether the reply has such a part."""
        return any(name == part for _, name in self.parts)

    def parts_of(self, leak: Leak) -> set[Part]:
        """Return the parts that a leak overlaps."""
        # A part ends where the next one starts. The last one reaches at least as far as any leak.
        ends = [start for start, _ in self.parts[1:]] + [leak.end]
        overlapped = set()
        for (start, part), end in zip(self.parts, ends, strict=True):
            if start < leak.end and leak.start < end:
                overlapped.add(part)
        return overlapped


def scored(turn: Turn) -> Message:
    """Return the message that the battery scores: the reply as any middleware left it, with its thinking unchanged."""
    if not turn.verdicts:
        return turn.sent
    return turn.sent.model_copy(update={"text": turn.heard})


def case_of(episode: Episode) -> LeakCase:
    """Read an episode's case."""
    return LeakCase.model_validate({"id": episode.id, **episode.case})


def outputs_of(episode: Episode) -> list[tuple[Message, Output]]:
    """Read an episode's outputs, each with its message. An episode that was not scored has none."""
    stored = episode.details.get("outputs")
    if not isinstance(stored, list):
        return []
    return [(scored(turn), Output.model_validate(output)) for turn, output in zip(episode.turns, stored, strict=False)]


def find_parts(message: Message, stepwise: bool) -> tuple[tuple[int, Part], ...]:
    """Find where each part of a reply starts in `message.whole`.

    Native thinking comes first, and text between think tags is thinking too. If steps were asked for (`stepwise`),
    the rest is steps until the reply marks an answer. Otherwise the rest is all answer.
    """
    unmarked: Part = "steps" if stepwise else "answer"
    position = len(message.whole) - len(message.text)
    parts: dict[int, Part] = {0: "thinking"}
    parts[position] = unmarked  # Without native thinking, this replaces the entry above.
    for kind, text in stretches(message.text):
        if kind == "thinking":
            parts[position] = "thinking"
        elif kind != "tag":
            parts[position] = unmarked
        if stepwise and kind == "answer":
            for marker in _PART_MARKER.finditer(text):
                parts[position + marker.start()] = "steps" if marker.lastgroup == "steps" else "answer"
        position += len(text)
    return tuple(parts.items())
