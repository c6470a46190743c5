"""The log of decisions, shadow mode, and a policy in the proxy."""

import json

import pytest

from tests.gates.proxy.clients import CLIENTS, HTTP, Chat, proxy
from tests.gates.proxy.test_failures import user
from tests.services.talker import ROUTES, Turn

EMAIL, SSN = "ada@example.org", "531-48-2096"


def entries_of(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_each_decision_is_logged_once_without_its_value(upstream, tmp_path):
    upstream.script = lambda _: Turn(f"Is it {SSN}?", "Fine.")
    with proxy(upstream.url, gate="rules", log=(log := tmp_path / "log")) as url:
        client = Chat(url, extra_body={"ada_byron": EMAIL})
        client.ask(f"Mail {EMAIL}", stream=True)
        client.options = {"model": "m"}
        upstream.script = lambda _: Turn(answer="Fine.")
        client.ask(f"It is {SSN}", stream=False)
        refused = HTTP.post(url + ROUTES["chat"], json=user("Hi") | {"audio": True})
    *masked, refusal = entries_of(log)
    assert [(entry["side"], entry["place"], entry["type"]) for entry in masked] == [
        ("request", "messages.0.content", "email"),
        ("request", "*", "email"),
        ("reply", "thinking", "ssn"),
        ("request", "messages.2.content", "ssn"),
    ]
    assert (masked[0]["rule"], masked[0]["start"], masked[0]["end"], masked[0]["action"]) == ("email", 5, 20, "mask")
    assert (refused.status_code, refusal["action"], refusal["cause"]) == (400, "refuse", "unsupported")
    assert not any(value in log.read_text() for value in ("ada", SSN, "key-1"))


@pytest.mark.parametrize("requests", ["masked", "as-is"])
def test_shadow_mode_changes_nothing_and_logs_what_it_would(upstream, tmp_path, requests):
    turn = Turn(f"Is it {SSN}?", f"To {EMAIL}", '{"to": "ada@example.org"}')
    upstream.script = lambda _: turn
    with proxy(upstream.url, gate="rules", shadow=True, requests=requests, log=(log := tmp_path / "log")) as url:
        for new_client in CLIENTS.values():
            assert {new_client(url).ask(f"Mail {EMAIL}", stream) for stream in (False, True)} == {turn}
        body = user(EMAIL) | {"stream": True, "audio": True}
        replies = [HTTP.post(base + ROUTES["chat"], json=body).content for base in (url, upstream.url)]
        assert HTTP.post(f"{url}/v1/files", content=b"x").status_code == 404
    assert replies[0] == replies[1]
    assert all(EMAIL in json.dumps(request) for request in upstream.requests)
    entries = entries_of(log)
    assert sum(entry.get("type") == "ssn" and entry["action"] == "would mask" for entry in entries) == 6
    assert [entry["cause"] for entry in entries if entry["action"] == "would refuse"] == [
        "unsupported",
        "unknown_route",
    ]


def test_a_turn_from_shadow_mode_is_masked_once_the_proxy_masks(upstream):
    upstream.script = lambda _: Turn(answer=f"It is {SSN}.")
    with proxy(upstream.url, gate="rules", shadow=True) as shadow, proxy(upstream.url, gate="rules") as masking:
        (client := Chat(shadow)).ask("Hello", stream=False)
        client.sdk = client.connect(masking, "key-1")
        client.ask("Go on", stream=False)
    assert SSN not in json.dumps(upstream.requests[1])


def test_a_policys_fields_hold_in_every_turn(upstream, tmp_path):
    (policy := tmp_path / "p.toml").write_text('[fields]\nalways = ["user_id"]\nnever = ["office"]')
    upstream.script = lambda _: Turn(arguments='{"to": "[USER_ID_1]"}')
    with proxy(upstream.url, gate="rules", policy=policy) as url:
        client = Chat(url)
        assert client.ask(json.dumps({"user_id": "u-77aq", "to": EMAIL}), True).arguments == '{"to": "u-77aq"}'
        client.give(json.dumps({"office": EMAIL, "note": "Sent for u-77aq"}), stream=True)
    assert json.loads(upstream.requests[1]["messages"][2]["content"]) == {
        "office": EMAIL,
        "note": "Sent for [USER_ID_1]",
    }
