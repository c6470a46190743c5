"""The ASGI application: its routes, and each call's way from the caller to the upstream and back."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gates.catalog import find_gate
from gates.load import start_gate
from gates.masks import mask_key
from gates.proxy.config import CONFIG_VARIABLE, ProxyConfig
from gates.proxy.counters import Counters
from gates.proxy.hiding import Screener
from gates.proxy.refusals import Protocol, Refusal
from gates.proxy.replies import Reply
from gates.proxy.requests import Call
from gates.proxy.seals import proxy_secret
from gates.proxy.upstream import KEY_HEADERS, Upstream, events_of, read_body, reply_headers
from gates.text.mask_format import type_in
from protocols.errors import InputError
from protocols.wire.pieces import Json

__all__ = ["create_app"]

_ROUTES: dict[str, Protocol] = {
    "chat/completions": "chat",
    "responses": "responses",
    "responses/input_tokens": "responses",
    "messages": "messages",
    "messages/count_tokens": "messages",
}
_WARM_UP = "Write to Ada Byron at ada@example.org, born on 4 March 1985, or ring +1 312 555 0148."
_LOG = logging.getLogger("sottovoce.proxy")


def create_app(config: ProxyConfig | None = None) -> Starlette:
    """Load the gate and build the application. Without a `config`, it is read as JSON from SOTTOVOCE_PROXY."""
    if config is None and CONFIG_VARIABLE not in os.environ:
        raise InputError(f'Set {CONFIG_VARIABLE} to the options, as in {{"upstream": "https://api.openai.com/v1"}}.')
    proxy = _Proxy(config or ProxyConfig.model_validate_json(os.environ[CONFIG_VARIABLE]))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        # The gate loads some of its tables on first use, which the first caller should not wait for.
        await proxy.screener.gate.screen_async(_WARM_UP, _WARM_UP if proxy.config.requests == "as-is" else "")
        yield
        await proxy.upstream.close()

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def metrics(_: Request) -> Response:
        return Response(proxy.counters.text(), media_type=CONTENT_TYPE_LATEST)

    routes = [Route("/health", health), Route("/metrics", metrics), Route("/{route:path}", proxy)]
    return Starlette(routes=routes, lifespan=lifespan)


class _Proxy:
    """What a process's calls share. None of it is needed to continue a conversation."""

    def __init__(self, config: ProxyConfig) -> None:
        self.config, self.secret, overrides = config, proxy_secret(), config.changes().overrides()
        self.screener = Screener(start_gate(find_gate(config.gate), "mask", overrides, mask_key()))
        self.upstream, self.counters = Upstream(config.upstream, config.timeout), Counters()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, outcome = _Exchange(self, Request(scope, receive), send), "cancelled"
        try:
            outcome = await exchange.run()
        except ClientDisconnect:
            pass
        except Refusal as refusal:
            outcome = await exchange.refuse(refusal)
        except Exception as error:
            # An exception's message and its traceback may quote a value.
            _LOG.error("A call was refused after an unexpected %s.", type(error).__name__)
            outcome = await exchange.refuse(Refusal(500, "proxy_failed", "the call could not be screened."))
        finally:
            self.counters.calls.labels(exchange.protocol if exchange.route in _ROUTES else "other", outcome).inc()
            exchange.count_values()


