"""The parts of each protocol that are not plain messages: attachments, new blocks, schemas, ids, routes and headers."""

import json

import pytest

from tests.gates.proxy.clients import HTTP, Chat, Responses, proxy
from tests.services.talker import ROUTES, Turn

EMAIL, SSN = "ada@example.org", "531-48-2096"
PICTURE = "iVBORw0KGgo" * 100
TOKEN = "Zq3Lk8Xw2Vb7Nm4Rt6Yp1Hs9Zq3Lk8Xw2Vb7Nm4R"


def post(url, protocol, body, **options):
    return HTTP.post(url + ROUTES[protocol], json={"model": "m"} | body, **options)


def saying(protocol, *blocks):
    return {"input" if protocol == "responses" else "messages": [{"role": "user", "content": list(blocks)}]}


def events_in(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]


SOURCE = {"type": "base64", "media_type": "image/png", "data": PICTURE}
ATTACHMENTS = [
    ("chat", {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}),
    ("chat", {"type": "input_audio", "input_audio": {"data": PICTURE, "format": "wav"}}),
    ("chat", {"type": "hologram", "hologram": {"cells": PICTURE}}),
    ("responses", {"type": "input_file", "filename": f"{EMAIL}.pdf", "file_data": PICTURE}),
    ("messages", {"type": "document", "title": EMAIL, "source": SOURCE}),
    ("messages", {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "image", "source": SOURCE}]}),
]


@pytest.mark.parametrize(("protocol", "block"), ATTACHMENTS, ids=[block["type"] for _, block in ATTACHMENTS])
def test_an_attachment_gives_way_to_a_note(upstream, masked, protocol, block):
    assert post(masked, protocol, saying(protocol, block)).status_code == 200
    sent = json.dumps(upstream.requests)
    assert ("withheld" in sent, PICTURE in sent, EMAIL in sent) == (True, False, False)
    assert ('"input_text"' in sent) == (protocol == "responses")


def test_a_screenshot_is_blanked_and_does_not_count_towards_the_limit(upstream, masked):
    screenshot = {"type": "computer_screenshot", "image_url": "data:image/png;base64," + PICTURE * 3000}
    reply = post(
        masked, "responses", {"input": [{"type": "computer_call_output", "call_id": "c", "output": screenshot}]}
    )
    sent = upstream.requests[0]["input"][0]["output"]
    assert (reply.status_code, sent["type"], len(sent["image_url"]) < 200) == (200, "computer_screenshot", True)


@pytest.mark.parametrize(("policy", "status"), [("pass", 200), ("refuse", 400)])
def test_an_option_passes_or_refuses_attachments(upstream, policy, status):
    with proxy(upstream.url, gate="rules", attachments=policy) as url:
        for protocol, block in ATTACHMENTS:
            upstream.requests.clear()
            assert post(url, protocol, saying(protocol, block)).status_code == status
            sent = json.dumps(upstream.requests)
            assert (PICTURE in sent, EMAIL in sent) == (policy == "pass", False)


def test_a_new_kind_of_block_is_masked_and_keeps_its_labels(upstream, masked):
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    reminder = {
        "type": "reminder",
        "id": "rm_1",
        "note": f"Mail {EMAIL}",
        "ssn": 531482096,
        "who": {"name": "Ada Byron"},
    }
    post(masked, "responses", {"input": [update, {"type": "compaction_trigger"}, reminder]})
    assert upstream.requests[0]["input"] == [
        update,
        {"type": "compaction_trigger"},
        reminder | {"note": "Mail [EMAIL_1]", "ssn": "[SSN_1]", "who": {"name": "[NAME_1]"}},
    ]


def test_a_callers_data_is_masked_under_keys_that_the_protocol_has_too(upstream, masked):
    variables = {"customer name": "Ada Byron", "status": EMAIL, "channel": SSN, "more": {"type": "input_text"}}
    post(masked, "responses", {"prompt": {"variables": variables}, "user": "4111 1111 1111 1111"})
    assert not any(value in json.dumps(upstream.requests[0]) for value in ("Byron", EMAIL, SSN, "4111"))


