"""Why the proxy refuses a call, in the error format of the protocol that the caller speaks."""

import re
from typing import Literal, TypeAlias

from protocols.wire.pieces import Json, Path

__all__ = ["Protocol", "Refusal", "unreadable"]

Protocol: TypeAlias = Literal["chat", "responses", "messages"]

_IDENTIFIER = re.compile(r"[a-z_.]{1,60}")
_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Refusal(Exception):
    """Its message holds nothing that a caller or a model wrote. `code` is also its label in the counters."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"Sottovoce's proxy: {message}")
        self.status, self.code = status, code

    def body(self, protocol: Protocol) -> Json:
        """As the body of a reply."""
        if protocol == "messages":
            kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
            return {"type": "error", "error": {"type": kind, "message": str(self)}}
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}

    def event(self, protocol: Protocol) -> Json:
        """As the last event of a stream."""
        body = self.body(protocol)
        return body["error"] | {"type": "error"} | body if protocol == "responses" else body


def unreadable(status: int, path: Path, value: object = None) -> Refusal:
    """For an image, a sound, a file or a block of an unknown kind."""
    place = ".".join(str(step) if isinstance(step, int) or _IDENTIFIER.fullmatch(step) else "*" for step in path)
    kind = str(value.get("type") if isinstance(value, dict) else value if path == ("type",) else "")
    place += f" ({kind})" if _IDENTIFIER.fullmatch(kind) else ""
    whose = "request" if status < 500 else "upstream's reply"
    return Refusal(status, "unreadable", f"the gate reads only text, and cannot read {place} of the {whose}.")
