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
# A provider that asks for a longer wait, in seconds, stops the run.
_LONGEST_WAIT = 600
# The check at the start of a run gives up sooner than a request, since a user is waiting for it.
_CHECK_SECONDS = 20
_CHECK_RETRIES = 4
# When this many requests in a row have used up their retries, the provider counts as down.
_FAILURES_TO_GIVE_UP = 8


@dataclass(frozen=True)
class Limits:
    """One endpoint's limits."""

    concurrency: int
    per_minute: float | None
    timeout: float
    retries: int


class Client:
    """Sends requests to one model within its limits, and retries them.

    It raises InputError or RunError for what must stop the run. Any other failure comes back as a reply.
    """

    def __init__(self, model: RemoteModel, key: Key, limits: Limits) -> None:
        self.provider = _build_provider(model, key)
        self._model = model
        self._key = key
        self._limits = limits
        self._refused: set[str] = set()
        self._failures_in_a_row = 0
        self._rate = None
        if limits.per_minute:
            # Spread evenly: providers count a minute's limit over shorter spans too.
            burst = max(1, int(limits.per_minute / 1200))
            self._rate = AsyncLimiter(burst, 60 * burst / limits.per_minute)

    async def check(self) -> str:
        """Try the address, the key and the model's name. Returns what identifies the served model."""
        seconds = min(self._limits.timeout, _CHECK_SECONDS)
        retries = min(self._limits.retries, _CHECK_RETRIES)
        try:
            return await _with_retries(lambda: _with_timeout(seconds, self.provider.check()), retries, lambda _: None)
        except Failure as failure:
            if failure.status is None and failure.kind == "transient":
                failure.kind = "address"
            raise self._fatal_error(failure) from None

    async def ask(
        self,
        prompt: Prompt,
        request: Request,
        before: Callable[[], Awaitable[None]],
        on_retry: Callable[[str], None],
        has_answered: bool,
    ) -> tuple[Request, Reply]:
        """Send the prompt's `request`, and return it as it was last sent, with the reply.

        `before` runs ahead of each attempt, and may raise. `has_answered` says that the model has replied before.
        """

        async def attempt() -> Reply:
            """Send the request, and send it again at once without each feature that the model refuses."""
            nonlocal request
            dropped: set[str] = set()
            while True:
                if self._rate:
                    await self._rate.acquire()
                await before()
                if self._refused:
                    request = self.provider.request(prompt, self._refused)
                try:
                    return await _with_timeout(self._limits.timeout, self.provider.send(request))
                except Failure as failure:
                    feature = self.provider.refused_feature(failure, request)
                    if not feature or feature in dropped:
                        raise
                    dropped.add(feature)
                    self._refused.add(feature)

        try:
            reply = await _with_retries(
                attempt, self._limits.retries, lambda failure: on_retry(self._describe(failure))
            )
        except Failure as failure:
            reply = self._give_up(failure, has_answered)
        else:
            self._failures_in_a_row = 0
        return request, reply

    def _give_up(self, failure: Failure, has_answered: bool) -> Reply:
        """Turn a request's last failure into its reply, or raise if the failure must stop the run."""
        # A 500 from a server that has answered others may be this prompt's own fault.
        if failure.kind == "transient" and not (has_answered and failure.status == 500):
            self._failures_in_a_row += 1
        concerns_the_run = failure.kind not in ("transient", "request", "refusal")
        if concerns_the_run or (failure.wait or 0) > _LONGEST_WAIT or self._failures_in_a_row >= _FAILURES_TO_GIVE_UP:
            raise self._fatal_error(failure) from None
        return Reply(
            stop_reason="refusal" if failure.kind == "refusal" else "failure",
            cause=self._describe(failure),
            transient=failure.kind == "transient",
            input_tokens=0,
            output_tokens=0,
        )

    def _describe(self, failure: Failure) -> str:
        """Put a failure in one short line, with no key in it."""
        return textwrap.shorten(self._key.scrub(str(failure)), 240, placeholder=" ...").rstrip(".")

    def _fatal_error(self, failure: Failure) -> Exception:
        """Build the error that stops the run, which tells the user what to do about this failure."""
        model = self._model
        cause = self._describe(failure)
        if failure.kind == "key":
            # Its own words are left out of a 401, since they can hold the key's first and last letters.
            cause = "401" if failure.status == 401 else cause
            problem = "refuses the key" if self._key.value else "wants a key"
            return InputError(
                f"{model.host} {problem} for {model.name} ({cause}). Set {self._key.variable} to a valid one."
            )
        if failure.kind == "model":
            return InputError(
                f"{model.host} has no model {model.model} ({cause}). Check its name, and your options to it."
            )
        if failure.kind == "address":
            source = "its URL" if model.provider == "server" else f"{model.provider.upper()}_BASE_URL"
            return InputError(
                f"No API answers for {model.name} at {model.host} ({cause}). Check {source}, and the network."
            )
        if failure.kind == "quota":
            return RunError(
                f"No quota is left for {model.name} ({cause}). Add credit, then run the same command to resume."
            )
        if (failure.wait or 0) > _LONGEST_WAIT:
            return RunError(
                f"{model.name} asks for a wait of {failure.wait:,.0f} s ({cause}). Run the same command then."
            )
        return RunError(f"{model.name} keeps failing ({cause}). Run the same command to resume when it is back.")


def _build_provider(model: RemoteModel, key: Key) -> Provider:
    """Build the provider that speaks this model's protocol. Only its own SDK is imported."""
    if model.provider == "openai":
        from agents.remote.providers.openai import OpenAIResponses

        return OpenAIResponses(model, key)
    if model.provider == "anthropic":
        from agents.remote.providers.anthropic import AnthropicMessages

        return AnthropicMessages(model, key)
    from agents.remote.providers.chat import ChatCompletions

    return ChatCompletions(model, key)


async def _with_timeout(seconds: float, work: Awaitable[T]) -> T:
    """Await a whole exchange, however slowly its reply trickles in. A timeout or an unexpected error is transient."""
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


async def _with_retries(attempt: Callable[[], Awaitable[T]], retries: int, on_retry: Callable[[Failure], None]) -> T:
    """Make an attempt, and repeat it after a transient failure, with backoff and any wait that the server asks for."""

    def failure_of(state: tenacity.RetryCallState) -> Failure:
        return cast(Failure, state.outcome and state.outcome.exception())

    def is_worth_retrying(error: BaseException) -> bool:
        return isinstance(error, Failure) and error.kind == "transient" and (error.wait or 0) <= _LONGEST_WAIT

    # Setting tenacity up takes a tenth of a request's processor time, so it comes in only after a failure.
    try:
        return await attempt()
    except Failure as error:
        unreported = [error]

    async def next_attempt() -> T:
        """The first time, only show tenacity the failure that has already happened."""
        if unreported:
            raise unreported.pop()
        return await attempt()

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_worth_retrying),
        stop=tenacity.stop_after_attempt(1 + retries),
        wait=lambda state: (failure_of(state).wait or 0) + _BACKOFF(state),
        before_sleep=lambda state: on_retry(failure_of(state)),
        reraise=True,
    )(next_attempt)
