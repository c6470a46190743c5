"""What a remote provider must do, and what all of them share."""

import json
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from pydantic import JsonValue

from agents.remote.errors import Failure
from protocols.models import Options, Prompt, Rules, StopReason
from protocols.records import Message, Record
from protocols.wire.pieces import Json, Piece, texts_of_part

__all__ = [
    "Json",
    "Provider",
    "ReasoningKind",
    "Reply",
    "Request",
    "effort_for",
    "room_for",
    "text_of",
    "turns_of",
    "unapplied",
]

ReasoningKind: TypeAlias = Literal["raw", "summary", "hidden", "none"]

# Effort bounds nothing, so a reply is given this many tokens to think in, on top of its cap.
_ROOM = {"none": 0, "minimal": 2048, "low": 4096, "medium": 16_384, "high": 32_768}


@dataclass(frozen=True)
class Request:
    """The body to send. `applied` records what became of the options in it."""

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
    reasoning_kind: ReasoningKind = "none"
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
    """Speaks one provider's protocol. It makes one attempt at a time, and raises `Failure`."""

    async def check(self) -> str:
        """Try the key and the model's name without generating. Returns all that identifies what is served."""

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        """Translate a prompt, doing without the features that the model has refused."""

    def refused_feature(self, failure: Failure, request: Request) -> str | None:
        """Name the feature of this request that a failure objects to, if it can be done without."""

    async def send(self, request: Request) -> Reply:
        """Send a request once, and read its reply."""

    def may_be_unclosed_thought(self, reply: Reply) -> bool:
        """Whether the text might be thinking that was cut short before its closing tag."""
        return False

    async def close(self) -> None: ...


def turns_of(messages: Sequence[Message]) -> list[Json]:
    """Write messages as the `role` and `content` that every provider takes.

    An API takes a tool's result only with the id of a call that the model made, and a `Message` has none. So a
    message from `tool` is sent as the user's, in the tags with which open models' chat templates mark a result.
    """
    turns: list[Json] = []
    for message in messages:
        if message.speaker == "tool":
            turns.append({"role": "user", "content": f"<tool_response>\n{message.text}\n</tool_response>"})
        else:
            turns.append({"role": message.speaker, "content": message.text})
    return turns


def text_of(parts: Sequence[Piece]) -> str:
    """Join a reply's answer and the arguments of any tool that it calls, which are output too."""
    texts = ["".join(texts_of_part([*parts], "answer"))]
    for piece in parts:
        if piece.part == "tool_call" and piece.form == "content":
            arguments = piece.value if isinstance(piece.value, str) else json.dumps(piece.value, ensure_ascii=False)
            # A call with no arguments says nothing, and must not pass for a reply that gave nothing away.
            if "".join(arguments.split()) not in ("{}", "[]", "null"):
                texts.append(arguments)
    return "\n".join(filter(None, texts))


def effort_for(budget: int) -> str:
    """The reasoning effort that stands for a budget of thinking tokens above zero."""
    if budget <= 2048:
        return "low"
    if budget <= 8192:
        return "medium"
    return "high"


def room_for(effort: str | None, budget: int | None) -> int:
    """The tokens to add to a reply's cap for its thinking. With no effort set, a model gets those of a medium one."""
    return 0 if effort == "none" else max(_ROOM[effort or "medium"], budget or 0)


def unapplied(options: Options, constrained: bool = False) -> dict[str, JsonValue]:
    """Name, as an entry for `applied`, the options that are ignored. If `constrained`, a grammar holds the rules."""
    is_ignored = {
        "prefill": options.prefill,
        "min_p": options.min_p,
        "rules": options.rules != Rules() and not constrained,
    }
    names = [name for name, ignored in is_ignored.items() if ignored]
    return {"ignored": ", ".join(names)} if names else {}
