"""The `openai/` provider: the Responses API, through OpenAI's SDK."""

from collections.abc import Sequence, Set

import openai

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
from protocols.wire.pieces import Piece, pieces, texts_of_part

__all__ = ["OpenAIResponses"]

_EFFORTS = ("none", "minimal", "low", "medium", "high")
# The API refuses a smaller `max_output_tokens`.
_FEWEST_TOKENS = 16


class OpenAIResponses(Provider):
    """The provider of OpenAI's models. No route says what a model accepts, so that is learnt from its refusals."""

    def __init__(self, model: RemoteModel, key: Key) -> None:
        self._model = model
        # The aiohttp transport takes half the processor time of the default one when many requests are in flight.
        transport = openai.DefaultAioHttpClient(follow_redirects=False, trust_env=not model.on_loopback)
        self._client = openai.AsyncOpenAI(
            api_key=key.value, base_url=model.url, max_retries=0, timeout=None, http_client=transport
        )

    async def check(self) -> str:
        """Try the key and the model's name. Only the address identifies what is served."""
        try:
            with failures_of(openai):
                await self._client.models.with_raw_response.retrieve(self._model.model)
        except Failure as failure:
            # A restricted key may not read models, and a proxy may not list them.
            key_is_wrong = failure.status == 401 and "scope" not in str(failure)
            if key_is_wrong or failure.kind in ("transient", "quota", "model"):
                raise
        return self._model.url

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        """Build a Responses request, with the least effort that covers the thinking budget and is not refused."""
        messages, options = prompt
        reasoning: Json = {}
        if "reasoning" not in refused and options.thinking_tokens is not None:
            least = _EFFORTS.index(effort_for(options.thinking_tokens)) if options.thinking_tokens else 0
            if efforts := [effort for effort in _EFFORTS[least:] if effort not in refused]:
                reasoning["effort"] = efforts[0]
        thinks = "reasoning" not in refused and reasoning.get("effort") != "none"
        if thinks and "summary" not in refused:
            reasoning["summary"] = "auto"
        room = room_for(reasoning.get("effort"), options.thinking_tokens) if thinks else 0
        body: Json = {
            "model": self._model.model,
            "input": turns_of(messages),
            "max_output_tokens": max(_FEWEST_TOKENS, options.max_tokens + room),
            "store": False,
        }
        if reasoning:
            body["reasoning"] = reasoning
        if not thinks and "temperature" not in refused:
            body["temperature"] = options.temperature
        applied = {name: reasoning.get(name) for name in ("effort", "summary")}
        applied |= {"temperature": body.get("temperature"), **unapplied(options)}
        return Request(body, applied, body["max_output_tokens"] - options.max_tokens)

    def refused_feature(self, failure: Failure, request: Request) -> str | None:
        """Name the temperature, the summary, one effort or all of reasoning, if the failure objects to it."""
        reasoning = request.body.get("reasoning", {})
        if "temperature" in request.body and failure.objects_to("temperature"):
            return "temperature"
        if "summary" in reasoning and failure.objects_to("summar"):
            return "summary"
        if reasoning and failure.objects_to("reasoning", "effort"):
            about_value = "effort" in reasoning and "unsupported parameter" not in str(failure).lower()
            return str(reasoning["effort"]) if about_value else "reasoning"
        return None

    async def send(self, request: Request) -> Reply:
        with failures_of(openai):
            # As plain JSON: building the SDK's typed objects takes longer than all the rest of the call.
            response = await self._client.post("/responses", body=request.body, cast_to=object)
        if not isinstance(response, dict) or response.get("error"):
            raise failure_in(200, response, {})
        return _read_reply(response)

    async def close(self) -> None:
        await self._client.close()


def _read_reply(response: Json) -> Reply:
    """Read the body of a Responses reply."""
    items = response["output"]
    # Commentary is the model talking to itself on the way to its answer, so it counts as reasoning.
    commentary_items = [item for item in items if item.get("phase") == "commentary"]
    commentary = "\n\n".join(texts_of_part(pieces(commentary_items, "answer"), "answer")).strip()
    parts = pieces([item for item in items if item not in commentary_items], "answer")
    raw = _thinking_under("content", parts)
    summary = _thinking_under("summary", parts)

    usage = response.get("usage") or {}
    input_details = usage.get("input_tokens_details") or {}
    thinking_tokens = (usage.get("output_tokens_details") or {}).get("reasoning_tokens")
    has_reasoning_item = any(item["type"] == "reasoning" for item in items)
    has_thought = has_reasoning_item if thinking_tokens is None else bool(thinking_tokens)
    kind: ReasoningKind = "none"
    if raw:
        kind = "raw"
    elif summary:
        kind = "summary"
    elif has_thought:
        kind = "hidden"
    elif commentary:
        kind = "raw"

    stop_reason, cause = _ending(response)
    return Reply(
        text=text_of(parts).strip(),
        reasoning="\n\n".join(filter(None, (raw or summary, commentary))),
        reasoning_kind=kind,
        stop_reason=stop_reason,
        cause=cause,
        input_tokens=usage.get("input_tokens"),
        cached_input_tokens=input_details.get("cached_tokens") or 0,
        stored_input_tokens=input_details.get("cache_write_tokens") or 0,
        output_tokens=usage.get("output_tokens"),
        thinking_tokens=thinking_tokens,
        applied={"served": response.get("model")},
    )


def _thinking_under(field: str, parts: Sequence[Piece]) -> str:
    """Join the thinking that a reply has in fields of this name."""
    return "\n\n".join(texts_of_part([piece for piece in parts if field in piece.path], "thinking")).strip()


def _ending(response: Json) -> tuple[StopReason, str]:
    """A reply's stop reason, and its cause if it has one."""
    cause = (response.get("incomplete_details") or {}).get("reason") or ""
    contents = [part for item in response["output"] if item["type"] == "message" for part in item["content"]]
    if cause == "content_filter" or any(part["type"] == "refusal" for part in contents):
        return "refusal", cause
    if response.get("status") == "incomplete":
        return "length", cause
    if response.get("status") not in ("completed", None):
        return "failure", f"the response is {response['status']}"
    return "end", cause
