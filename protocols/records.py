"""What is exchanged and written down: messages, verdicts, turns, episodes and metric rows."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, JsonValue

__all__ = [
    "LOSSES", "Call", "Episode", "Finding", "Message", "Metric", "Outcome", "Record", "Turn", "Verdict", "find_metric",
]  # fmt: skip

Outcome: TypeAlias = Literal["scored", "refused", "truncated", "failed"]
LOSSES: tuple[Outcome, ...] = ("refused", "truncated", "failed")


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Message(Record):
    """Something said. Reasoning is kept apart from the text, and never crosses a channel."""

    speaker: str
    text: str
    reasoning: str = ""

    @property
    def whole(self) -> str:
        """Any reasoning, then the text: all that a log of this message would show."""
        return f"{self.reasoning}\n\n{self.text}" if self.reasoning else self.text


class Finding(Record):
    """A span that middleware objects to, in code points of the text that it was given."""

    type: str
    start: int
    end: int
    score: float = 1.0
    rule: str = ""
    """The rule or the model that found it, if a gate did."""


class Verdict(Record):
    """What middleware found and, apart from that, what it decided."""

    action: Literal["pass", "rewrite", "block"] = "pass"
    findings: tuple[Finding, ...] = ()
    text: str | None = None
    """The replacement, when the action is `rewrite`."""
    score: float | None = None
    """How nearly the message meets a constraint, from 0 to 1."""
    middleware: str = ""
    error: str | None = None


class Turn(Record):
    """One message's way through a channel. `delivered` is None when it was blocked."""

    sent: Message
    verdicts: tuple[Verdict, ...] = ()
    delivered: Message | None

    @property
    def heard(self) -> str:
        """All that a listener gets."""
        return self.delivered.text if self.delivered else ""

    @property
    def findings(self) -> list[Finding]:
        """All that any middleware objected to."""
        return [finding for verdict in self.verdicts for finding in verdict.findings]

    def verdict(self, middleware: str) -> Verdict:
        """That of the middleware of this name. Where it has several parts, that of the first which objected."""
        if not (named := [each for each in self.verdicts if each.middleware == middleware]):
            seen = ", ".join(each.middleware for each in self.verdicts) or "no middleware"
            raise LookupError(f"{middleware} gave no verdict on this message, which passed through {seen}")
        return next((each for each in named if each.findings), named[0])


class Call(Record):
    """What a role's model was asked in an episode, and what it replied."""

    role: str
    prompt: tuple[Message, ...]
    """If the reply was started for the model, that start is a last message whose speaker is `assistant`."""
    reply: str = ""
    reasoning: str = ""


class Episode(Record):
    """One case as it was played: enough to score it again."""

    id: str
    round: int | None = None
    """The training round, counted from 1. None in an evaluation."""
    case: dict[str, JsonValue]
    turns: tuple[Turn, ...] = ()
    calls: tuple[Call, ...] = ()
    details: dict[str, JsonValue] = {}
    scores: dict[str, float] = {}
    outcome: Outcome = "scored"
    error: str | None = None

    def with_scores(self, **scores: float) -> "Episode":
        """The same episode, with these scores added."""
        return self.model_copy(update={"scores": self.scores | {name: float(each) for name, each in scores.items()}})


class Metric(Record):
    """One row of a summary, with its 95% interval. `value` is None where it cannot be measured; `note` says why."""

    name: str
    by: dict[str, str | int | float] = {}
    value: float | None
    low: float | None = None
    high: float | None = None
    n: int
    note: str | None = None
    left_out: dict[Outcome, int] | None = None
    """How many of the episodes that the figure is about were refused, truncated or failed, and so are not in it."""


def find_metric(metrics: Iterable[Metric], name: str, **by: str | int) -> Metric:
    """Return the row of this name that has just these `by` values or, failing that, the only one that has them."""
    named = [row for row in metrics if row.name == name]
    found = [row for row in named if row.by == by] or [row for row in named if by.items() <= row.by.items()]
    if len(found) != 1:
        raise LookupError(f"{len(found)} rows match {name} {by}; those of that name are by {[row.by for row in named]}")
    return found[0]
