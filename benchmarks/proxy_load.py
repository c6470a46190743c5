"""Keeps 64 streams going through the proxy while callers hang up and the upstream fails one call in five.

Usage: python -m benchmarks.proxy_load [SECONDS [masked|as-is]]
It exits with status 1 if a value crosses to another caller or reaches the wrong side, or if a stream hangs.
"""

import asyncio
import json
import random
import re
import sys
import time
from collections import Counter

import aiohttp
import psutil

from benchmarks.support.proxy_servers import proxy, upstream
from tests.services.service import Refused
from tests.services.talker import ROUTES, Talker, Turn, by

_STREAMS, _SECONDS_TO_HANG, _SAMPLES = 64, 30, 8
_EMAIL = re.compile(r"caller\d+\.\d+@example\.org")


def _prepare(talker: Talker) -> None:
    chance = random.Random(0)

    def script(body: dict) -> Turn:
        told = (body.get("messages") or body["input"])[0]["content"]
        address, seen = told.split()[2], "I saw a value." if _EMAIL.search(told) else "I saw none."
        return Turn(f"It goes to {address} then. {seen}", f"I wrote to {address} today.", json.dumps({"to": address}))

    faults = [Refused(500, "Down"), "break", "drop", "error"]
    talker.script, talker.cut, talker.pause = script, by(5), 0.02
    talker.fault = lambda: chance.choice(faults) if chance.random() < 0.2 else None


def _texts(event: dict) -> list[str]:
    """The bits of text in any protocol's event."""
    delta = (event.get("choices") or [event])[0].get("delta") or {}
    if isinstance(delta, str):
        return [delta]
    calls = [each["function"].get("arguments") for each in delta.get("tool_calls", ())]
    keys = ("content", "reasoning_content", "text", "thinking", "partial_json")
    return [each for each in (*map(delta.get, keys), *calls) if each]


async def _call(session: aiohttp.ClientSession, url: str, address: str, chance: random.Random, as_is: bool) -> str:
    protocol, patience = chance.choice([*ROUTES]), chance.randrange(20) if chance.random() < 0.15 else None
    messages = [{"role": "user", "content": f"Write to {address} about order {chance.randrange(1000)}."}]
    body = {"model": "m", "stream": True, "input" if protocol == "responses" else "messages": messages}
    headers, text, outcome = {"authorization": f"Bearer {address.partition('.')[0]}"}, "", "whole"
    async with session.post(url + ROUTES[protocol], json=body, headers=headers) as reply:
        async for line in reply.content:
            if line.startswith(b"data: {"):
                text += "".join(_texts(event := json.loads(line[6:])))
                outcome = "failed upstream" if "error" in event else outcome
                if patience is not None and (patience := patience - 1) < 0:
                    outcome = "hung up"
                    reply.close()
                    break
        outcome = outcome if reply.ok else "failed upstream"
    if set(_EMAIL.findall(text)) - {address}:
        return "CROSSED"
    if "I saw a value" in text and not as_is:
        return "REACHED THE UPSTREAM"
    counts = (text.count(address), text.count("[EMAIL_1]"))
    return "WRONGLY MASKED" if outcome == "whole" and counts != ((1, 2) if as_is else (2, 1)) else outcome


async def _load(url: str, server: psutil.Process, seconds: float, as_is: bool) -> Counter[str]:
    outcomes, end, longest = Counter[str](), time.monotonic() + seconds, 0.0

    async def caller(number: int) -> None:
        nonlocal longest
        chance = random.Random(number)
        while (started := time.monotonic()) < end:
            call = _call(session, url, f"caller{number}.{chance.randrange(10**4)}@example.org", chance, as_is)
            try:
                outcomes[await asyncio.wait_for(call, _SECONDS_TO_HANG)] += 1
            except TimeoutError:
                outcomes["HUNG"] += 1
            longest = max(longest, time.monotonic() - started)

    async def watch() -> None:
        for _ in range(_SAMPLES):
            await asyncio.sleep(seconds / _SAMPLES)
            print(f"{outcomes.total():6,} calls  {server.memory_info().rss / 1e6:.0f} MB  {server.num_fds()} files")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(watch(), *map(caller, range(_STREAMS)))
    print(f"The longest call took {longest:.1f} s.")
    return outcomes


def _main(seconds: str = "120", requests: str = "masked") -> int:
    with upstream(_prepare) as target, proxy(target, "--requests", requests) as (url, pid):
        outcomes = asyncio.run(_load(url, psutil.Process(pid), float(seconds), requests == "as-is"))
    print(dict(outcomes))
    return int(any(map(str.isupper, outcomes)))


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