def test_a_reply_of_the_wrong_form_is_the_upstreams_fault(upstream, masked):
    upstream.edit = lambda _: {"content": ["x"]}
    assert post(masked, "messages", saying("messages")).status_code == 502


def test_a_new_kind_of_block_in_a_reply_is_restored_or_masked(upstream, masked, as_is):
    for url, written, wanted in ((masked, "[EMAIL_1]", EMAIL), (as_is, EMAIL, "[EMAIL_1]")):
        blocks = [{"type": "aside", "note": f"To {written}"}, {"type": "incomplete_text", "text": written}]
        extra = {"content": blocks[:1], "incomplete_content": blocks[1:], "resumption": {"token": TOKEN}}
        upstream.edit = lambda reply, extra=extra: reply | extra
        reply = post(url, "messages", saying("messages", {"type": "text", "text": EMAIL})).json()
        assert (reply["content"][0]["note"], reply["incomplete_content"][0]["text"]) == (f"To {wanted}", wanted)
        assert reply["resumption"] == {"token": TOKEN}


def test_a_streamed_shell_command_is_restored_and_its_output_passes(upstream, masked):
    def as_shell(event):
        if event["type"] == "response.output_text.delta":
            return event | {"type": "response.shell_call_output_content.delta", "delta": {"stdout": event["delta"]}}
        kind = event["type"].replace("function_call_arguments", "shell_call_command")
        return event | {"type": kind, "command_index": 0}

    upstream.script, upstream.edit = lambda _: Turn(answer="It ran.", arguments="mail [NAME_1]"), as_shell
    events = events_in(post(masked, "responses", {"input": "I am Ada Byron.", "stream": True}))
    deltas = [event["delta"] for event in events if "delta" in event]
    assert "".join(delta["stdout"] for delta in deltas if isinstance(delta, dict)) == "It ran."
    assert "".join(delta for delta in deltas if isinstance(delta, str)) == "mail 'Ada Byron'"


def test_a_new_text_in_a_stream_is_masked_as_one(upstream, as_is):
    def renamed(chunk):
        for choice in chunk["choices"]:
            choice["delta"] = {"scratchpad": choice["delta"].get("content", "")}
        return chunk

    upstream.script, upstream.edit = lambda _: Turn(answer=f"It is {SSN}."), renamed
    events = events_in(post(as_is, "chat", saying("chat") | {"stream": True}))
    assert "".join(choice["delta"]["scratchpad"] for event in events for choice in event["choices"]) == "It is [SSN_1]."


def test_encrypted_reasoning_and_signatures_stay_in_their_own_chunk(upstream, masked, as_is):
    delta = {
        "reasoning_details": [{"type": "reasoning.encrypted", "id": "tool_1", "data": TOKEN, "index": 0}],
        "provider_specific_fields": {"thought_signatures": [TOKEN]},
        "executed_tools": [{"index": 0, "type": "search", "arguments": "{}"}],
    }
    upstream.edit = lambda chunk: json.loads(
        json.dumps(chunk).replace('{"role": "assistant", "content": ""}', json.dumps(delta))
    )
    for url in (masked, as_is):
        assert events_in(post(url, "chat", saying("chat") | {"stream": True}))[0]["choices"][0]["delta"] == delta


def test_values_in_tool_definitions_are_masked_and_their_names_and_examples_are_not(upstream, masked):
    def tools(ssn, name):
        parameters = {
            "max_tokens": {"description": "The first name, such as 'John', or an id, such as 'sara_doe_496'."},
            "who": {"type": "object", "default": {"name": name}},
        }
        return [
            {"type": "file_search", "filters": {"type": "eq", "key": "k", "value": ssn}},
            {"name": "Alice", "input_schema": {"properties": parameters}, "input_examples": [{"ssn": ssn}]},
        ]

    added = {"type": "additional_tools", "role": "developer", "tools": tools(536904399, "Meera Raghunathan")}
    post(masked, "responses", {"input": [added, {"role": "user", "content": "My SSN is 536904399"}]})
    assert upstream.requests[0]["input"][0]["tools"] == tools("[SSN_1]", "[NAME_1]")


