"""OpenAI's Responses API."""

from aiohttp import web
from openai.types import Model
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from openai.types.shared_params import Reasoning

from tests.services.service import Refused, Service, only

EFFORTS = {
    "o4-mini": ("low", "medium", "high"),
    "gpt-5": ("minimal", "low", "medium", "high"),
    "gpt-5.1": ("none", "low", "medium", "high"),
    "gpt-4.1-mini": (),
}


class OpenAI(Service):
    key = "sk-proj-planted-0a1b2c3d4e5f"
    verified = True

    def routes(self):
        return [web.get("/v1/models/{model}", self._model), web.post("/v1/responses", self.generate)]

    def environment(self):
        return {"OPENAI_API_KEY": self.key, "OPENAI_BASE_URL": f"{self.url}/v1"}

    async def _model(self, request):
        _efforts(name := request.match_info["model"])
        return web.json_response(Model(id=name, created=1, object="model", owned_by="system").to_dict())

    def validate(self, body):
        efforts, reasoning = _efforts(body["model"]), body.get("reasoning", {})
        only(body, ResponseCreateParamsNonStreaming)
        only(reasoning, Reasoning)
        if reasoning and not efforts:
            raise _unsupported("reasoning.effort" if "effort" in reasoning else "reasoning.summary")
        if efforts and (effort := reasoning.get("effort", "medium")) not in efforts:
            message = f"Unsupported value: '{effort}' is not supported with the '{body['model']}' model."
            raise Refused(400, message, "unsupported_value", "reasoning.effort")
        if "summary" in reasoning and not self.verified:
            message = "Your organization must be verified to generate reasoning summaries."
            raise Refused(400, message, "unsupported_value", "reasoning.summary")
        if "temperature" in body and _thinks(body):
            raise _unsupported("temperature")
        if body["max_output_tokens"] < 16:
            raise Refused(400, "Invalid 'max_output_tokens': integer below minimum value.", param="max_output_tokens")

    def respond(self, body, fault):
        if fault:
            raise fault
        said = self.script(body["input"][-1]["content"])
        thought, text, whole = said.cut(body["max_output_tokens"], _thinks(body))
        output = []
        if _thinks(body):
            shown = thought and "summary" in body.get("reasoning", {}) and not said.hidden
            summary = [{"type": "summary_text", "text": " ".join(thought)}] * bool(shown)
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary})
        if text:
            part = {"type": "output_text", "text": " ".join(text), "annotations": []}
            content = [{"type": "refusal", "refusal": said.text} if said.refuses else part]
            status = "completed" if whole else "incomplete"
            output.append({"type": "message", "id": "m_1", "role": "assistant", "status": status, "content": content})
        response = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "completed" if whole else "incomplete",
            "incomplete_details": None if whole else {"reason": "max_output_tokens"},
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 100,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": len(thought + text),
                "output_tokens_details": {"reasoning_tokens": len(thought)},
                "total_tokens": 100 + len(thought + text),
            },
        }
        Response.model_validate(response)
        return web.json_response(response)


def _efforts(model):
    if model not in EFFORTS:
        raise Refused(404, f"The model `{model}` does not exist or you do not have access to it.", "model_not_found")
    return EFFORTS[model]


def _thinks(body):
    return bool(EFFORTS[body["model"]]) and body.get("reasoning", {}).get("effort") != "none"


def _unsupported(name):
    return Refused(
        400, f"Unsupported parameter: '{name}' is not supported with this model.", "unsupported_parameter", name
    )
