"""Why the proxy refuses a call, in the error format of the protocol that the caller speaks."""

import re
from typing import Literal, TypeAlias

from protocols.wire.pieces import Json, Path

__all__ = ["Protocol", "Refusal", "history_at_upstream", "too_large", "unreadable"]

Protocol: TypeAlias = Literal["chat", "responses", "messages"]

_IDENTIFIER = re.compile(r"[a-z_.]{1,60}")
_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Refusal(Exception):
    """An error that ends a call, and is sent to the caller with this HTTP status.

    Its message holds nothing that a caller or a model wrote. `code` is also its label in the counters.
    """

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"Sottovoce's proxy: {message}")
        self.status = status
        self.code = code

    def body(self, protocol: Protocol) -> Json:
        """The error as the body of a reply, in the protocol's own format."""
        if protocol == "messages":
            general_kind = "api_error" if self.status >= 500 else "invalid_request_error"
            kind = _ANTHROPIC_TYPES.get(self.status, general_kind)
            return {"type": "error", "error": {"type": kind, "message": str(self)}}
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}

    def headers(self) -> dict[str, str]:
        """The headers that go with the error."""
        if self.code == "unreadable":
            # The SDKs would pay for another try, which would be refused again.
            return {"x-should-retry": "false"}
        if self.code == "upload_too_slow":
            return {"connection": "close"}
        return {}

    def event(self, protocol: Protocol) -> Json:
        """The error as the last event of a stream."""
        body = self.body(protocol)
        if protocol != "responses":
            return body
        # The protocol has the error's fields at the top of the event, and the SDK raises on its key `error`.
        error: Json = body["error"]
        return error | {"type": "error"} | body


def too_large(limit: int) -> Refusal:
    """Make the refusal of a request that has more than `limit` bytes."""
    return Refusal(413, "too_large", f"the request is over the limit of {limit:,} bytes (--max-bytes).")


def history_at_upstream(what: str) -> Refusal:
    """Make the refusal of a request that goes on from turns which only the upstream has, whose masks are not known."""
    cause = f"{what} goes on from turns that the upstream keeps, so masks could be restored wrongly."
    return Refusal(400, "unsupported", f"{cause} Send the whole history.")


def unreadable(path: Path, value: object = None) -> Refusal:
    """Make the refusal of an image, a sound or a file in a reply. It names only keys and types that are identifiers."""
    steps = [str(step) if isinstance(step, int) or _IDENTIFIER.fullmatch(step) else "*" for step in path]
    place = ".".join(steps)
    kind = str(value.get("type")) if isinstance(value, dict) else ""
    if _IDENTIFIER.fullmatch(kind):
        place += f" ({kind})"
    return Refusal(502, "unreadable", f"the gate reads only text, and cannot read {place} of the upstream's reply.")
