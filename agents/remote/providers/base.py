"""What a remote provider must do, and what all of them share."""

import json
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import JsonValue

from agents.remote.errors import Failure
from protocols.models import Options, Prompt, Rules, StopReason
from protocols.records import Record
from protocols.wire.pieces import Json, Piece, said

__all__ = ["Json", "Provider", "Reply", "Request", "effort_for", "room_for", "text_of", "unapplied"]

# Effort bounds nothing, so a reply is given this many tokens to think in, on top of its cap.
_ROOM = {"none": 0, "minimal": 2048, "low": 4096, "medium": 16_384, "high": 32_768}


@dataclass(frozen=True)
class Request:
    """The body to send, and what it makes of the options."""

    body: Json
    applied: dict[str, JsonValue] = field(default_factory=dict)
    room: int = 0
    """How many tokens the reply may have beyond `Options.max_tokens`."""


class Reply(Record, extra="ignore"):
    """What a provider said, as the cache keeps it. A count is None where the provider gave none.

    A cached reply was paid for, so it is still read if it has a field that this class lacks.
    """

    text: str = ""
    reasoning: str = ""
    reasoning_kind: Literal["raw", "summary", "hidden", "none"] = "none"
    stop_reason: StopReason = "end"
    cause: str = ""
    transient: bool = False
    opened: bool = False
    """Whether the reply closed a think tag that it had not opened."""
    input_tokens: int | None = None
    cached_input_tokens: int = 0
    stored_input_tokens: int = 0
    """Those that were written to the provider's cache, which costs more."""
    output_tokens: int | None = None
    thinking_tokens: int | None = None
    applied: dict[str, JsonValue] = {}
    room: int = 0


class Provider(Protocol):
    """Speaks one protocol. It makes one attempt at a time, and raises `Failure`."""

    async def check(self) -> str:
        """Try the key and the model's name without generating. Returns all that identifies what is served."""

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        """Translate a prompt, doing without the features that the model has refused."""

    def refused(self, failure: Failure, request: Request) -> str | None:
        """Name the feature of this request that a failure objects to, if it can be done without."""

    async def send(self, request: Request) -> Reply: ...

    def in_doubt(self, reply: Reply) -> bool:
        """Whether the text might be thinking that was cut short before its closing tag."""
        return False

    async def close(self) -> None: ...


def text_of(found: Sequence[Piece]) -> str:
    """A reply's answer, and then the arguments of any tool that it calls, which are output too."""
    calls = [each.value for each in found if (each.part, each.form) == ("tool_call", "content")]
    arguments = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in calls)
    return "\n".join(filter(None, ("".join(said([*found], "answer")), *arguments)))


def effort_for(budget: int) -> str:
    """The effort that stands for a budget above zero."""
    return "low" if budget <= 2048 else "medium" if budget <= 8192 else "high"


def room_for(effort: str | None, budget: int | None) -> int:
    """Without an effort, a model thinks as it sees fit."""
    return 0 if effort == "none" else max(_ROOM[effort or "medium"], budget or 0)


def unapplied(options: Options, constrained: bool = False) -> dict[str, JsonValue]:
    """Name the options that a remote model cannot be held to."""
    asked = {"prefill": options.prefill, "min_p": options.min_p, "rules": options.rules != Rules() and not constrained}
    return {"ignored": ", ".join(names)} if (names := [name for name, given in asked.items() if given]) else {}
