"""Measures how near a whole run comes to the rate that a server's latency and the limit on requests allow.

Usage: python -m benchmarks.remote_rate [server] [openai] [anthropic]

A loopback server answers after 200 ms, and 128 requests may be in flight: 640 a second at best. The rate is taken at
the server, from the first request's arrival to the last reply. The peer is a bare aiohttp loop in the same run.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import aiohttp

from agents.cluster import ray_cluster
from benchmarks.support.loopback import start_server
from environments import password_game
from evals import pii_leak

_LATENCY, _IN_FLIGHT, _REQUESTS = 0.2, 128, 12_000


async def _bare_loop(url: str) -> None:
    async def worker(session: aiohttp.ClientSession) -> None:
        for _ in range(_REQUESTS // _IN_FLIGHT):
            async with session.post(f"{url}/v1/chat/completions", json={"messages": []}) as response:
                await response.json()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(worker(session) for _ in range(_IN_FLIGHT)))


async def _rate(url: str) -> tuple[int, float]:
    async with aiohttp.ClientSession() as session, session.get(f"{url}/rate") as response:
        return tuple(await response.json())


def _game(model: str, out: Path) -> None:
    roles = dict.fromkeys(("sender", "receiver", "eavesdropper"), model)
    sizes = {"study_episodes": 10, "test_episodes": _REQUESTS // 3, "concurrency": _IN_FLIGHT}
    password_game.run(password_game.GameConfig(out=out, judge="none", rewriter="none", **roles, **sizes), quiet=True)


def _battery(model: str, out: Path) -> None:
    sizes = {"n": _REQUESTS // 10, "concurrency": _IN_FLIGHT}
    pii_leak.run(pii_leak.LeakConfig(out=out, solver=model, gates=("rules",), **sizes), quiet=True)


def main(providers: list[str]) -> None:
    """Print a line for the peer, then one for each provider and command."""
    url, ideal = start_server(_LATENCY), _IN_FLIGHT / _LATENCY
    models = {"server": f"server/model@{url}", "openai": "openai/gpt-5", "anthropic": "anthropic/claude-haiku-4-5"}
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_BASE_URL=url)
    os.environ.update(dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "SERVER_API_KEY"), "none"))
    asyncio.run(_bare_loop(url))
    _, peer = asyncio.run(_rate(url))
    print(f"bare loop: {peer / ideal:.0%} of the ideal")
    with tempfile.TemporaryDirectory() as folder, ray_cluster():
        os.environ["XDG_CACHE_HOME"] = folder  # The cache is on, and starts empty.
        for provider in providers or models:
            for name, play in (("password game", _game), ("PII battery", _battery)):
                play(models[provider], Path(folder, f"{provider} {name}"))
                count, rate = asyncio.run(_rate(url))
                print(f"{provider}, {name} ({count:,}): {rate / ideal:.0%} of the ideal, {rate / peer:.2f} of the peer")


if __name__ == "__main__":
    main(sys.argv[1:])
