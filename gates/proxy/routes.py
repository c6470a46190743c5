"""The routes that the proxy guards, and where each is at the upstream."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from gates.proxy.refusals import Protocol, Refusal

__all__ = ["Route", "any_route", "protocol_of", "route_of"]

_PROTOCOLS: dict[str, Protocol] = {
    "chat/completions": "chat",
    "embeddings": "chat",
    "responses": "responses",
    "responses/input_tokens": "responses",
    "responses/compact": "responses",
    "messages": "messages",
    "messages/count_tokens": "messages",
}
_PATH = re.compile(
    r"""
    (?: v1/ ){0,2}                                               # a client may add a version to a base URL that has one
    (?P<azure> openai/ (?: v1/ | deployments/\w[\w.-]*/ )? )?    # what Azure's clients put before a route
    (?P<name> .*? ) /?
    """,
    re.ASCII | re.VERBOSE,
)


class Route(NamedTuple):
    """One of the proxy's routes, as a caller has asked for it."""

    name: str
    protocol: Protocol
    azure_prefix: str
    method: str

    @property
    def has_body(self) -> bool:
        """Whether a request on this route has a JSON body to screen. The list of models has none."""
        return self.name in _PROTOCOLS

    def url_at(self, upstream: str) -> str:
        """Build this route's URL at the upstream.

        Anthropic's base URLs end before the version, OpenAI's end after it, and Azure's clients add a prefix.
        """
        base = upstream.rstrip("/")
        name = quote(self.name, safe="/:@")
        if self.azure_prefix:
            return f"{base.removesuffix('/v1').removesuffix('/openai')}/{self.azure_prefix}{name}"
        if self.protocol != "messages" and urlsplit(base).path:
            return f"{base}/{name}"
        return f"{base.removesuffix('/v1')}/v1/{name}"


def protocol_of(path: str, is_anthropic: bool) -> Protocol:
    """The protocol in which to answer, even if the path is none of ours."""
    name = _split(path)[1]
    if name in _PROTOCOLS:
        return _PROTOCOLS[name]
    return "messages" if is_anthropic or name.startswith("messages") else "chat"


def route_of(method: str, path: str, protocol: Protocol) -> Route:
    """Find the guarded route that a request asks for. Raises Refusal if it asks for any other."""
    azure_prefix, name = _split(path)
    lists_models = method == "GET" and name.partition("/")[0] == "models" and ".." not in name
    if not (lists_models or (method == "POST" and name in _PROTOCOLS)):
        known = ", ".join(f"/v1/{name}" for name in _PROTOCOLS)
        raise Refusal(404, "unknown_route", f"it guards only POST {known} and GET /v1/models.")
    return Route(name, protocol, azure_prefix, method)


def any_route(method: str, path: str, protocol: Protocol) -> Route:
    """Make a route of any path, for shadow mode. Raises Refusal if it would lead out of the upstream's base URL."""
    azure_prefix, name = _split(path)
    if ".." in name.split("/"):
        raise Refusal(404, "unknown_route", "the path leads out of the upstream's base URL.")
    return Route(name, protocol, azure_prefix, method)


def _split(path: str) -> tuple[str, str]:
    """Split a path into Azure's prefix, which may be empty, and the route's name."""
    parts = _PATH.fullmatch(path)
    if not parts:
        return "", ""
    return parts["azure"] or "", parts["name"]
