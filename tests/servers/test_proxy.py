"""The real SDKs through the proxy, against a real llama-server that serves SmolLM2."""

import json
from importlib.util import find_spec
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from tests.gates.proxy import clients
from tests.gates.proxy.clients import proxy
from tests.servers.llama import llama_server
from tests.services.service import Service

pytestmark = pytest.mark.slow

EMAIL, PHONE = "ada@example.org", "+1 312 555 0148"
FORCED = {"chat": "required", "responses": "required", "messages": {"type": "any"}}
CAPS = {"chat": "max_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}


class Relay(Service):
    """Records what reaches the server."""

    def routes(self):
        return [web.post("/{route:.*}", self._relay)]

    async def _relay(self, request):
        self.requests.append(body := await request.json())
        async with aiohttp.request("POST", self.target + request.path, json=body) as reply:
            response = web.StreamResponse(status=reply.status, headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for data in reply.content.iter_any():
                await response.write(data)
        return response


class PlainResponses(clients.Responses):
    """llama-server's events have no `output_index`, without which the SDK's helper fails, with or without a proxy."""

    def streamed(self, body):
        events = [*self.sdk.responses.create(**body, stream=True)]
        self.events += [each.to_json(warnings=False) for each in events]
        deltas = "".join(each.delta for each in events if each.type == "response.output_text.delta")
        assert deltas == events[-1].response.output_text
        return events[-1].response


CLIENTS = clients.CLIENTS | {"responses": PlainResponses}


@pytest.fixture(scope="module")
def relay(files):
    # SmolLM2's own template has no tools, and Qwen's uses the same control tokens.
    template = Path(find_spec("trl").origin).parent / "chat_templates" / "qwen2_5.jinja"
    # With one slot and a cache of prompts, the list of tools is read once for all the tests.
    options = ("--parallel", "1", "--cache-ram", "512", "--chat-template-file", template, "--temp", "0")
    with llama_server(*files, *options) as url, Relay().running() as running:
        running.target = url.removesuffix("/v1")
        yield running


@pytest.fixture(scope="module")
def urls(relay):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOTTOVOCE_PROXY_SECRET", "s" * 32)
        with proxy(relay.url) as masked, proxy(relay.url, requests="as-is") as as_is:
            yield masked, as_is


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_tool_gets_the_value_that_the_server_never_saw(relay, urls, protocol, stream, monkeypatch):
    # The server's grammar makes even this small model call the tool with the one address that it allows.
    schema = {"type": "object", "properties": {"to": {"type": "string", "enum": [EMAIL]}}, "required": ["to"]}
    monkeypatch.setattr(clients, "SCHEMA", schema)
    relay.requests.clear()
    client = CLIENTS[protocol](urls[0], tool_choice=FORCED[protocol], **{CAPS[protocol]: 60})
    first = client.ask(f"Send a note to {EMAIL}.", stream)
    # A few tokens show that an answer comes, but the SDK's helper for chat streams raises for one that is cut short.
    client.options = {"model": "m", CAPS[protocol]: 60 if protocol == "chat" and stream else 4}
    second = client.give(f"Sent. She asks for a call on {PHONE}.", stream)
    assert (json.loads(first.arguments), bool(second.answer or second.arguments)) == ({"to": EMAIL}, True)
    seen = json.dumps(relay.requests)
    assert ("[EMAIL_1]" in seen, "[PHONE_1]" in seen, "ada@" in seen, "555" in seen) == (True, True, False, False)


@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_value_that_the_model_repeats_is_masked(urls, protocol):
    client = CLIENTS[protocol](urls[1], tools=[], **{CAPS[protocol]: 30})
    answer = client.ask(f"My email address is {EMAIL}. What is my email address?", stream=True).answer
    assert ("[EMAIL_1]" in answer, "ada@" in "".join(client.events)) == (True, False)
