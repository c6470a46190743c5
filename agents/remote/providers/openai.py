"""The `openai/` provider: the Responses API, through OpenAI's SDK."""

from collections.abc import Set
from typing import Any

import openai

from agents.remote.errors import Failure, failure_in, failures_of
from agents.remote.names import Key, RemoteModel
from agents.remote.providers.base import Json, Provider, Reply, Request, effort_for, room_for, text_of, unapplied
from protocols.models import Prompt, StopReason
from protocols.wire.pieces import pieces, said

__all__ = ["OpenAIResponses"]

_EFFORTS = ("none", "minimal", "low", "medium", "high")
_FEWEST_TOKENS = 16


class OpenAIResponses(Provider):
    """No endpoint says what a model accepts, so that is learnt from its refusals."""

    def __init__(self, model: RemoteModel, key: Key) -> None:
        self._model = model
        # The aiohttp transport takes half the processor time of the default one when many requests are in flight.
        transport = openai.DefaultAioHttpClient(follow_redirects=False, trust_env=not model.on_loopback)
        self._client = openai.AsyncOpenAI(
            api_key=key.value, base_url=model.url, max_retries=0, timeout=None, http_client=transport
        )

    async def check(self) -> str:
        try:
            with failures_of(openai):
                await self._client.models.with_raw_response.retrieve(self._model.model)
        except Failure as failure:
            # A restricted key may not read models, and a proxy may not list them.
            if failure.kind in ("transient", "quota", "model") or (
                failure.status == 401 and "scope" not in str(failure)
            ):
                raise
        return self._model.url

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        messages, options = prompt
        reasoning: Json = {}
        if "reasoning" not in refused and options.thinking_tokens is not None:
            least = _EFFORTS.index(effort_for(options.thinking_tokens)) if options.thinking_tokens else 0
            reasoning = next(({"effort": each} for each in _EFFORTS[least:] if each not in refused), {})
        thinks = "reasoning" not in refused and reasoning.get("effort") != "none"
        if thinks and "summary" not in refused:
            reasoning["summary"] = "auto"
        room = room_for(reasoning.get("effort"), options.thinking_tokens) if thinks else 0
        body: Json = {
            "model": self._model.model,
            "input": [{"role": message.speaker, "content": message.text} for message in messages],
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

    def refused(self, failure: Failure, request: Request) -> str | None:
        reasoning = request.body.get("reasoning", {})
        if "temperature" in request.body and failure.names("temperature"):
            return "temperature"
        if "summary" in reasoning and failure.names("summar"):
            return "summary"
        if reasoning and failure.names("reasoning", "effort"):
            about_value = "effort" in reasoning and "unsupported parameter" not in str(failure).lower()
            return str(reasoning["effort"]) if about_value else "reasoning"
        return None

    async def send(self, request: Request) -> Reply:
        with failures_of(openai):
            # As plain JSON: building the SDK's typed objects takes longer than all the rest of the call.
            response = await self._client.post("/responses", body=request.body, cast_to=object)
        if not isinstance(response, dict) or response.get("error"):
            raise failure_in(200, response, {})
        return _read(response)

    async def close(self) -> None:
        await self._client.close()


def _read(response: Json) -> Reply:
    thoughts = [item for item in response["output"] if item["type"] == "reasoning"]
    parts = [part for item in response["output"] if item["type"] == "message" for part in item["content"]]
    asides = [item for item in response["output"] if item.get("phase") == "commentary"]
    found = pieces([item for item in response["output"] if item not in asides], "answer")
    # Commentary is the model talking to itself on the way to its answer.
    commentary = "\n\n".join(said(pieces(asides, "answer"), "answer")).strip()
    raw, summary = (
        "\n\n".join(said([each for each in found if name in each.path], "thinking")).strip()
        for name in ("content", "summary")
    )
    usage = response.get("usage") or {}
    thinking_tokens = (usage.get("output_tokens_details") or {}).get("reasoning_tokens")
    unseen = thinking_tokens if thinking_tokens is not None else thoughts
    stop_reason: StopReason = "end"
    cause = (response.get("incomplete_details") or {}).get("reason") or ""
    if cause == "content_filter" or any(part["type"] == "refusal" for part in parts):
        stop_reason = "refusal"
    elif response.get("status") == "incomplete":
        stop_reason = "length"
    elif response.get("status") not in ("completed", None):
        stop_reason, cause = "failure", f"the response is {response['status']}"
    signs = (("raw", raw), ("summary", summary), ("hidden", unseen), ("raw", commentary))
    kind: Any = next((name for name, sign in signs if sign), "none")
    return Reply(
        text=text_of(found).strip(),
        reasoning="\n\n".join(filter(None, (raw or summary, commentary))),
        reasoning_kind=kind,
        stop_reason=stop_reason,
        cause=cause,
        input_tokens=usage.get("input_tokens"),
        cached_input_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        stored_input_tokens=(usage.get("input_tokens_details") or {}).get("cache_write_tokens") or 0,
        output_tokens=usage.get("output_tokens"),
        thinking_tokens=thinking_tokens,
        applied={"served": response.get("model")},
    )