def test_ids_tokens_and_routing_are_never_edited(upstream, masked):
    call_id = "function-call-4111111111111111110"
    call = {"id": call_id, "function": {"name": "Alice", "arguments": "{}"}}
    call["extra_content"] = {"google": {"thought_signature": TOKEN}}
    body = {
        "model": "Ada Byron",
        "provider": {"ignore": ["Novita"], "order": ["Google"]},
        "resumption": {"type": "enabled", "token": TOKEN},
        "fallback_credit_token": TOKEN,
        "prompt_cache_key": TOKEN,
        "messages": [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id}],
    }
    post(masked, "chat", body)
    assert upstream.requests == [body]


def test_each_end_user_has_a_pseudonym_of_their_own(upstream, masked):
    for user in (EMAIL, "eve@example.net", EMAIL):
        Chat(masked, user=user).ask("Hello", stream=False)
    first, second, third = (request["user"] for request in upstream.requests)
    assert (first == third != second, "@" in first + second) == (True, False)


def test_a_response_repeats_the_callers_own_fields(upstream, masked):
    upstream.edit = lambda reply: reply | {name: upstream.requests[-1][name] for name in ("instructions", "metadata")}
    client = Responses(masked, instructions=f"Serve {EMAIL}.", metadata={"to": EMAIL})
    client.ask("Hello", stream=False)
    assert (client.reply.instructions, client.reply.metadata) == (f"Serve {EMAIL}.", {"to": EMAIL})
    assert EMAIL not in json.dumps(upstream.requests)


def test_a_text_to_embed_is_masked_alike_in_any_batch(upstream, masked):
    embeddings = Chat(masked).sdk.embeddings
    embeddings.create(model="m", input=["Mail eve@example.net", f"Mail {EMAIL}"])
    embeddings.create(model="m", input=f"Mail {EMAIL}")
    (other, together), alone = (request["input"] for request in upstream.requests)
    assert (other != together == alone, "@" in other + alone) == (True, False)


def test_tracing_headers_pass_and_baggage_is_masked(upstream, masked):
    headers = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "session-id": "s1"}
    post(masked, "chat", saying("chat"), headers=headers | {"baggage": "env=a%20b,user=ada%40example.org"})
    (sent,) = upstream.headers
    assert headers.items() <= sent.items()
    assert sent["baggage"].startswith("env=a%20b,user=[EMAIL_")


@pytest.mark.parametrize("path", ["/openai/deployments/gpt-4.1/chat/completions", "/openai/v1/responses"])
def test_azures_routes_keep_their_path(upstream, masked, path):
    reply = HTTP.post(f"{masked}{path}?api-version=1", json=saying("chat", {"type": "text", "text": EMAIL}))
    assert (reply.status_code, upstream.paths, EMAIL in str(upstream.requests)) == (
        200,
        [f"{path}?api-version=1"],
        False,
    )


def test_a_websocket_is_turned_down_so_that_the_client_falls_back(masked):
    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    headers["sec-websocket-key"] = "dGhlIHNhbXBsZSBub25jZQ=="
    assert HTTP.get(f"{masked}/v1/responses", headers=headers).status_code == 426


def test_a_secret_is_masked_in_baggage_and_in_a_clients_metadata(upstream, masked):
    body = saying("responses") | {"client_metadata": {"api_key": TOKEN}}
    post(masked, "responses", body, headers={"baggage": f"api_key={TOKEN}"})
    sent = json.dumps([upstream.requests, upstream.headers])
    assert (TOKEN in sent, sent.count("[SECRET_")) == (False, 2)
