"""The proxy fails closed, and passes on what the upstream and the caller do."""

import http.client
import json
import re
import subprocess
import sys
import time
from contextlib import closing

import anthropic
import openai
import pytest

from gates.proxy.__main__ import main
from tests.gates.proxy.clients import CLIENTS, HTTP, Chat, proxy
from tests.services.service import Refused
from tests.services.talker import ROUTES, Turn, by

SSN = "531-48-2096"
ERRORS = (openai.APIError, anthropic.APIError)
each_protocol = pytest.mark.parametrize("protocol", CLIENTS)


def user(content):
    return {"model": "m", "messages": [{"role": "user", "content": content}]}


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("/v1/embeddings", {"input": [[5, 3, 1]]}, 400),
        ("/v1/images/generations", {"prompt": SSN}, 404),
        ("/v1/messages/batches", {}, 404),
        ("/v1/chat/completions", [SSN], 400),
        ("/v1/chat/completions", f'{{"messages": "{SSN}', 400),
        ("/v1/chat/completions", '{"a":' * 900 + "1" + "}" * 900 + "x", 400),
        ("/v1/chat/completions", user("x" * 2_000_000), 413),
        ("/v1/chat/completions", user([{"type": SSN, "text": "x"}]), 400),
        ("/v1/chat/completions", user("x") | {SSN: 1}, 400),
        ("/v1/messages", user("x") | {"thread": {"type": "continue", "previous_message_id": "msg_1"}}, 400),
        (
            "/v1/responses",
            {"input": [{"type": "item_reference", "id": "msg_9"}, {"role": "user", "content": "x"}]},
            400,
        ),
        ("/v1/responses", {"input": "x", "conversation": "conv_1"}, 400),
        ("/v1/responses", {"input": "x", "background": True}, 400),
    ],
    ids=lambda each: str(each)[:40],
)
def test_what_cannot_be_read_is_refused_in_the_providers_format(upstream, masked, route, body, status):
    reply = HTTP.post(masked + route, content=body if isinstance(body, str) else json.dumps(body))
    assert (reply.status_code, upstream.headers, SSN in reply.text) == (status, [], False)
    if route.startswith("/v1/messages"):
        anthropic.types.ErrorResponse.model_validate(reply.json() | {"request_id": None})
    else:
        openai.types.ErrorObject.model_validate(reply.json()["error"])


@pytest.mark.parametrize("field", ["logprobs", "enable_response_messages"])
def test_raw_tokens_are_refused_where_they_would_spell_out_the_reply(upstream, as_is, field):
    with pytest.raises(openai.BadRequestError, match=field):
        Chat(as_is, extra_body={field: True}).ask("Hello", stream=False)


@pytest.fixture(scope="module", params=["masked", "as-is"])
def with_failing_gate(request, talker):
    """The mode and the URL of a proxy whose gate always fails."""
    with proxy(talker.url, gate="tests.stand_ins:Down", requests=request.param) as url:
        yield request.param, url


@pytest.mark.parametrize("stream", [False, True])
@each_protocol
def test_nothing_passes_a_gate_that_fails(upstream, with_failing_gate, protocol, stream, caplog):
    requests, url = with_failing_gate
    upstream.script = lambda _: Turn(answer=f"It is {SSN}.")
    client = CLIENTS[protocol](url)
    with pytest.raises(ERRORS, match="gate failed"):
        client.ask(SSN, stream)
    assert requests == "as-is" or not upstream.requests
    assert SSN not in "".join(client.events) + caplog.text


def test_a_sound_in_a_stream_is_refused_where_the_model_saw_the_data(upstream, as_is):
    upstream.edit = lambda chunk: chunk | {"choices": [{"index": 0, "delta": {"audio": {"data": "AA"}}}]}
    with pytest.raises(openai.APIError, match="cannot read"):
        Chat(as_is).ask(SSN, stream=True)


def test_an_unknown_field_of_a_whole_reply_is_masked(upstream, as_is):
    upstream.edit = lambda reply: reply | {"__verbose": {"prompt": f"It is {SSN}"}}
    (client := Chat(as_is)).ask(SSN, stream=False)
    assert client.reply.to_dict()["__verbose"] == {"prompt": "It is [SSN_1]"}


