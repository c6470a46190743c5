"""A proxy on loopback, and one way to talk to it through each of the real SDKs."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import anthropic
import openai
import uvicorn

from gates.proxy import ProxyConfig, create_app
from tests.services.talker import Turn

SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}


@contextmanager
def proxy(upstream, **options):
    """Yield its URL."""
    app = create_app(ProxyConfig(upstream=upstream, **options))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        while not server.started and thread.is_alive():
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Client:
    """Keeps a history as an agent does: it sends back what it got."""

    def __init__(self, url, key="key-1", **options):
        self.sdk, self.history, self.options, self.events = self.connect(url, key), [], {"model": "m"} | options, []

    def connect(self, url, key):
        return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)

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
        body = {
            "messages": self.history,
            "tools": [{"type": "function", "function": {"name": "send", "parameters": SCHEMA}}],
        }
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
        return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)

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
