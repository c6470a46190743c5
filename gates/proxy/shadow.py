"""Shadow mode: every call passes as it is, and a copy of it is screened for the log."""

import logging
from collections.abc import AsyncIterator, Callable
from functools import partial

import aiohttp

from gates.proxy.exchange import Exchange
from gates.proxy.headers import unscreened_headers
from gates.proxy.refusals import Refusal
from gates.proxy.reply.stream import ReplyStream
from gates.proxy.routes import Route, any_route, route_of
from gates.proxy.upstream import blocks_of, events_in, read_body

__all__ = ["ShadowExchange"]

_LOG = logging.getLogger("sottovoce.proxy")


class ShadowExchange(Exchange):
    """An exchange in which the caller and the upstream get each other's bytes.

    What would have been masked or refused is only logged.
    """

    _is_screening = True

    def _route(self) -> Route:
        """Find the request's route. One that the proxy does not guard is passed on too, and not screened."""
        try:
            return route_of(self._request.method, self._path, self._protocol)
        except Refusal as refusal:
            self._stop_screening(refusal.code)
            return any_route(self._request.method, self._path, self._protocol)

    async def _forward(self, route: Route, data: bytes) -> str:
        """Pass the request and the reply on unchanged, and screen a copy of each."""
        await self._screen_copy(partial(self._prepare_request, route, data))
        headers = unscreened_headers(self._request.headers)
        query = self._request.query_params.multi_items()
        async with self._services.upstream.send(route, headers, query, data or None) as response:
            if response.ok and response.content_type == "text/event-stream":
                return await self._send_stream(response)
            content = await read_body(response)
        if response.ok and route.has_body and route.name != "embeddings":
            await self._screen_copy(partial(self._screen_reply, content))
        return await self._send_whole(response, content)

    async def _send_stream(self, response: aiohttp.ClientResponse) -> str:
        """Pass the upstream's stream on unchanged, and screen a copy of its events."""
        await self._send_headers(response)
        self._is_streaming = True
        stream = ReplyStream(self._call)

        async def blocks() -> AsyncIterator[bytes]:
            async for block in blocks_of(response):
                # A block is screened before it is sent, since a caller that has the last one hangs up.
                yield block
                if stream.ended:
                    self._outcome_of_hanging_up = "passed"
                await self._send_body(block)

        async for events in events_in(blocks()):
            await self._screen_copy(partial(self._screen_events, stream, events, []))
        await self._send_body(b"", goes_on=False)
        return "passed"

    async def _screen_copy(self, screen: Callable[[], object]) -> None:
        """Run one step of screening in a thread. If it refuses or fails, log that and screen no more of this call."""
        if not self._is_screening:
            return
        try:
            await self._services.scheduler.run(screen)
        except Refusal as refusal:
            self._stop_screening(refusal.code)
        except Exception as error:
            _LOG.error("A call was not screened after an unexpected %s.", type(error).__name__)
            self._stop_screening("proxy_failed")

    def _stop_screening(self, cause: str) -> None:
        self._is_screening = False
        self._call.log.add_refusal(cause)
        self._call.log.flush()
