"""The connection to the upstream, and how its replies are read."""

import ipaddress
import re
import urllib.request
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp

from gates.proxy.refusals import Refusal
from gates.proxy.routes import Route

__all__ = ["Upstream", "blocks_of", "events_in", "read_body"]

_MAX_BYTES = 64_000_000
_SECONDS_TO_CONNECT = 30
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_EVENTS_AT_ONCE = 8
# A carriage return at the very end may be the first half of a line's end, so it waits for the next block.
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


class Upstream:
    """The HTTP client of the endpoint behind the proxy.

    It follows no redirect and keeps no cookie, so a caller's key reaches this one host alone.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self._url = url.rstrip("/")
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def send(
        self, route: Route, headers: Mapping[str, str], query: Sequence[tuple[str, str]], body: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield the response. Raises Refusal if the upstream fails, stalls or redirects.

        Leaving the block early closes the connection, which is how the upstream learns of a cancellation.
        """
        try:
            async with self._open_session().request(
                route.method,
                route.url_at(self._url),
                params=query,
                headers=headers,
                data=body and aiohttp.BytesPayload(body, content_type="application/json"),
                allow_redirects=False,
            ) as response:
                if 300 <= response.status < 400:
                    raise Refusal(502, "upstream_failed", "the upstream redirects. Give --upstream its final URL.")
                yield response
        except TimeoutError:
            raise Refusal(504, "upstream_failed", "the upstream was silent for too long.") from None
        except aiohttp.ClientError as error:
            cause = f"the upstream cannot be reached, or broke off ({type(error).__name__})."
            raise Refusal(502, "upstream_failed", cause) from None

    async def close(self) -> None:
        """Close all connections."""
        if session := self._session:
            self._session = None
            await session.close()

    def _open_session(self) -> aiohttp.ClientSession:
        """Return the session, which is made on first use because it needs a running event loop."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=_SECONDS_TO_CONNECT, sock_read=self._timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_outer_proxy(self._url),
        )
        return self._session


def _outer_proxy(url: str) -> str | None:
    """The HTTP proxy that the environment names for a URL, as in HTTPS_PROXY. Loopback is always reached directly."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host == "localhost" or urllib.request.proxy_bypass(host):
        return None
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return None
    return urllib.request.getproxies().get(parts.scheme)


async def blocks_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yield the bytes of a reply as they arrive. Raises Refusal once they are over the limit."""
    size = 0
    async for block in response.content.iter_any():
        size += len(block)
        if size > _MAX_BYTES:
            raise Refusal(502, "upstream_failed", f"the upstream's reply is over the limit of {_MAX_BYTES:,} bytes.")
        yield block


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    """Read the whole of a reply that is no stream."""
    return b"".join([block async for block in blocks_of(response)])


async def events_in(blocks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes | None]]:
    """Parse server-sent events, and yield the data of those that have arrived together.

    None stands for a comment, which keeps a connection alive. A line `error: ...` becomes the data of an error.
    """
    partial_line = b""
    data_lines: list[bytes] = []
    async for block in blocks:
        events: list[bytes | None] = []
        *lines, partial_line = _LINE_END.split(partial_line + block)
        for line in lines:
            name, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
            if name == b"data":
                data_lines.append(value.strip())
            elif name == b"error":
                data_lines.append(b'{"error": %b}' % value)
            elif not line and data_lines:
                events.append(b"\n".join(data_lines))
                data_lines = []
            elif line.startswith(b":"):
                events.append(None)
        # The first of many events should not wait until all have been screened.
        for first in range(0, len(events), _EVENTS_AT_ONCE):
            yield events[first : first + _EVENTS_AT_ONCE]
    if data_lines or partial_line.startswith(b"data:"):
        yield [b"\n".join([*data_lines, partial_line.removeprefix(b"data:")]).strip()]
