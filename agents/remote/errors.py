"""Sorts what goes wrong with a request by what to do about it."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeAlias

__all__ = ["Failure", "failure_in", "failures_of", "unreachable"]

# `transient` is tried again. `request` and `refusal` concern one request. The others stop the run.
Kind: TypeAlias = Literal["transient", "request", "refusal", "key", "quota", "model", "address"]

_LONGEST_MESSAGE = 4000
# An error in the body of a 200 has only a name.
_STATUSES = {
    "authentication_error": 401, "invalid_api_key": 401, "billing_error": 402, "permission_error": 403,
    "not_found_error": 404, "model_not_found": 404, "rate_limit_error": 429, "rate_limit_exceeded": 429,
    "invalid_request_error": 400, "overloaded_error": 529,
}  # fmt: skip
# How providers say that the money is spent, that a prompt breaks their policy, and that they have no such model.
_QUOTA = re.compile(
    r"insufficient_quota|billing_\w+|spend_limit_reached|credit balance is too low|API usage limits", re.I
)
_REFUSAL = re.compile(r"\b(invalid_prompt|content_filter|\w*_policy(_violation)?|flagged_input)\b|content filtering")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|model not exist|invalid model", re.I)


class Failure(Exception):
    """A request that went wrong.

    `status` is None when nothing answered. `param` is the parameter that the server objects to, if it names one.
    `wait` is the server's Retry-After, in seconds.
    """

    def __init__(
        self, kind: Kind, message: str, status: int | None = None, param: str = "", wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.param = param
        self.wait = wait

    def objects_to(self, *words: str) -> bool:
        """Whether the server objects to a parameter with one of these words in its name."""
        return self.kind == "request" and any(word in f"{self.param} {self}".lower() for word in words)


@contextmanager
def failures_of(sdk: Any) -> Iterator[None]:
    """Turn the errors of OpenAI's or Anthropic's package into failures."""
    import httpx2

    try:
        yield
    except sdk.APIStatusError as error:
        raise failure_in(error.status_code, error.body, error.response.headers) from None
    except (sdk.APIError, httpx2.HTTPError) as error:
        raise unreachable(error) from None


def unreachable(error: BaseException) -> Failure:
    """Build the failure for a connection that was refused or dropped, or for a reply that broke off."""
    while error.__cause__ and not isinstance(error, OSError):
        error = error.__cause__
    return Failure("transient", f"the connection failed: {str(error) or type(error).__name__}")


def failure_in(status: int, body: object, headers: Mapping[str, str]) -> Failure:
    """Read an error as OpenAI, Anthropic or a compatible server words it."""
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or fields.get("detail") or "no reason given")[:_LONGEST_MESSAGE]
    labels = " ".join(str(fields.get(name) or "") for name in ("code", "type", "error_code", "details", "metadata"))
    refusal = _REFUSAL.search(f"{labels} {message}")
    if status < 300:
        status = _implied_status(fields, is_refusal=bool(refusal))
    kind = _kind_of(status, labels, message, is_refusal=bool(refusal))
    summary = refusal[0] if refusal and kind == "refusal" else f"{status} {message}"
    return Failure(kind, summary, status, str(fields.get("param") or ""), _retry_after(headers))


def _implied_status(fields: Mapping[str, object], is_refusal: bool) -> int:
    """The HTTP status that an error in the body of a 200 stands for."""
    code = str(fields.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    default = 400 if is_refusal else 500
    return _STATUSES.get(code) or _STATUSES.get(str(fields.get("type")), default)


def _kind_of(status: int, labels: str, message: str, is_refusal: bool) -> Kind:
    """Classify an error by its status, its message and its `labels`, which are its code, its type and the like."""
    text = f"{labels} {message}"
    if status == 402 or (status < 500 and _QUOTA.search(text)):
        return "quota"
    if status in (408, 409, 425, 429) or status >= 500:
        return "transient"
    if is_refusal and status in (400, 403):
        return "refusal"
    if _NO_MODEL.search(text) or (status == 404 and "model" in message.lower()):
        return "model"
    if status in (401, 403):
        return "key"
    if status in (404, 405) or status < 400:
        return "address"
    return "request"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait, which it may give in milliseconds, in seconds or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            seconds = float(headers.get(name, "")) * unit
            if 0 <= seconds < math.inf:
                return seconds
    with suppress(ValueError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, until.timestamp() - time.time())
    return None
