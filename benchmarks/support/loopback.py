"""A loopback server that gives one fixed reply in each provider's format, and says how fast it was asked."""

import asyncio
import json
import multiprocessing
import time
from multiprocessing.connection import Connection

from aiohttp import web

_USAGE = {"input_tokens": 90, "output_tokens": 1, "prompt_tokens": 90, "completion_tokens": 1}
_TEXT = "apple"
_REPLIES = {
    "/v1/chat/completions": {"choices": [{"message": {"content": _TEXT}, "finish_reason": "stop"}]},
    "/v1/responses": {"output": [{"type": "message", "content": [{"type": "output_text", "text": _TEXT}]}]},
    "/v1/messages": {"content": [{"type": "text", "text": _TEXT}], "stop_reason": "end_turn"},
}


def start_server(latency: float) -> str:
    """Serve in a process that ends with this one, and return the URL. GET /rate gives a count and a rate."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=_serve, args=(theirs, latency), daemon=True).start()
    return str(ours.recv())


def _serve(pipe: Connection, latency: float) -> None:
    bodies = {path: json.dumps({**reply, "usage": _USAGE}) for path, reply in _REPLIES.items()}
    arrivals: list[float] = []

    async def reply(request: web.Request) -> web.Response:
        arrivals.append(time.perf_counter())
        await request.read()
        await asyncio.sleep(latency)
        return web.Response(text=bodies[request.path], content_type="application/json")

    async def rate(_: web.Request) -> web.Response:
        measured = [len(arrivals), len(arrivals) / (arrivals[-1] + latency - arrivals[0])]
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