@each_protocol
def test_the_upstreams_error_passes_with_its_status_and_headers(upstream, masked, as_is, protocol):
    for url, quoted in ((masked, "[SSN_1]"), (as_is, SSN)):
        upstream.fail(Refused(429, f"Too fast for {quoted}", headers={"retry-after": "7"}))
        with pytest.raises(
            (openai.RateLimitError, anthropic.RateLimitError), match=r"Too fast for \[SSN_1\]"
        ) as raised:
            CLIENTS[protocol](url).ask(f"My SSN is {SSN}", stream=True)
        assert raised.value.response.headers["retry-after"] == "7"


@pytest.mark.parametrize(("fault", "cause"), [("break", "broke off"), ("drop", "broke off"), ("error", "Overloaded")])
@each_protocol
def test_a_stream_that_breaks_ends_in_an_error_and_its_tail_is_dropped(upstream, as_is, protocol, fault, cause):
    upstream.script, upstream.cut = lambda _: Turn(thinking="Fine. It is 604 27 8813 and so on, and on"), by(1)
    upstream.fail(fault)
    with pytest.raises(ERRORS, match=cause):
        (client := CLIENTS[protocol](as_is)).ask("Hello", stream=True)
    assert "604" not in "".join(client.events)


@pytest.mark.parametrize("stream", [False, True])
def test_a_caller_that_hangs_up_cancels_the_upstreams_call(upstream, masked, stream):
    upstream.pause, upstream.latency = 3600, 0 if stream else 3600
    with closing(http.client.HTTPConnection(masked.removeprefix("http://"), timeout=30)) as caller:
        caller.request("POST", ROUTES["chat"], json.dumps(user("") | {"stream": stream}))
        if stream:
            assert caller.getresponse().readline().startswith(b"data: ")
        assert soon(lambda: upstream.in_flight)
        assert upstream.cancelled == 0
    assert soon(lambda: upstream.cancelled == 1)


def test_a_silent_absent_or_redirecting_upstream_is_an_error(upstream):
    upstream.fail("stall", Refused(307, "Moved", headers={"location": f"{upstream.url}/v1/models"}))
    with proxy(upstream.url, gate="rules", timeout=0.2) as url:
        statuses = [HTTP.post(url + ROUTES["chat"], json=user("Hi")).status_code for _ in range(2)]
    with type(upstream)().running() as gone:
        pass
    with proxy(gone.url, gate="rules") as url:
        statuses.append(HTTP.post(url + ROUTES["chat"], json=user("Hi")).status_code)
    assert (statuses, len(upstream.headers)) == ([504, 502, 502], 2)


@pytest.mark.slow
def test_the_command_with_two_workers_counts_calls_and_logs_no_value(upstream):
    upstream.key, upstream.script = "sk-planted-key", lambda _: Turn(answer="[SSN_1]")
    command = [sys.executable, "-m", "gates.proxy", "--upstream", upstream.url, "--port", "0", "--workers", "2"]
    with subprocess.Popen(
        [*command, "--gate", "rules"], stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.findall(r"at (http://127\.0\.0\.1:\d+)", server.stdout.readline())[0]
            assert HTTP.get(f"{url}/health", timeout=120).json() == {"status": "ok"}
            assert {Chat(url, upstream.key).ask(SSN, stream=True).answer for _ in range(6)} == {SSN}
            assert [each.id for each in Chat(url, upstream.key).sdk.models.list()] == ["m"]
            assert HTTP.get(f"{url}/v1/{SSN}").status_code == 404
            counters = HTTP.get(f"{url}/metrics").text
        finally:
            server.terminate()
        said = server.stdout.read() + counters
    assert 'sottovoce_proxy_requests_total{outcome="passed",protocol="chat"} 6.0' in counters
    assert 'sottovoce_proxy_masked_values_total{side="request",type="ssn"} 6.0' in counters
    assert (SSN in said, upstream.key in said, "Traceback" in said) == (False, False, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "upstream"),
        ("--upstream 127.0.0.1:9", "no URL"),
        ("--upstream http://me:hunter2@127.0.0.1:9", "holds a password"),
        ("--upstream http://127.0.0.1:9 --mask-tool-calls", "no effect"),
        ("--upstream http://127.0.0.1:9 --types ssns", "is no type"),
        ("--upstream http://127.0.0.1:9 --gate rules --port {port}", "Cannot listen"),
    ],
)
def test_a_mistake_gets_one_line(upstream, flags, cause, capsys):
    assert main(flags.format(port=upstream.url.rpartition(":")[2]).split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert (cause in said, "hunter2" in said) == (True, False)
