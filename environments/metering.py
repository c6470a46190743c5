"""Keeps a run's accounts while it plays, and gives them as metric rows."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from agents.fleet import Fleet, Roster
from agents.hosts import Host
from environments.progress import Monitor
from protocols.accounts import COUNTS, Account, combined
from protocols.errors import CostLimitReached, RunError
from protocols.metrics import exact, unmeasured
from protocols.records import Metric
from protocols.run_folder import RunFolder

__all__ = ["limit_reached", "metered", "usage_rows"]

_SECONDS_BETWEEN_READINGS = {"remote": 1, "local": 10}


@asynccontextmanager
async def metered(
    roster: Roster,
    host: Host,
    folder: RunFolder,
    monitor: Monitor,
    cores: Mapping[str, float] | None = None,
    others: int = 0,
) -> AsyncIterator[Fleet]:
    """Run the endpoints, as `Roster.running` does, and add what they use to the folder's accounts."""
    earlier, fleet = folder.accounts(), Fleet()

    async def read() -> None:
        with suppress(RunError):  # The runner reports an endpoint that has died.
            if used := await fleet.accounts():
                folder.write_accounts(accounts := combined([*earlier, *used]))
                if fleet.remote:
                    monitor.used(host, [each for each in accounts if each.model in fleet.remote])

    async def keep_reading() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS["remote" if fleet.remote else "local"])
            await read()

    reading = asyncio.create_task(keep_reading() if roster.roles else asyncio.sleep(0))
    try:
        async with roster.running(host, monitor.say, _cost(earlier), cores, others) as fleet:
            yield fleet
    finally:
        reading.cancel()
        await read()
        monitor.close()


def usage_rows(accounts: Sequence[Account]) -> Iterator[Metric]:
    """Calls, tokens and cost of remote models. Without local ones, resuming a local run changes no summary."""
    for account in (each for each in accounts if not each.model.startswith("hf/")):
        by, n = {"role": account.role, "model": account.model}, account.calls + account.cached_calls
        yield from (exact(name, by, getattr(account, name), n) for name in COUNTS)
        cost = account.cost_usd
        yield unmeasured("cost_usd", by, "no price is known") if cost is None else exact("cost_usd", by, cost, n)


def limit_reached(folder: RunFolder) -> CostLimitReached:
    """The error that ends a run which has spent its money."""
    seen = f"See {folder.report}, or raise" if folder.report.exists() else "Raise"
    return CostLimitReached(
        f"Stopped at --max-cost, with ${_cost(folder.accounts()):,.4f} spent. {seen} the limit to resume."
    )


def _cost(accounts: Sequence[Account]) -> float:
    return sum(account.cost_usd or 0.0 for account in accounts)
