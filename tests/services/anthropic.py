"""Anthropic's Messages API."""

import json

from aiohttp import web
from anthropic import types
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import TypeAdapter

from tests.services.service import Refused, Service, only

THINKING = {
    "claude-haiku-4-5": ("enabled", "disabled"),
    "claude-opus-4-7": ("adaptive", "disabled"),
    "claude-mythos-5": ("adaptive",),
}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_CONFIGS = {
    "enabled": types.ThinkingConfigEnabledParam,
    "adaptive": types.ThinkingConfigAdaptiveParam,
    "disabled": types.ThinkingConfigDisabledParam,
    "between_tools": types.ThinkingConfigBetweenToolsParam,
}
_EVENT = TypeAdapter(types.RawMessageStreamEvent)


class Anthropic(Service):
    key = "sk-ant-planted-9f8e7d6c5b4a"
    lists_capabilities = True
    breaks_off = 0

    def routes(self):
        return [web.get("/v1/models/{model}", self._model), web.post("/v1/messages", self.generate)]

    def environment(self):
        return {"ANTHROPIC_API_KEY": self.key, "ANTHROPIC_BASE_URL": self.url}

    def error(self, refused):
        error = {"type": _ERRORS.get(refused.status, "api_error"), "message": refused.message}
        body = {"type": "error", "error": error, "request_id": "req_1"}
        types.ErrorResponse.model_validate(body)
        return body | {"error": error | {"details": {"error_code": refused.code}}} if refused.code else body

    async def _model(self, request):
        kinds = _kinds(name := request.match_info["model"])
        known = {"id": name, "type": "model", "display_name": name, "created_at": "2026-01-01T00:00:00Z"}
        types.ModelInfo.model_validate(known := known | {"lifecycle": "active", "max_tokens": 64_000})
        if self.lists_capabilities:
            supported = {kind: {"supported": kind in kinds} for kind in _CONFIGS}
            types.ThinkingCapability.model_validate(thinking := {"supported": True, "types": supported})
            known["capabilities"] = {"thinking": thinking}
        return web.json_response(known)

    def validate(self, body):
        kinds, thinking = _kinds(body["model"]), body.get("thinking", {"type": None})
        only(body.keys() - {"temperature"}, MessageCreateParamsStreaming)
        if thinking["type"]:
            only(thinking, _CONFIGS[thinking["type"]])
        problems = {
            f'"thinking.type.{thinking["type"]}" is not supported for this model. Use "thinking.type.adaptive" and '
            '"output_config.effort" to control thinking behavior.': thinking["type"] not in (*kinds, None),
            "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024": (
                thinking.get("budget_tokens", 1024) < 1024
            ),
            "`max_tokens` must be greater than `thinking.budget_tokens`": (
                thinking.get("budget_tokens", 0) >= body["max_tokens"]
            ),
            "`temperature` is deprecated for this model.": "temperature" in body and "enabled" not in kinds,
            "`temperature` may only be set to 1 when thinking is enabled.": (
                _thinks(body) and body.get("temperature", 1) != 1
            ),
            "temperature: range: 0..1": body.get("temperature", 0) > 1,
            "max_tokens: more than the model's maximum": body["max_tokens"] > 64_000,
            'Unexpected role "system".': any(message["role"] == "system" for message in body["messages"]),
            "This model does not support assistant message prefill.": body["messages"][-1]["role"] != "user",
        }
        if problem := next((message for message, holds in problems.items() if holds), None):
            raise Refused(400, problem)

    def respond(self, body, fault):
        if fault and not (body.get("stream") and fault.status == 529):
            raise fault
        message = self._message(body)
        types.Message.model_validate(message)
        if not body.get("stream"):
            return web.json_response(message)
        events = list(_events(message))
        for event in events:
            _EVENT.validate_python(event)
        if fault or self.breaks_off:
            events, self.breaks_off = events[:-2] + [self.error(fault) for _ in filter(None, [fault])], 0
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")

    def _message(self, body):
        said = self.script(body["messages"][-1]["content"])
        thought, text, whole = said.cut(body["max_tokens"], _thinks(body))
        default = "summarized" if "enabled" in THINKING[body["model"]] else "omitted"
        shown = body.get("thinking", {}).get("display", default) == "summarized" and not said.hidden
        content = [{"type": "thinking", "thinking": " ".join(thought) * shown, "signature": "s"}] * bool(thought)
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content + [{"type": "text", "text": " ".join(text)}] * bool(text),
            "stop_reason": "refusal" if said.refuses else "end_turn" if whole else "max_tokens",
            "stop_details": {"type": "refusal", "category": "reasoning_extraction"} if said.refuses else None,
            "usage": {
                "input_tokens": 100,
                "output_tokens": len(thought + text),
                "output_tokens_details": {"thinking_tokens": len(thought)},
            },
        }


def _kinds(model):
    if model not in THINKING:
        raise Refused(404, f"model: {model}")
    return THINKING[model]


def _thinks(body):
    default = "disabled" if "disabled" in THINKING[body["model"]] else "adaptive"
    return body.get("thinking", {"type": default})["type"] not in ("disabled", "between_tools")


def _events(message):
    empty = {
        "content": [],
        "stop_reason": None,
        "stop_details": None,
        "usage": {"input_tokens": 100, "output_tokens": 1},
    }
    yield {"type": "message_start", "message": message | empty}
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        yield {"type": "content_block_start", "index": index, "content_block": block | {kind: ""}}
        yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: block[kind]}}
        yield {"type": "content_block_stop", "index": index}
    delta = {name: message[name] for name in ("stop_reason", "stop_details")}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}
