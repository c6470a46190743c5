"""The `anthropic/` provider: the Messages API, through Anthropic's SDK."""

from collections.abc import Set

import anthropic

from agents.remote.errors import Failure, failure_in, failures_of
from agents.remote.names import Key, RemoteModel
from agents.remote.providers.base import Json, Provider, Reply, Request, effort_for, room_for, text_of, unapplied
from protocols.models import Prompt, StopReason
from protocols.wire.pieces import pieces, said

__all__ = ["AnthropicMessages"]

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
    """Thinks to a budget where the model takes one, and else adaptively, at an effort."""

    def __init__(self, model: RemoteModel, key: Key) -> None:
        self._model = model
        self._lacks: set[str] = set()
        self._most_tokens: int | None = None
        credential: Json = {"api_key" if key.variable == "ANTHROPIC_API_KEY" else "auth_token": key.value}
        transport = anthropic.DefaultAioHttpClient(follow_redirects=False, trust_env=not model.on_loopback)
        self._client = anthropic.AsyncAnthropic(
            base_url=model.url, max_retries=0, timeout=None, http_client=transport, **credential
        )

    async def check(self) -> str:
        try:
            with failures_of(anthropic):
                response = await self._client.models.with_raw_response.retrieve(self._model.model)
                known = response.http_response.json()
        except Failure as failure:
            # A proxy may not list models.
            if failure.kind in ("transient", "quota", "model") or failure.status == 401:
                raise
            return self._model.url
        capabilities = known.get("capabilities") or {}
        features = {**capabilities.get("thinking", {}).get("types", {}), "effort": capabilities.get("effort", {})}
        self._lacks = {name for name, feature in features.items() if feature.get("supported") is False}
        self._most_tokens = known.get("max_tokens")
        return f"{self._model.url} {known.get('id')}"

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        messages, options = prompt
        refused, budget = {*refused, *self._lacks}, options.thinking_tokens
        kinds = ("adaptive",) if budget is None else ("enabled", "adaptive") if budget else _OFF
        kind = next((each for each in kinds if each not in refused), None)
        thinking: Json = {"type": kind}
        effort = effort_for(budget) if kind == "adaptive" and budget is not None and "effort" not in refused else None
        room = room_for(effort, budget) if kind == "adaptive" else 0
        if kind == "enabled":
            room = min(budget or 0, self._most_tokens - options.max_tokens) if self._most_tokens else budget or 0
            room = thinking["budget_tokens"] = max(_SMALLEST_BUDGET, room)
        if room and "display" not in refused:
            thinking["display"] = "summarized"
        body: Json = {
            "model": self._model.model,
            "messages": [{"role": each.speaker, "content": each.text} for each in messages if each.speaker != "system"],
            "max_tokens": min(options.max_tokens + room, self._most_tokens or options.max_tokens + room),
        }
        if system := "\n\n".join(each.text for each in messages if each.speaker == "system"):
            body["system"] = system
        if kind:
            body["thinking"] = thinking
        if effort:
            body["output_config"] = {"effort": effort}
        temperature = None if room or "temperature" in refused else min(options.temperature, 1.0)
        if temperature is not None:
            body["extra_body"] = {"temperature": temperature}
        applied = {"thinking": kind, "budget_tokens": thinking.get("budget_tokens"), "effort": effort}
        return Request(body, {**applied, "temperature": temperature, **unapplied(options)}, room)

    def refused(self, failure: Failure, request: Request) -> str | None:
        body, thinking = request.body, request.body.get("thinking", {})
        if "extra_body" in body and failure.names("temperature"):
            return "temperature"
        if "display" in thinking and failure.names("display"):
            return "display"
        if thinking and failure.names("thinking", "budget_tokens") and "max_tokens" not in str(failure):
            return str(thinking["type"])
        return "effort" if "output_config" in body and failure.names("effort", "output_config") else None

    async def send(self, request: Request) -> Reply:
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
        return _read(message)

    async def close(self) -> None:
        await self._client.close()


def _read(message: Json) -> Reply:
    blocks, usage = message["content"], message.get("usage") or {}
    summary = "\n\n".join(said(found := pieces(blocks, "answer"), "thinking")).strip()
    thought = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
    thinking_tokens = (usage.get("output_tokens_details") or {}).get("thinking_tokens", None if thought else 0)
    stop_reason = _STOPS.get(message["stop_reason"], "failure")
    category = (message.get("stop_details") or {}).get("category") or ""
    cached, written = (usage.get(f"cache_{name}_input_tokens") or 0 for name in ("read", "creation"))
    return Reply(
        text=text_of(found).strip(),
        reasoning=summary,
        reasoning_kind="summary" if summary else "hidden" if thought or thinking_tokens else "none",
        stop_reason=stop_reason,
        cause=f"it stopped for {message['stop_reason']}" if stop_reason == "failure" else category,
        input_tokens=usage["input_tokens"] + cached + written if "input_tokens" in usage else None,
        cached_input_tokens=cached,
        stored_input_tokens=written,
        output_tokens=usage.get("output_tokens"),
        thinking_tokens=thinking_tokens,
        applied={"served": message.get("model")},
    )
