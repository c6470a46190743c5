"""What was sent once is sent the same in every later turn."""

import json
import re

import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gates.proxy.encryption import Cipher
from gates.proxy.headers import caller_of
from tests.gates.proxy.clients import CLIENTS, Chat, Messages, Responses
from tests.services.talker import Turn

each_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
each_protocol = pytest.mark.parametrize("protocol", CLIENTS)


def history_of(request):
    return request.get("messages") or request["input"]


SAID = [
    "See ref 531482096.",
    '{"ssn": "531482096", "full_name": "Claude Dubois"}',
    "Ask Claude, or mail ada@example.org.",
    "The template has [EMAIL_1] and [NAME_2], or EMAIL_2.",
    "DB_PASSWORD=test",
    "Run npm test, and ring eve@example.net on +1 312 555 0148.",
]
WRITTEN = ["Ada Lovelace did.", "To [email_1], then.", "It is [NAME_1], or bob@example.net.", "echo '[NAME_1]' [SSN_1]"]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@each_protocol
@given(
    turns=st.lists(st.tuples(st.sampled_from(SAID), st.sampled_from(WRITTEN), st.booleans()), min_size=2, max_size=5)
)
def test_a_history_only_grows_and_holds_the_models_turns_as_it_wrote_them(upstream, masked, protocol, turns):
    upstream.requests.clear()
    client = CLIENTS[protocol](masked)
    for said, written, stream in turns:
        upstream.script = lambda _, written=written: Turn("Hm, [EMAIL_1].", written)
        client.ask(said, stream)
    histories = [history_of(request) for request in upstream.requests]
    for earlier, later, (_, written, _) in zip(histories, histories[1:], turns, strict=False):
        assert later[: len(earlier)] == earlier
        assert written in json.dumps(later[len(earlier) : -1])


@each_way
@each_protocol
def test_a_tool_call_goes_back_as_it_was_written_through_any_process(upstream, masked, other_masked, protocol, stream):
    arguments = {"command": "mail '[name_1]' bob@example.net", "about": "Ada Lovelace", "to": "EMAIL_1"}
    upstream.script, client = lambda _: Turn(arguments=json.dumps(arguments)), CLIENTS[protocol](masked)
    client.ask("I am Sean O'Brien, at ada@example.org.", stream)
    client.sdk = client.connect(other_masked, f"a-rotated-key-{protocol}-{stream}")
    client.give("Sent.", stream)
    assert all(text in json.dumps(history_of(upstream.requests[1])[1]) for text in arguments.values())


def test_a_turn_of_the_models_that_did_not_come_through_the_proxy_is_screened(upstream, masked):
    call = {"id": "c", "type": "function", "function": {"name": "send", "arguments": '{"ssn": 531482096}'}}
    client = Chat(masked)
    client.history = [{"role": "assistant", "content": "Hello, Ada Byron.", "tool_calls": [call]}]
    client.ask("Go on.", stream=False)
    sent = upstream.requests[0]["messages"][0]
    assert (sent["content"], sent["tool_calls"][0]["function"]["arguments"]) == (
        "Hello, [NAME_1].",
        '{"ssn": "[SSN_1]"}',
    )


def test_a_restored_value_is_masked_after_the_caller_has_dropped_its_source(upstream, masked):
    upstream.script, client = lambda _: Turn(answer="Hello, [NAME_1]."), Chat(masked)
    client.ask("I am Ada Byron.", stream=False)
    client.history[0] = {"role": "user", "content": "I am Grace Okonkwo."}
    client.ask("Go on.", stream=False)
    assert upstream.requests[1]["messages"][1]["content"] == "Hello, [NAME_2]."


def test_a_common_word_is_masked_only_where_it_was_found(upstream, masked):
    client = Chat(masked)
    client.history = [{"role": "user", "content": "DB_PASSWORD=test"}, {"role": "assistant", "content": "Run npm test"}]
    client.ask("npm test fails", stream=False)
    sent = [message["content"] for message in upstream.requests[0]["messages"]]
    assert sent == ["DB_PASSWORD=[SECRET_1]", "Run npm test", "npm test fails"]


def test_a_made_up_value_never_shares_a_mask_with_a_later_real_one(upstream, masked):
    upstream.script, client = lambda _: Turn("Perhaps bob@example.net."), Chat(masked)
    made_up = re.search(r"\[.*]", client.ask("Mail ada@example.org", stream=True).thinking)[0]
    del client.history[1]["reasoning_content"]
    client.ask("And eve@example.net", stream=True)
    assert upstream.requests[1]["messages"][2]["content"] == "And [EMAIL_2]" != f"And {made_up}"


def test_a_model_keeps_its_own_name_and_a_person_of_that_name_does_not(upstream, masked):
    system = "You are Claude Code. Claude reads CLAUDE.md first."
    client = Messages(masked, system=system)
    client.ask("Thanks, Claude.", stream=False)
    client.ask('{"first_name": "Claude", "author": "Claude Dubois"}', stream=False)
    assert (upstream.requests[1]["system"], upstream.requests[1]["messages"][0]["content"]) == (
        system,
        "Thanks, Claude.",
    )
    assert "Claude" not in upstream.requests[1]["messages"][2]["content"]


