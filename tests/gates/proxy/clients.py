"""A proxy on loopback, and one way to talk to it through each of the real SDKs."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import anthropic
import httpx2
import openai
import uvicorn

from gates.proxy import ProxyConfig, create_app
from tests.services.talker import ROUTES, Turn

SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}


# Making a client takes longer than a call does. This one keeps no connection, since proxies come and go.
HTTP = httpx2.Client(limits=httpx2.Limits(max_keepalive_connections=0), timeout=60)


class _QuickServer(uvicorn.Server):
    """Notices at once that it is to stop. uvicorn's own looks ten times a second."""

    async def main_loop(self):
        self.loop = asyncio.get_running_loop()
        self.stopping = asyncio.Event()
        self.ready.set()
        await self.stopping.wait()


@contextmanager
def proxy(upstream, **options):
    """Run a proxy in a thread, and yield its URL."""
    app = create_app(ProxyConfig(upstream=upstream, **options))
    server = _QuickServer(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    server.ready = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.ready.wait(0.1):
            assert thread.is_alive(), "The proxy did not start."
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.loop.call_soon_threadsafe(server.stopping.set)
            thread.join()


def tools_of_chat():
    return [{"type": "function", "function": {"name": "send", "parameters": SCHEMA}}]


def ask_without_sdk(url, text, stream):
    """Ask one question in chat completions, for tests of which the SDK is not the subject. It is slow to stream."""
    body = {"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools_of_chat(), "stream": stream}
    reply = HTTP.post(url + ROUTES["chat"], json=body).raise_for_status()
    if stream:
        *events, last = reply.content.removesuffix(b"\n\n").split(b"\n\n")
        assert last == b"data: [DONE]", last
        chunks = [json.loads(event.removeprefix(b"data: ")) for event in events]
        parts = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    else:
        parts = [reply.json()["choices"][0]["message"]]
    return Turn(
        thinking="".join(part.get("reasoning_content") or "" for part in parts),
        answer="".join(part.get("content") or "" for part in parts),
        arguments="".join(call["function"]["arguments"] for part in parts for call in part.get("tool_calls", ())),
    )


class Client:
    """Keeps a history as an agent does: it sends back what it got."""

    def __init__(self, url, key="key-1", **options):
        self.sdk, self.history, self.options, self.events = self.connect(url, key), [], {"model": "m"} | options, []

    def connect(self, url, key):
        return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=HTTP, timeout=600)

    def ask(self, text, stream):
        self.history.append({"role": "user", "content": text})
        return self.call(stream)

    def _final(self, manager, getter):
        with manager as events:
            for event in events:
                self.events.append(event.to_json(warnings=False))
            return getattr(events, getter)()


class Chat(Client):
    def call(self, stream):
        body = {"messages": self.history, "tools": tools_of_chat()}
        completions, body = self.sdk.chat.completions, body | self.options
        self.reply = (
            self._final(completions.stream(**body), "get_final_completion") if stream else completions.create(**body)
        )
        message = self.reply.choices[0].message
        self.history.append(message.to_dict(exclude_none=True, warnings=False))
        arguments = message.tool_calls[0].function.arguments if message.tool_calls else ""
        return Turn(getattr(message, "reasoning_content", None) or "", message.content or "", arguments)

    def give(self, result, stream):
        call = self.reply.choices[0].message.tool_calls[0]
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return self.call(stream)


class Responses(Client):
    def streamed(self, body):
        return self._final(self.sdk.responses.stream(**body), "get_final_response")

    def call(self, stream):
        body = {"input": self.history, "tools": [{"type": "function", "name": "send", "parameters": SCHEMA}]}
        self.reply = self.streamed(body | self.options) if stream else self.sdk.responses.create(**body | self.options)
        self.history += [item.to_dict(exclude_none=True, warnings=False) for item in self.reply.output]
        items = {item.type: item for item in self.reply.output}
        thought = items.get("reasoning")
        thinking = "".join(part.text for part in (thought.summary or thought.content)) if thought else ""
        arguments = items["function_call"].arguments if "function_call" in items else ""
        return Turn(thinking, self.reply.output_text, arguments)

    def give(self, result, stream):
        self.history.append(
            {"type": "function_call_output", "call_id": self.reply.output[-1].call_id, "output": result}
        )
        return self.call(stream)


class Messages(Client):
    def connect(self, url, key):
        return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, http_client=HTTP, timeout=600)

    def call(self, stream):
        body = {"messages": self.history, "max_tokens": 100, "tools": [{"name": "send", "input_schema": SCHEMA}]}
        messages, body = self.sdk.messages, body | self.options
        self.reply = self._final(messages.stream(**body), "get_final_message") if stream else messages.create(**body)
        content = [block.to_dict(exclude_none=True, warnings=False) for block in self.reply.content]
        self.history.append({"role": "assistant", "content": content})
        texts = ("".join(block.get(key, "") for block in content) for key in ("thinking", "text"))
        return Turn(*texts, "".join(json.dumps(block["input"]) for block in content if "input" in block))

    def give(self, result, stream):
        block = {"type": "tool_result", "tool_use_id": self.reply.content[-1].id, "content": result}
        self.history.append({"role": "user", "content": [block]})
        return self.call(stream)


CLIENTS = {"chat": Chat, "responses": Responses, "messages": Messages}
