"""Keeps a run's accounts and its progress up to date while it plays, and gives the accounts as metric rows."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from agents.serving.endpoints import EndpointPlan, Endpoints
from agents.serving.hosts import Host
from environments.runner.interrupts import dropped_at, until_set
from environments.runner.progress import ProgressDisplay
from protocols.errors import CostLimitReached, RunError
from protocols.metrics import exact, unmeasured
from protocols.records import Metric
from protocols.run_folder import RunFolder
from protocols.usage import COUNTS, Account, sum_accounts

__all__ = ["limit_reached", "metered", "usage_rows"]

_SECONDS_BETWEEN_READINGS = {"remote": 1, "local": 10}
_SECONDS_BETWEEN_TICKS = 1


@asynccontextmanager
async def metered(
    plan: EndpointPlan,
    host: Host,
    folder: RunFolder,
    display: ProgressDisplay,
    stop: threading.Event,
    cores: Mapping[str, float] | None = None,
    others: int = 0,
) -> AsyncIterator[Endpoints]:
    """Run the endpoints within the block, add what they use to the folder's accounts, and halt them at `stop`.

    `cores` is each local model's share of the cores, and `others` is how many other actors want part of a GPU.
    """
    earlier = [_with_cost(account, plan) for account in folder.accounts()]
    meter = _Meter(host, folder, display, earlier, Endpoints())
    loading = [model.name for model in plan.roles if model not in plan.remote]
    display.wait_for(f"Loading {' and '.join(loading)}" if loading else "Starting")
    tasks = [asyncio.create_task(meter.keep_showing_progress())]
    try:
        async with AsyncExitStack() as stack:
            async with dropped_at(stop):
                running = plan.running(host, display.say, _total_cost(earlier), cores, others)
                meter.endpoints = await stack.enter_async_context(running)
            display.wait_for("Starting")
            tasks.append(asyncio.create_task(meter.keep_saving_accounts()))
            tasks.append(asyncio.create_task(meter.halt_at(stop)))
            yield meter.endpoints
    finally:
        for task in tasks:
            task.cancel()
        await meter.save_accounts()
        display.close()


@dataclass
class _Meter:
    """Reads a run's endpoints in the background. One that has died is passed over, since the runner reports that."""

    host: Host
    folder: RunFolder
    display: ProgressDisplay
    earlier: Sequence[Account]
    """What the run used before this start."""
    endpoints: Endpoints

    async def save_accounts(self) -> None:
        """Write what has been used so far to the folder, and show what remote models have cost."""
        with suppress(RunError):
            used = await self.endpoints.accounts()
            if not used:
                return
            accounts = sum_accounts([*self.earlier, *used])
            self.folder.write_accounts(accounts)
            if self.endpoints.remote:
                self.display.used(
                    self.host, [account for account in accounts if account.model in self.endpoints.remote]
                )

    async def keep_saving_accounts(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS["remote" if self.endpoints.remote else "local"])
            await self.save_accounts()

    async def keep_showing_progress(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_TICKS)
            with suppress(RunError):
                self.display.tick(await self.endpoints.progress())

    async def halt_at(self, stop: threading.Event) -> None:
        """Wait until the user asks the run to stop, and then have the endpoints take no more calls."""
        await until_set(stop)
        when = " when the requests in flight are done" if self.endpoints.remote else ""
        self.display.say(f"Stopping{when}. Press Ctrl-C again to stop at once.")
        await self.endpoints.halt()


def usage_rows(accounts: Sequence[Account]) -> Iterator[Metric]:
    """Yield the calls, tokens and cost of remote models as rows of the summary.

    Local models are left out, so that resuming a local run gives the same summary as playing it in one go.
    """
    for account in accounts:
        if account.model.startswith("hf/"):
            continue
        by = {"role": account.role, "model": account.model}
        calls = account.calls + account.cached_calls
        for name in COUNTS:
            yield exact(name, by, getattr(account, name), calls)
        if account.cost_usd is None:
            yield unmeasured("cost_usd", by, "no price is known")
        else:
            yield exact("cost_usd", by, account.cost_usd, calls)
        replies = sum(applied.replies for applied in account.applied)
        for how, count in _count_departures(account).items():
            yield exact("departed_replies", {**by, "how": how}, count, replies)


def _count_departures(account: Account) -> Counter[str]:
    """Count the replies that a provider did not sample as they were asked for, by what was different.

    The provider may have ignored the `temperature`, needed another `prompt`, `cut` the reply, or `served` it with
    another model than it did most replies.
    """
    counts = Counter[str]()
    replies_by_model = Counter[str]()
    for applied in account.applied:
        settings = applied.settings
        ignored_temperature = settings.get("temperature", 0) is None
        counts["temperature"] += applied.replies if ignored_temperature else 0
        counts.update({how: applied.replies for how in ("prompt", "cut") if how in settings})
        if settings.get("served", "None") != "None":
            replies_by_model[str(settings["served"])] += applied.replies
    counts["served"] = replies_by_model.total() - max(replies_by_model.values(), default=0)
    return +counts  # This drops the counts that are zero.


def limit_reached(folder: RunFolder) -> CostLimitReached:
    """Return the error that ends a run which has spent its money."""
    spent = _total_cost(folder.accounts())
    remedy = f"See {folder.report}, or raise" if folder.report.exists() else "Raise"
    return CostLimitReached(f"Stopped at --max-cost, with ${spent:,.4f} spent. {remedy} the limit to resume.")


def _with_cost(account: Account, plan: EndpointPlan) -> Account:
    """Work out the cost of calls that were made before their price was known, taking each to be the average one."""
    price = next((spec.price for model, spec in plan.remote.items() if model.name == account.model), None)
    calls = account.calls
    if account.cost_usd is not None or not price or not calls:
        return account
    average = price.cost(round(account.input_tokens / calls), 0, round(account.output_tokens / calls))
    return account.model_copy(update={"cost_usd": calls * average})


def _total_cost(accounts: Sequence[Account]) -> float:
    return sum(account.cost_usd or 0.0 for account in accounts)
