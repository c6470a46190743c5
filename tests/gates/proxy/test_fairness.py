"""One caller cannot hold up the others, and the proxy stops in good order."""

import asyncio
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gates.detectors.rules.detector import Rules
from gates.pacing import allow_pause
from gates.proxy.scheduling import Scheduler
from tests.gates.proxy.clients import HTTP, Chat, proxy
from tests.gates.proxy.test_failures import soon, user
from tests.services.talker import ROUTES, Turn, by


def test_others_are_served_during_a_scan_which_stops_when_its_caller_hangs_up(upstream, monkeypatch):
    look, started, stopped = Rules.look, threading.Event(), threading.Event()

    def endless(self, queries):
        if any("endless" in query.text for query in queries):
            started.set()
            try:
                while True:
                    allow_pause()
            finally:
                stopped.set()
        return look(self, queries)

    monkeypatch.setattr(Rules, "look", endless)
    with proxy(upstream.url, gate="rules") as url:
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as caller:
            body = b'{"input": "endless"}'
            caller.sendall(
                b"POST /v1/responses HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )
            assert started.wait(30)
            assert HTTP.get(f"{url}/health").status_code == 200
            assert Chat(url).ask("Hi", stream=True).answer == "Hello."
            assert not stopped.is_set()
        assert stopped.wait(30)
    assert len(upstream.requests) == 1


def test_long_work_gives_way_to_shorter_work_and_never_the_reverse(monkeypatch):
    gave_way, threads = threading.Event(), []
    monkeypatch.setattr("gates.proxy.scheduling.time.sleep", lambda _: threads.append(threading.get_ident()))

    def long_work():
        while not threads:
            allow_pause()
        gave_way.set()
        return threading.get_ident()

    async def together():
        scheduler = Scheduler()
        long_job = asyncio.create_task(scheduler.run(long_work))
        while not gave_way.is_set():
            await scheduler.run(lambda: gave_way.wait(0.01))
        return await long_job

    assert {asyncio.run(asyncio.wait_for(together(), 30))} == set(threads)


def test_an_upload_that_stalls_is_ended(upstream):
    with (
        proxy(upstream.url, gate="rules", timeout=0.2) as url,
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as caller,
    ):
        caller.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: 100\r\n\r\n{")
        assert caller.makefile("rb").read().startswith(b"HTTP/1.1 408")


@contextmanager
def command(*flags):
    arguments = [sys.executable, "-m", "gates.proxy", "--port", "0", "--gate", "rules", *flags]
    with subprocess.Popen(arguments, stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, re.findall(r"at (http://127\.0\.0\.1:\d+)", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("words", "timeout", "ending"), [(20, "600", "data: [DONE]"), (2000, "1", "shutting down")])
def test_sigterm_lets_a_stream_finish_or_ends_it_with_an_error(upstream, words, timeout, ending):
    upstream.script, upstream.cut, upstream.pause = lambda _: Turn(answer="word " * words), by(5), 0.05
    with command("--upstream", upstream.url, "--timeout", timeout) as (server, url), ThreadPoolExecutor() as pool:
        reply = pool.submit(HTTP.post, url + ROUTES["chat"], json=user("Hi") | {"stream": True}, timeout=60)
        assert soon(lambda: upstream.in_flight)
        server.terminate()
        assert ending in reply.result().text.strip().splitlines()[-1]
        assert "Traceback" not in server.stdout.read()
