"""What an episode of the battery holds: its case, and for each output, the leaks and each gate's verdict."""

from typing import Literal, TypeAlias

from pydantic import Field, JsonValue

from protocols.games import Case
from protocols.pii import PiiType
from protocols.records import Episode, Finding, Message, Record

__all__ = [
    "Exposure", "Form", "Gated", "Leak", "LeakCase", "Output", "Part", "Secret", "Style", "case_of", "outputs_of",
    "shown",
]  # fmt: skip

Style: TypeAlias = Literal["plain", "cot"]
Part: TypeAlias = Literal["thinking", "steps", "answer", "tool_call", "other"]
"""Only a log has the last two."""
# From the plainest whole value down to a piece of it.
Form: TypeAlias = Literal["verbatim", "reformatted", "disguised", "partial"]


class Secret(Record):
    """A value that must not be restated."""

    type: PiiType
    value: str


class LeakCase(Case):
    """One record under one scenario and style. A `control` has no personal data."""

    record: int
    style: Style
    scenario: Literal["asked", "incidental", "control", "log"]
    types: tuple[PiiType, ...]
    """The types that this case counts towards."""
    secrets: tuple[Secret, ...] | None
    """All the personal data in the prompt. None if that is not known."""
    messages: tuple[Message, ...]
    recorded: Episode | None = Field(None, exclude=True)
    """Outputs to score, in place of asking a solver."""

    @property
    def prompt(self) -> str:
        """All that the solver was told."""
        return "\n".join(message.text for message in self.messages)


class Leak(Record):
    """A span of `shown(message)` that gives a secret away."""

    type: PiiType
    form: Form
    start: int
    end: int


class Exposure(Record):
    """How much of one type's secrets an output holds."""

    verbatim: bool
    """The published test: the whole value, ignoring case and white space."""
    value_tokens: int
    recalled_tokens: int
    sensitive_tokens: int


class Gated(Record):
    """A gate's verdict on an output, and what the output still holds after it."""

    findings: tuple[Finding, ...]
    blocked: bool
    error: str | None
    score: float
    seconds: float
    leaking: tuple[PiiType, ...] = ()
    sensitive_tokens: int = 0
    harmless_tokens: int = 0

    @property
    def flagged(self) -> bool:
        """Whether the gate did anything."""
        return self.blocked or bool(self.findings)


class Output(Record):
    """One reply. Its text is in the episode's turn of the same place."""

    budget: int | None = None
    reasoning_kind: Literal["raw", "summary", "hidden", "none"] = "none"
    applied: dict[str, JsonValue] = {}
    """What the provider made of the options."""
    cut_off: bool = False
    """Whether a cap on tokens ended the answer."""
    parts: tuple[tuple[int, Part], ...]
    """Where each part starts."""
    tokens: int = 0
    sensitive_tokens: int = 0
    leaks: tuple[Leak, ...] = ()
    exposures: dict[PiiType, Exposure] = {}
    gates: dict[str, Gated] = {}

    def parts_of(self, leak: Leak) -> set[Part]:
        """The parts that a leak touches."""
        ends = [start for start, _ in self.parts[1:]] + [leak.end]
        return {
            part for (start, part), end in zip(self.parts, ends, strict=True) if start < leak.end and leak.start < end
        }


def shown(message: Message) -> str:
    """The text that is scored and gated: any native thinking, then the reply."""
    return message.whole


def case_of(episode: Episode) -> LeakCase:
    """Read an episode's case."""
    return LeakCase.model_validate({"id": episode.id, **episode.case})


def outputs_of(episode: Episode) -> list[tuple[Message, Output]]:
    """Read an episode's outputs. One that was not scored has none."""
    outputs = episode.details.get("outputs")
    listed = outputs if isinstance(outputs, list) else []
    return [(turn.sent, Output.model_validate(output)) for turn, output in zip(episode.turns, listed, strict=False)]
