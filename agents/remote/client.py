"""The client to one provider: limits, timeouts and retries, and the errors that stop a run."""

import asyncio
import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar, cast

import tenacity
from aiolimiter import AsyncLimiter

from agents.remote.errors import Failure
from agents.remote.names import Key, RemoteModel
from agents.remote.providers.base import Provider, Reply, Request
from protocols.errors import InputError, RunError
from protocols.models import Prompt

__all__ = ["Client", "Limits"]

T = TypeVar("T")

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, max=30)
_LONGEST_WAIT = 600
_CHECK_SECONDS, _CHECK_RETRIES = 20, 4
_FAILURES_TO_GIVE_UP = 8


@dataclass(frozen=True)
class Limits:
    """One endpoint's limits."""

    concurrency: int
    per_minute: float | None
    timeout: float
    retries: int


class Client:
    """Raises InputError or RunError for what no retry can mend."""

    def __init__(self, model: RemoteModel, key: Key, limits: Limits) -> None:
        self.provider = _provider(model, key)
        self._model, self._key, self._limits = model, key, limits
        self._refused: set[str] = set()
        self._failures_in_a_row = 0
        self._rate = None
        if limits.per_minute:
            # Spread evenly: providers count a minute's limit over shorter spans too.
            burst = max(1, int(limits.per_minute / 1200))
            self._rate = AsyncLimiter(burst, 60 * burst / limits.per_minute)

    async def check(self) -> str:
        """Try the address, the key and the model's name. Returns what identifies the served model."""
        seconds, retries = min(self._limits.timeout, _CHECK_SECONDS), min(self._limits.retries, _CHECK_RETRIES)
        try:
            return await _retrying(lambda: _within(seconds, self.provider.check()), retries, lambda _: None)
        except Failure as failure:
            if failure.status is None and failure.kind == "transient":
                failure.kind = "address"
            raise self._fatal(failure) from None

    async def ask(
        self,
        prompt: Prompt,
        request: Request,
        before: Callable[[], Awaitable[None]],
        on_retry: Callable[[str], None],
        proven: bool,
    ) -> tuple[Request, Reply]:
        """Send the prompt's `request`, reworded for whatever the model refuses.

        `before` runs ahead of each attempt, and may raise. `proven` says that the model has answered before.
        """

        async def attempt() -> Reply:
            nonlocal request
            tried: set[str] = set()
            while True:
                if self._rate:
                    await self._rate.acquire()
                await before()
                if self._refused:
                    request = self.provider.request(prompt, self._refused)
                try:
                    return await _within(self._limits.timeout, self.provider.send(request))
                except Failure as failure:
                    if not (feature := self.provider.refused(failure, request)) or feature in tried:
                        raise
                    tried.add(feature)
                    self._refused.add(feature)

        try:
            reply = await _retrying(attempt, self._limits.retries, lambda failure: on_retry(self._said(failure)))
        except Failure as failure:
            # A 500 from a server that has answered others may be this prompt's own fault.
            self._failures_in_a_row += failure.kind == "transient" and not (proven and failure.status == 500)
            if failure.kind not in ("transient", "request", "refusal") or (failure.wait or 0) > _LONGEST_WAIT:
                raise self._fatal(failure) from None
            if self._failures_in_a_row >= _FAILURES_TO_GIVE_UP:
                raise self._fatal(failure) from None
            stop_reason = "refusal" if failure.kind == "refusal" else "failure"
            reply = Reply(
                stop_reason=stop_reason,
                cause=self._said(failure),
                transient=failure.kind == "transient",
                input_tokens=0,
                output_tokens=0,
            )
        else:
            self._failures_in_a_row = 0
        return request, reply

    def _said(self, failure: Failure) -> str:
        return textwrap.shorten(self._key.scrub(str(failure)), 240, placeholder=" ...").rstrip(".")

    def _fatal(self, failure: Failure) -> Exception:
        model, said = self._model, self._said(failure)
        if failure.kind == "key":
            # Its own words are left out of a 401, since they can hold the key's first and last letters.
            said = "401" if failure.status == 401 else said
            problem = "refuses the key" if self._key.value else "wants a key"
            return InputError(
                f"{model.host} {problem} for {model.name} ({said}). Set {self._key.variable} to a valid one."
            )
        if failure.kind == "model":
            return InputError(
                f"{model.host} has no model {model.model} ({said}). Check its name, and your options to it."
            )
        if failure.kind == "address":
            source = "its URL" if model.provider == "server" else f"{model.provider.upper()}_BASE_URL"
            return InputError(
                f"No API answers for {model.name} at {model.host} ({said}). Check {source}, and the network."
            )
        if failure.kind == "quota":
            return RunError(
                f"No quota is left for {model.name} ({said}). Add credit, then run the same command to resume."
            )
        if (failure.wait or 0) > _LONGEST_WAIT:
            return RunError(
                f"{model.name} asks for a wait of {failure.wait:,.0f} s ({said}). Run the same command then."
            )
        return RunError(f"{model.name} keeps failing ({said}). Run the same command to resume when it is back.")


def _provider(model: RemoteModel, key: Key) -> Provider:
    if model.provider == "openai":
        from agents.remote.providers.openai import OpenAIResponses

        return OpenAIResponses(model, key)
    if model.provider == "anthropic":
        from agents.remote.providers.anthropic import AnthropicMessages

        return AnthropicMessages(model, key)
    from agents.remote.providers.chat import ChatCompletions

    return ChatCompletions(model, key)


async def _within(seconds: float, work: Awaitable[T]) -> T:
    """The limit is on the whole exchange, so that a reply which trickles in is given up too."""
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise Failure("transient", f"no reply within {seconds:g} s") from None
    except Failure:
        raise
    except Exception as error:
        # Its text is left out: a parser quotes what it was given.
        raise Failure("transient", f"the reply could not be read ({type(error).__name__})") from None


async def _retrying(attempt: Callable[[], Awaitable[T]], retries: int, on_retry: Callable[[Failure], None]) -> T:
    def failure(state: tenacity.RetryCallState) -> Failure:
        return cast(Failure, state.outcome and state.outcome.exception())

    def transient(error: BaseException) -> bool:
        return isinstance(error, Failure) and error.kind == "transient" and (error.wait or 0) <= _LONGEST_WAIT

    # Setting tenacity up takes a tenth of a request's processor time, so it comes in only after a failure.
    try:
        return await attempt()
    except Failure as error:
        first = [error]

    async def once() -> T:
        if first:
            raise first.pop()
        return await attempt()

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(transient),
        stop=tenacity.stop_after_attempt(1 + retries),
        wait=lambda state: (failure(state).wait or 0) + _BACKOFF(state),
        before_sleep=lambda state: on_retry(failure(state)),
        reraise=True,
    )(once)