class _Exchange:
    def __init__(self, proxy: _Proxy, request: Request, send: Send) -> None:
        self._proxy, self._request, self._send = proxy, request, send
        self.route = request.path_params["route"].removeprefix("v1/").removeprefix("v1/").rstrip("/")
        usual: Protocol = "messages" if "anthropic-version" in request.headers else "chat"
        self.protocol = _ROUTES.get(self.route, "messages" if self.route.startswith("messages") else usual)
        keys = "\n".join(request.headers.get(name, "") for name in KEY_HEADERS)
        self._call = Call(
            proxy.config, self.protocol, proxy.screener, proxy.secret, hashlib.sha256(keys.encode()).digest()
        )
        self._streaming = False

    async def run(self) -> str:
        """Returns how the call ended. A caller that hangs up cancels it, wherever it is."""
        name, _, model = self.route.partition("/")
        lists_models = self._request.method == "GET" and name == "models" and ".." not in model
        if not (lists_models or (self._request.method == "POST" and self.route in _ROUTES)):
            known = ", ".join(f"/v1/{each}" for each in _ROUTES)
            raise Refusal(404, "unknown_route", f"it guards only POST {known} and GET /v1/models.")
        data = await self._read_request()
        work = asyncio.create_task(self._forward(None if lists_models else data))
        hanging_up = asyncio.ensure_future(self._request.receive())
        try:
            await asyncio.wait((work, hanging_up), return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else "cancelled"
        finally:
            work.cancel()
            hanging_up.cancel()

    async def refuse(self, refusal: Refusal) -> str:
        """Tell the caller, in a stream's last event if one has begun."""
        if self._streaming:
            await self._emit(self._written(refusal.event(self.protocol)), more=False)
        else:
            response = JSONResponse(refusal.body(self.protocol), refusal.status)
            await response(self._request.scope, self._request.receive, self._send)
        return refusal.code

    def count_values(self) -> None:
        """Count the masks that this call gave out."""
        for label in self._call.hider.masks.spellings:
            side = "request" if label in self._call.values and not self._call.as_is else "reply"
            self._proxy.counters.values.labels(side, type_in(label)).inc()

    async def _read_request(self) -> bytes:
        limit, data = self._proxy.config.max_bytes, bytearray()
        too_large = Refusal(413, "too_large", f"the request is over the limit of {limit:,} bytes (--max-bytes).")
        if int(self._request.headers.get("content-length", 0)) > limit:
            raise too_large
        async for block in self._request.stream():
            data += block
            if len(data) > limit:
                raise too_large
        return bytes(data)

    async def _forward(self, data: bytes | None) -> str:
        if data is not None:
            started, body = time.perf_counter(), _object(data, 400, "request")
            try:
                await self._call.prepare(body)
            except RecursionError:
                raise Refusal(400, "unreadable", "the request is nested too deeply.") from None
            data = _bytes(body)
            self._proxy.counters.seconds.observe(time.perf_counter() - started)
        request, reply = self._request, Reply(self._call)
        route = quote(self.route, safe="/:@")
        async with self._proxy.upstream.send(self.protocol, route, request.headers, request.query_params, data) as got:
            if got.ok and got.content_type == "text/event-stream":
                return await self._stream(got, reply)
            content = await read_body(got)
        if not got.ok:
            content = (await reply.error(content.decode(errors="surrogateescape"))).encode(errors="surrogateescape")
        elif data is not None:
            await reply.whole(body := _object(content, 502, "upstream's reply"))
            content = _bytes(body)
        await self._start(got, (b"content-length", b"%d" % len(content)))
        await self._emit(content, more=False)
        return "passed" if got.ok else "upstream_error"

    async def _stream(self, got: aiohttp.ClientResponse, reply: Reply) -> str:
        await self._start(got)
        self._streaming = True
        async for data in events_of(got):
            if data == b"[DONE]":
                await self._emit(b"".join(map(self._written, await reply.last_events())) + b"data: [DONE]\n\n")
            elif data:
                events = await reply.events(_object(data, 502, "upstream's stream"))
                await self._emit(b"".join(map(self._written, events)))
            else:
                await self._emit(b":\n\n")
            if reply.failed:
                break
        if not reply.ended:
            raise Refusal(502, "upstream_failed", "the upstream's stream broke off.")
        await self._emit(b"", more=False)
        return "upstream_error" if reply.failed else "passed"

    async def _start(self, got: aiohttp.ClientResponse, *more: tuple[bytes, bytes]) -> None:
        headers = [*reply_headers(got.raw_headers), *more]
        await self._send({"type": "http.response.start", "status": got.status, "headers": headers})

    async def _emit(self, content: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": more})

    def _written(self, event: Json) -> bytes:
        kind = event.get("type")
        named = self.protocol != "chat" and isinstance(kind, str) and kind.isprintable()
        return (f"event: {kind}\n".encode() if named else b"") + b"data: %b\n\n" % _bytes(event)


def _object(data: bytes, status: int, whose: str) -> Json:
    try:
        content: Any = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise Refusal(status, "unreadable", f"the {whose} is not a JSON object.")
    return content


def _bytes(content: Json) -> bytes:
    # A lone surrogate comes out as JSON's own escape for it.
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
