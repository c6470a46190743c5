"""The proxy as an ASGI application."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from gates.proxy.config import CONFIG_VARIABLE, ProxyConfig
from gates.proxy.exchange import Exchange
from gates.proxy.services import Services
from gates.proxy.shadow import ShadowExchange
from protocols.errors import InputError, RunError
from protocols.runtime.blocking import run_without_event_loop

__all__ = ["create_app"]

_WARM_UP = "Write to Ada Byron at ada@example.org, born on 4 March 1985, or ring +1 312 555 0148. Ada Brown knows Ada."


def create_app(config: ProxyConfig | None = None) -> Starlette:
    """Load the gate and build the application. Without a `config`, it is read as JSON from SOTTOVOCE_PROXY."""
    if config is None and CONFIG_VARIABLE not in os.environ:
        raise InputError(f'Set {CONFIG_VARIABLE} to the options, as in {{"upstream": "https://api.openai.com/v1"}}.')
    services = Services(config or ProxyConfig.model_validate_json(os.environ[CONFIG_VARIABLE]))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        services.scanner.start()
        await services.scheduler.run(partial(_warm_up, services))
        yield
        await services.upstream.close()
        services.scanner.stop()

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def metrics(_: Request) -> Response:
        return Response(services.counters.text(), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/{route:path}", _ProxyEndpoint(services)),
        WebSocketRoute("/{route:path}", _deny_websocket),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


class _ProxyEndpoint:
    """Serves each request that is for the upstream.

    It is a class because Starlette hands an object, unlike a function, the bare connection and every HTTP method.
    """

    def __init__(self, services: Services) -> None:
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange_class = ShadowExchange if self._services.config.shadow else Exchange
        await exchange_class(self._services, Request(scope, receive), send).serve()


async def _deny_websocket(websocket: WebSocket) -> None:
    await websocket.send_denial_response(Response(status_code=426))


def _warm_up(services: Services) -> None:
    """Screen one text, so that the first caller does not wait for the tables that the gate loads on first use."""
    prompt = _WARM_UP if services.config.requests == "as-is" else ""
    with suppress(RunError):
        run_without_event_loop(services.scanner.gate.screen_async(_WARM_UP, prompt))
