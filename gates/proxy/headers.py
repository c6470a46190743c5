"""Which headers cross the proxy. Any other header of a request could carry personal data past the gate."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote, unquote

__all__ = ["caller_of", "reply_headers", "request_headers", "unscreened_headers"]

_API_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_CLIENT_HEADERS = (
    "user-agent", "idempotency-key", "originator", "version", "session-id", "session_id", "thread-id", "x-app",
    "chatgpt-account-id", "x-claude-code-session-id",
)  # fmt: skip
_TRACING_HEADERS = (
    "traceparent", "tracestate", "b3", "x-request-id", "x-client-request-id", "x-ms-client-request-id",
    "x-correlation-id", "x-amzn-trace-id", "x-cloud-trace-context", "sentry-trace", "uber-trace-id",
)  # fmt: skip
_PASSED_HEADERS = frozenset((*_API_KEY_HEADERS, *_CLIENT_HEADERS, *_TRACING_HEADERS))
_PASSED_PREFIXES = ("anthropic-", "openai-", "x-openai-", "x-codex-", "x-stainless-", "x-b3-", "x-datadog-")
# These hold what an application chooses to say, or the paths of its folders.
_FREE_TEXT_HEADERS = ("x-codex-turn-metadata", "x-datadog-tags")
_CONNECTION_HEADERS = (
    "host", "connection", "keep-alive", "transfer-encoding", "content-length", "accept-encoding", "expect",
)  # fmt: skip
_DROPPED_FROM_REPLIES = (
    "connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding", "date", "server",
    "set-cookie", "alt-svc", "strict-transport-security",
)  # fmt: skip


def caller_of(headers: Mapping[str, str]) -> bytes:
    """Identify a caller by a digest of the request's API key."""
    return hashlib.sha256("\n".join(headers.get(name, "") for name in _API_KEY_HEADERS).encode()).digest()


def request_headers(headers: Mapping[str, str], screen: Callable[[str], str]) -> dict[str, str]:
    """Pick the headers that reach the upstream. Those that hold free text go through `screen`."""
    passed = {"content-type": "application/json"}
    for name, content in headers.items():
        if name == "baggage":
            passed[name] = ",".join(_screen_baggage_member(member, screen) for member in content.split(","))
        elif name in _FREE_TEXT_HEADERS:
            passed[name] = screen(content)
        elif name in _PASSED_HEADERS or name.startswith(_PASSED_PREFIXES):
            passed[name] = content
    return passed


def unscreened_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """All of a request's headers but those that belong to one connection."""
    return {name: content for name, content in headers.items() if name not in _CONNECTION_HEADERS}


def _screen_baggage_member(member: str, screen: Callable[[str], str]) -> str:
    """Screen one `key=value` of W3C baggage, whose values are percent-encoded."""
    plain = unquote(member)
    masked = screen(plain)
    return member if masked == plain else quote(masked, safe="=;[]")


def reply_headers(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Pick the upstream's headers that reach the caller, such as rate limits and the request's id."""
    lowered = [(name.lower(), content) for name, content in headers]
    return [(name, content) for name, content in lowered if name.decode("latin-1") not in _DROPPED_FROM_REPLIES]
