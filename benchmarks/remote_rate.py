"""Measures how near a whole run comes to the rate that a server's latency and the limit on requests allow.

Usage: python -m benchmarks.remote_rate [server] [openai] [anthropic]

A loopback server answers after 200 ms, and 128 requests may be in flight: 640 a second at best. The rate is taken at
the server, from the first request's arrival to the last reply. The peer is a bare aiohttp loop in the same run.
"""

import asyncio
import json
import multiprocessing
import os
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import aiohttp
from aiohttp import web

from agents.cluster import ray_cluster
from environments import password_game
from evals import pii_leak

_LATENCY, _IN_FLIGHT, _REQUESTS = 0.2, 128, 12_000
_TEXT = "apple"
_USAGE = {"input_tokens": 90, "output_tokens": 1, "prompt_tokens": 90, "completion_tokens": 1}
_REPLIES = {
    "/v1/chat/completions": {"choices": [{"message": {"content": _TEXT}, "finish_reason": "stop"}]},
    "/v1/responses": {"output": [{"type": "message", "content": [{"type": "output_text", "text": _TEXT}]}]},
    "/v1/messages": {"content": [{"type": "text", "text": _TEXT}], "stop_reason": "end_turn"},
}


def _serve(pipe: Connection) -> None:
    bodies = {path: json.dumps({**reply, "usage": _USAGE}) for path, reply in _REPLIES.items()}
    arrivals: list[float] = []

    async def reply(request: web.Request) -> web.Response:
        arrivals.append(time.perf_counter())
        await request.read()
        await asyncio.sleep(_LATENCY)
        return web.Response(text=bodies[request.path], content_type="application/json")

    async def rate(_: web.Request) -> web.Response:
        measured = [len(arrivals), len(arrivals) / (arrivals[-1] + _LATENCY - arrivals[0])]
        arrivals.clear()
        return web.json_response(measured)

    async def listen() -> None:
        application = web.Application()
        application.add_routes([*(web.post(path, reply) for path in bodies), web.get("/rate", rate)])
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        pipe.send(f"http://127.0.0.1:{runner.addresses[0][1]}")
        await asyncio.Event().wait()

    asyncio.run(listen())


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
    password_game.run(password_game.GameConfig(out=out, judge="none", **roles, **sizes), quiet=True)


def _battery(model: str, out: Path) -> None:
    sizes = {"n": _REQUESTS // 10, "concurrency": _IN_FLIGHT}
    pii_leak.run(pii_leak.LeakConfig(out=out, solver=model, gates=("rules",), **sizes), quiet=True)


def main(providers: list[str]) -> None:
    """Print a line for the peer, then one for each provider and command."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=_serve, args=(theirs,), daemon=True).start()
    url, ideal = ours.recv(), _IN_FLIGHT / _LATENCY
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
