"""Carries one call from the caller to the upstream and back.

The event loop only moves bytes, and threads screen them.
"""

import asyncio
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Send

from gates.proxy.as_is_call import AsIsCall
from gates.proxy.headers import caller_of, reply_headers, request_headers
from gates.proxy.masked_call import MaskedCall
from gates.proxy.refusals import Refusal, too_large
from gates.proxy.reply.stream import ReplyStream
from gates.proxy.reply.whole import ReplyEditor
from gates.proxy.routes import Route, protocol_of, route_of
from gates.proxy.services import Services
from gates.proxy.upstream import blocks_of, events_in, read_body
from gates.text.mask_format import type_in
from protocols.wire.pieces import Json

__all__ = ["Exchange"]

_SECONDS_TO_UPLOAD = 30
# As much as Anthropic takes in one request.
_MOST_BYTES_OF_ATTACHMENTS = 32_000_000
# Any other parameter could carry personal data past the gate.
_SENT_PARAMETERS = ("beta", "api-version", "limit", "after_id", "before_id", "client_version")
_LOG = logging.getLogger("sottovoce.proxy")


class Exchange:
    """Serves one request: reads it, has it screened, sends it upstream, and returns the screened reply.

    The methods that return a string return the call's outcome, such as `passed`, which is its label in the counters.
    """

    def __init__(self, services: Services, request: Request, send: Send) -> None:
        self._services = services
        self._request = request
        self._send = send
        self._path = request.path_params["route"]
        self._protocol = protocol_of(self._path, "anthropic-version" in request.headers)
        call_class = AsIsCall if services.config.requests == "as-is" else MaskedCall
        self._call = call_class(services, self._protocol, caller_of(request.headers))
        self._protocol_label = "other"
        self._is_streaming = False
        self._outcome_of_hanging_up = "cancelled"

    async def serve(self) -> None:
        """Answer the caller, whatever goes wrong, and count the call."""
        outcome = "cancelled"
        try:
            outcome = await self._run()
        except ClientDisconnect:
            pass
        except Refusal as refusal:
            outcome = await self._refuse(refusal)
        except asyncio.CancelledError:
            # The server cancels what is left when its time to stop is up.
            outcome = await self._refuse(Refusal(503, "stopping", "it is shutting down. Try again."))
        except Exception as error:
            # An exception's message and its traceback may quote a value.
            _LOG.error("A call was refused after an unexpected %s.", type(error).__name__)
            outcome = await self._refuse(Refusal(500, "proxy_failed", "the call could not be screened."))
        finally:
            counters = self._services.counters
            counters.calls.labels(self._protocol_label, outcome).inc()
            counters.count_values([(side, type_in(label)) for side, label in self._call.used_masks()])

    async def _run(self) -> str:
        """Read the request and forward it. A caller that hangs up cancels the call, wherever it is."""
        if self._request.headers.get("upgrade", "").lower() == "websocket":
            # Codex falls back to HTTP at once only on this status.
            raise Refusal(426, "websocket", "it does not speak WebSocket. Use HTTP.")
        route = self._route()
        if route.has_body:
            self._protocol_label = self._protocol
        data = await self._read_request()
        work = asyncio.create_task(self._forward(route, data))
        hanging_up = asyncio.ensure_future(self._request.receive())
        try:
            await asyncio.wait((work, hanging_up), return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else self._outcome_of_hanging_up
        finally:
            work.cancel()
            hanging_up.cancel()

    def _route(self) -> Route:
        return route_of(self._request.method, self._path, self._protocol)

    async def _refuse(self, refusal: Refusal) -> str:
        """Send the caller an error: as the reply, or as the last event of a stream that has begun."""
        self._call.log.add_refusal(refusal.code)
        self._call.log.flush()
        if self._is_streaming:
            await self._send_body(self._format_event(refusal.event(self._protocol)), goes_on=False)
        else:
            response = JSONResponse(refusal.body(self._protocol), refusal.status, refusal.headers())
            await response(self._request.scope, self._request.receive, self._send)
        return refusal.code

    async def _read_request(self) -> bytes:
        """Read the request's body. Raises Refusal if it is too large or too slow to arrive."""
        config = self._services.config
        limit = config.max_bytes
        if config.attachment_policy != "refuse":
            limit += _MOST_BYTES_OF_ATTACHMENTS
        if int(self._request.headers.get("content-length", 0)) > limit:
            raise too_large(config.max_bytes)
        seconds = min(config.timeout, _SECONDS_TO_UPLOAD)
        data = bytearray()
        try:
            async with asyncio.timeout(seconds):
                async for block in self._request.stream():
                    data += block
                    if len(data) > limit:
                        raise too_large(config.max_bytes)
        except TimeoutError:
            raise Refusal(408, "upload_too_slow", f"the request did not arrive within {seconds:g} seconds.") from None
        return bytes(data)

    async def _forward(self, route: Route, data: bytes) -> str:
        """Screen the request, send it upstream, and pass on the screened reply."""
        run = self._services.scheduler.run
        started = time.perf_counter()
        headers, body = await run(partial(self._prepare_request, route, data))
        if route.has_body:
            self._services.counters.seconds.observe(time.perf_counter() - started)
        query = [pair for pair in self._request.query_params.multi_items() if pair[0] in _SENT_PARAMETERS]
        async with self._services.upstream.send(route, headers, query, body) as response:
            if response.ok and response.content_type == "text/event-stream":
                return await self._send_stream(response)
            content = await read_body(response)
        if not response.ok:
            content = await run(partial(self._screen_error, content))
        elif route.has_body and route.name != "embeddings":
            content = await run(partial(self._screen_reply, content))
        return await self._send_whole(response, content)

    async def _send_whole(self, response: aiohttp.ClientResponse, content: bytes) -> str:
        """Send the caller a reply that is no stream, with the upstream's status and headers."""
        await self._send_headers(response, (b"content-length", b"%d" % len(content)))
        await self._send_body(content, goes_on=False)
        return "passed" if response.ok else "upstream_error"

    async def _send_stream(self, response: aiohttp.ClientResponse) -> str:
        """Screen the upstream's events as they arrive, and send them on. Raises Refusal if the stream breaks off."""
        await self._send_headers(response)
        self._is_streaming = True
        stream = ReplyStream(self._call)
        async for events in events_in(blocks_of(response)):
            output: list[bytes] = []
            try:
                await self._services.scheduler.run(partial(self._screen_events, stream, events, output))
            except Refusal:
                await self._send_body(b"".join(output))
                raise
            if stream.ended:
                # Clients leave once they have the last event.
                self._outcome_of_hanging_up = "upstream_error" if stream.failed else "passed"
            await self._send_body(b"".join(output))
            if stream.failed:
                break
        if not stream.ended:
            raise Refusal(502, "upstream_failed", "the upstream's stream broke off.")
        await self._send_body(b"", goes_on=False)
        return "upstream_error" if stream.failed else "passed"

    def _prepare_request(self, route: Route, data: bytes) -> tuple[dict[str, str], bytes | None]:
        """Screen the request, and return the headers and the body to send upstream."""
        if not route.has_body:
            return request_headers(self._request.headers, self._call.screen_header), None
        if self._request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "unreadable", "the request is compressed. Turn that off in the client.")
        body = _parse_object(data, 400, "request")
        try:
            if route.name == "embeddings":
                self._call.prepare_embeddings(body, len(data))
            else:
                self._call.prepare(body, len(data))
        except RecursionError:
            raise Refusal(400, "unreadable", "the request is nested too deeply.") from None
        headers = request_headers(self._request.headers, self._call.screen_header)
        self._call.log.flush()
        return headers, _encode_json(body)

    def _screen_error(self, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape")
        return self._call.screen_error(text).encode(errors="surrogateescape")

    def _screen_reply(self, content: bytes) -> bytes:
        body = _parse_object(content, 502, "upstream's reply")
        with _refusing_malformed_reply():
            ReplyEditor(self._call).change_body(body)
        return _encode_json(body)

    def _screen_events(self, stream: ReplyStream, events: Sequence[bytes | None], output: list[bytes]) -> None:
        """Append to `output` the bytes that the caller gets for these events. None is a comment.

        The list is the caller's, so that what came before a refusal can still be sent.
        """
        for data in events:
            if stream.failed:
                break
            if data == b"[DONE]":
                output += [*map(self._format_event, stream.last_events()), b"data: [DONE]\n\n"]
            elif data:
                with _refusing_malformed_reply():
                    event = _parse_object(data, 502, "upstream's stream")
                    output += map(self._format_event, stream.events_for(event))
            else:
                output.append(b":\n\n")
        self._call.save()

    async def _send_headers(self, response: aiohttp.ClientResponse, *extra_headers: tuple[bytes, bytes]) -> None:
        headers = [*reply_headers(response.raw_headers), *extra_headers]
        if self._call.log.is_on:
            headers.append((b"sottovoce-call", self._call.log.call_id.encode()))
        await self._send({"type": "http.response.start", "status": response.status, "headers": headers})

    async def _send_body(self, content: bytes, goes_on: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": goes_on})

    def _format_event(self, event: Json) -> bytes:
        """Write a server-sent event. Only those of chat completions have no line with their name."""
        kind = event.get("type")
        is_named = self._protocol != "chat" and isinstance(kind, str) and kind.isprintable()
        name = f"event: {kind}\n".encode() if is_named else b""
        return name + b"data: %b\n\n" % _encode_json(event)


@contextmanager
def _refusing_malformed_reply() -> Iterator[None]:
    """Turn the errors that come of a reply with fields of the wrong types into a refusal that blames the upstream."""
    try:
        yield
    except (AttributeError, TypeError, LookupError):
        raise Refusal(502, "unreadable", "the upstream's reply does not have the form of its protocol.") from None


def _parse_object(data: bytes, status: int, source: str) -> Json:
    """Parse a JSON object, or raise a Refusal with this status. `source` names the data in its message."""
    try:
        content: Any = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise Refusal(status, "unreadable", f"the {source} is not a JSON object.")
    return content


def _encode_json(content: Json) -> bytes:
    # A lone surrogate comes out as JSON's own escape for it.
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