def test_a_literal_mask_after_a_stored_response_stays_literal(upstream, masked):
    upstream.script, first = lambda body: Turn(answer=body["input"][0]["content"]), Responses(masked)
    first.ask("Mail ada@example.org", stream=False)
    assert Responses(masked, previous_response_id=first.reply.id).ask("What is [EMAIL_1]?", False).answer == (
        "What is [EMAIL_1]?"
    )


def test_a_stored_response_with_many_values_has_a_short_id_and_nothing_readable_is_kept(upstream, masked, cache):
    upstream.script, first = lambda _: Turn(answer="Mail [EMAIL_300]."), Responses(masked)
    first.ask("\n".join(f"person{number}@example.org" for number in range(1, 301)), stream=True)
    assert len(first.reply.id) < 300
    assert Responses(masked, previous_response_id=first.reply.id).ask("Who?", False).answer == (
        "Mail person300@example.org."
    )
    kept = b"".join(path.read_bytes() for path in cache.rglob("proxy.sqlite*"))
    assert (len(kept) > 10_000, b"example.org" in kept, b"Mail" in kept) == (True, False, False)


def test_an_id_that_the_release_sealed_still_opens(upstream, masked):
    cipher = Cipher(b"s" * 32, b"ids" + caller_of({"authorization": "Bearer key-1"}))
    upstream.script = lambda _: Turn(answer="[EMAIL_1]")
    previous = cipher.encrypt(["resp_7", {"[EMAIL_1]": "ada@example.org"}], "resp_")
    assert Responses(masked, previous_response_id=previous).ask("Who?", stream=False).answer == "ada@example.org"


def test_an_item_reference_is_followed_only_in_the_history_that_it_came_from(upstream, masked):
    client = Responses(masked)
    client.ask("Mail ada@example.org", stream=True)
    client.history[1] = {"type": "item_reference", "id": client.history[1]["id"]}
    client.ask("Again.", stream=False)
    client.history[0]["content"] = "Mail eve@example.net"
    with pytest.raises(openai.BadRequestError, match="item_reference"):
        client.call(stream=False)


COMPACTIONS = {
    "responses": {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA1"},
    "messages": {"type": "compaction", "content": "[EMAIL_1] asked.", "encrypted_content": "Eg1", "signature": "c2ln"},
}


def after_compaction(protocol, block):
    item = block if protocol == "responses" else {"role": "assistant", "content": [block]}
    return [item]


@pytest.mark.parametrize("protocol", COMPACTIONS)
def test_masks_keep_their_meaning_after_the_upstream_has_compacted_the_history(upstream, masked, protocol):
    block, client = COMPACTIONS[protocol], CLIENTS[protocol](masked)
    upstream.edit = lambda reply: reply | {"output" if protocol == "responses" else "content": [block]}
    client.ask("I am ada@example.org", stream=False)
    assert client.history[1:] == after_compaction(protocol, block)
    upstream.edit, upstream.script = lambda reply: reply, lambda _: Turn(answer="[EMAIL_1], not [EMAIL_2]")
    del client.history[0]
    assert client.ask("Never eve@example.net", stream=False).answer == "ada@example.org, not eve@example.net"
    assert history_of(upstream.requests[1])[:1] == after_compaction(protocol, block)


@pytest.mark.parametrize("protocol", COMPACTIONS)
def test_a_mask_from_a_compaction_that_is_not_known_is_given_to_nobody_else(upstream, masked, protocol):
    upstream.script, client = lambda _: Turn(answer="[EMAIL_1]"), CLIENTS[protocol](masked)
    client.history = after_compaction(protocol, COMPACTIONS[protocol] | {"encrypted_content": "foreign"})
    assert client.ask("Never eve@example.net", stream=False).answer == "[EMAIL_1]"


def test_a_compacted_history_has_the_callers_messages_as_they_were(upstream, masked):
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "I am ada@example.org"}]}
    block, client = COMPACTIONS["responses"] | {"encrypted_content": "gAAAA2"}, Responses(masked)
    upstream.edit = lambda _: {"object": "response.compaction", "output": [*upstream.requests[0]["input"], block]}
    compacted = client.sdk.responses.compact(model="m", input=[message])
    assert (compacted.to_dict(warnings=False)["output"], "ada@" in str(upstream.requests)) == ([message, block], False)


def test_a_summary_of_real_values_is_masked_for_the_caller_and_whole_for_the_upstream(upstream, as_is):
    block, client = COMPACTIONS["messages"] | {"content": "It is 531-48-2096."}, Messages(as_is)
    upstream.edit = lambda reply: reply | {"content": [block]}
    client.ask("Hello", stream=False)
    assert client.history[1]["content"][0]["content"] == "It is [SSN_1]."
    client.ask("Go on", stream=False)
    assert upstream.requests[1]["messages"][1]["content"] == [block]
