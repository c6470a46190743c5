"""The connection to the upstream: which URL a route has there, which headers cross, and how its replies are read."""

import ipaddress
import re
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp

from gates.proxy.refusals import Protocol, Refusal

__all__ = ["KEY_HEADERS", "Upstream", "events_of", "read_body", "reply_headers"]

KEY_HEADERS = ("authorization", "x-api-key", "api-key")

# Any other header or parameter could carry personal data past the gate.
_SENT_HEADERS = (*KEY_HEADERS, "user-agent", "idempotency-key")
_SENT_PREFIXES, _SENT_PARAMETERS = ("anthropic-", "openai-"), ("beta", "api-version", "limit", "after_id", "before_id")
_OWN_HEADERS = (
    "connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding", "date", "server",
    "set-cookie", "alt-svc", "strict-transport-security",
)  # fmt: skip
_MAX_BYTES, _SECONDS_TO_CONNECT = 64_000_000, 30
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


class Upstream:
    """It follows no redirect and keeps no cookie, so a caller's key reaches this one host alone."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url.rstrip("/"), timeout
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def send(
        self, protocol: Protocol, route: str, headers: Mapping[str, str], query: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving the block early closes the connection, which is how the upstream learns of a cancellation."""
        # Anthropic's base URLs end before the version, and OpenAI's after it.
        versioned = protocol != "messages" and urlsplit(self._url).path
        url = f"{self._url}/{route}" if versioned else f"{self._url.removesuffix('/v1')}/v1/{route}"
        sent = {
            name: value for name, value in headers.items() if name in _SENT_HEADERS or name.startswith(_SENT_PREFIXES)
        }
        try:
            async with self._connected().request(
                "GET" if body is None else "POST",
                url,
                params={name: value for name, value in query.items() if name in _SENT_PARAMETERS},
                headers=sent | {"content-type": "application/json"},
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

    def _connected(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=_SECONDS_TO_CONNECT, sock_read=self._timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_outer_proxy(self._url),
        )
        return self._session


def _outer_proxy(url: str) -> str | None:
    parts = urlsplit(url)
    direct = parts.hostname == "localhost" or urllib.request.proxy_bypass(parts.hostname or "")
    with suppress(ValueError):
        direct = direct or ipaddress.ip_address(parts.hostname or "").is_loopback
    return None if direct else urllib.request.getproxies().get(parts.scheme)


def reply_headers(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Those that reach the caller, such as rate limits and the request's id."""
    return [(name.lower(), value) for name, value in headers if name.lower().decode("latin-1") not in _OWN_HEADERS]


async def _blocks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for block in response.content.iter_any():
        if (size := size + len(block)) > _MAX_BYTES:
            raise Refusal(502, "upstream_failed", f"the upstream's reply is over the limit of {_MAX_BYTES:,} bytes.")
        yield block


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    """All of a reply that is no stream."""
    return b"".join([block async for block in _blocks(response)])


async def events_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes | None]:
    """The data of each server-sent event, and None for a comment, which keeps a connection alive."""
    rest, data = b"", list[bytes]()
    async for block in _blocks(response):
        *lines, rest = _LINE_END.split(rest + block)
        for line in lines:
            name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            if name in (b"data", b"error"):
                data.append(value.strip() if name == b"data" else b'{"error": %b}' % value)
            elif not line and data:
                yield b"\n".join(data)
                data = []
            elif line.startswith(b":"):
                yield None
    if data or rest.startswith(b"data:"):
        yield b"\n".join([*data, rest.removeprefix(b"data:")]).strip()
