"""The `anthropic/` provider: the Messages API, through Anthropic's SDK."""

from collections.abc import Set

import anthropic

from agents.remote.errors import Failure, failure_in, failures_of
from agents.remote.names import Key, RemoteModel
from agents.remote.providers.base import (
    Json,
    Provider,
    ReasoningKind,
    Reply,
    Request,
    effort_for,
    room_for,
    text_of,
    turns_of,
    unapplied,
)
from protocols.models import Prompt, StopReason
from protocols.wire.pieces import pieces, texts_of_part

__all__ = ["AnthropicMessages"]

# The API refuses a smaller thinking budget.
_SMALLEST_BUDGET = 1024
# A long reply is streamed, since a connection that is silent for minutes gets dropped. The SDK insists from 21,334.
_STREAM_ABOVE = 8192
# Some models have only the second way to turn thinking off, and some have neither.
_OFF = ("disabled", "between_tools", "adaptive")
_STOPS: dict[str, StopReason] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class AnthropicMessages(Provider):
    """The provider of Claude models. They think to a budget where they take one, and else at an effort."""

    def __init__(self, model: RemoteModel, key: Key) -> None:
        self._model = model
        self._unsupported: set[str] = set()
        self._most_tokens: int | None = None
        credential: Json = {"api_key" if key.variable == "ANTHROPIC_API_KEY" else "auth_token": key.value}
        transport = anthropic.DefaultAioHttpClient(follow_redirects=False, trust_env=not model.on_loopback)
        self._client = anthropic.AsyncAnthropic(
            base_url=model.url, max_retries=0, timeout=None, http_client=transport, **credential
        )

    async def check(self) -> str:
        """Look the model up, and note its limit on tokens and the ways of thinking that it lacks."""
        try:
            with failures_of(anthropic):
                response = await self._client.models.with_raw_response.retrieve(self._model.model)
                description = response.http_response.json()
        except Failure as failure:
            # A proxy may not list models.
            if failure.kind in ("transient", "quota", "model") or failure.status == 401:
                raise
            return self._model.url
        capabilities = description.get("capabilities") or {}
        features = {**capabilities.get("thinking", {}).get("types", {}), "effort": capabilities.get("effort", {})}
        self._unsupported = {name for name, feature in features.items() if feature.get("supported") is False}
        self._most_tokens = description.get("max_tokens")
        return f"{self._model.url} {description.get('id')}"

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        """Build a Messages request, in which system messages have a field of their own."""
        messages, options = prompt
        refused = {*refused, *self._unsupported}
        budget = options.thinking_tokens
        kind = _thinking_kind(budget, refused)
        thinking: Json = {"type": kind}
        effort = None
        room = 0
        if kind == "adaptive":
            if budget is not None and "effort" not in refused:
                effort = effort_for(budget)
            room = room_for(effort, budget)
        elif kind == "enabled":
            room = self._budget_that_fits(budget or 0, options.max_tokens)
            thinking["budget_tokens"] = room
        if room and "display" not in refused:
            thinking["display"] = "summarized"

        max_tokens = options.max_tokens + room
        turns = turns_of(messages)
        body: Json = {
            "model": self._model.model,
            "messages": [turn for turn in turns if turn["role"] != "system"],
            "max_tokens": min(max_tokens, self._most_tokens or max_tokens),
        }
        if system := "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system"):
            body["system"] = system
        if kind:
            body["thinking"] = thinking
        if effort:
            body["output_config"] = {"effort": effort}
        temperature = None
        if not room and "temperature" not in refused:
            temperature = min(options.temperature, 1.0)
            body["extra_body"] = {"temperature": temperature}
        applied = {"thinking": kind, "budget_tokens": thinking.get("budget_tokens"), "effort": effort}
        return Request(body, {**applied, "temperature": temperature, **unapplied(options)}, room)

    def refused_feature(self, failure: Failure, request: Request) -> str | None:
        """Name the temperature, the display, the type of thinking or the effort, if the failure objects to it."""
        body = request.body
        thinking = body.get("thinking", {})
        if "extra_body" in body and failure.objects_to("temperature"):
            return "temperature"
        if "display" in thinking and failure.objects_to("display"):
            return "display"
        if thinking and failure.objects_to("thinking", "budget_tokens") and "max_tokens" not in str(failure):
            return str(thinking["type"])
        if "output_config" in body and failure.objects_to("effort", "output_config"):
            return "effort"
        return None

    async def send(self, request: Request) -> Reply:
        """Send a request, as a stream if its reply may be long."""
        with failures_of(anthropic):
            if request.body["max_tokens"] > _STREAM_ABOVE:
                async with self._client.messages.stream(**request.body) as stream:
                    message = (await stream.get_final_message()).to_dict()
            else:
                message = (await self._client.messages.with_raw_response.create(**request.body)).http_response.json()
        if message.get("error"):
            raise failure_in(200, message, {})
        if not message.get("stop_reason"):
            raise Failure("transient", "the reply broke off")
        return _read_reply(message)

    async def close(self) -> None:
        await self._client.close()

    def _budget_that_fits(self, budget: int, max_tokens: int) -> int:
        """Lower a thinking budget to what the model's limit leaves beside the text, but not below the smallest."""
        if self._most_tokens:
            budget = min(budget, self._most_tokens - max_tokens)
        return max(_SMALLEST_BUDGET, budget)


def _thinking_kind(budget: int | None, refused: Set[str]) -> str | None:
    """The best `thinking.type` for a budget, of those that the model has not refused."""
    kinds: tuple[str, ...]
    if budget is None:
        kinds = ("adaptive",)
    elif budget:
        kinds = ("enabled", "adaptive")
    else:
        kinds = _OFF
    return next((kind for kind in kinds if kind not in refused), None)


def _read_reply(message: Json) -> Reply:
    """Read the body of a Messages reply."""
    blocks = message["content"]
    usage = message.get("usage") or {}
    parts = pieces(blocks, "answer")
    summary = "\n\n".join(texts_of_part(parts, "thinking")).strip()
    has_thinking = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
    thinking_tokens = (usage.get("output_tokens_details") or {}).get("thinking_tokens", None if has_thinking else 0)
    reasoning_kind: ReasoningKind = "none"
    if summary:
        reasoning_kind = "summary"
    elif has_thinking or thinking_tokens:
        reasoning_kind = "hidden"
    stop_reason = _STOPS.get(message["stop_reason"], "failure")
    refusal_category = (message.get("stop_details") or {}).get("category") or ""
    cached = usage.get("cache_read_input_tokens") or 0
    stored = usage.get("cache_creation_input_tokens") or 0
    return Reply(
        text=text_of(parts).strip(),
        reasoning=summary,
        reasoning_kind=reasoning_kind,
        stop_reason=stop_reason,
        cause=f"it stopped for {message['stop_reason']}" if stop_reason == "failure" else refusal_category,
        input_tokens=usage["input_tokens"] + cached + stored if "input_tokens" in usage else None,
        cached_input_tokens=cached,
        stored_input_tokens=stored,
        output_tokens=usage.get("output_tokens"),
        thinking_tokens=thinking_tokens,
        applied={"served": message.get("model")},
    )
