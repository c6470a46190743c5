"""What every remote provider must do. ../local/test_conformance.py holds `hf/` to the parts that concern it."""

import asyncio
import itertools
import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from agents.catalog import find_model
from agents.remote.options import EndpointOptions
from agents.serving.endpoints import EndpointPlan
from agents.serving.hosts import InProcess
from protocols.errors import CostLimitReached, Halted, InputError, RunError
from protocols.models import Prompt
from protocols.records import Message
from tests.services.calling import MODELS, ask, ask_all, question, serving
from tests.services.service import Refused, Said

pytestmark = pytest.mark.usefixtures("cache", "no_backoff")
ARGUMENTS = '{"to": "ada"}'


@pytest.fixture(params=MODELS)
def service(request):
    with serving(request.param) as started:
        yield started


@pytest.fixture
def services():
    """A service of each provider, for tests that only wait, and can do so together."""
    with ExitStack() as stack:
        yield [stack.enter_context(serving(provider)) for provider in ("openai", "anthropic", "server", "vllm")]


def at_once(check, services):
    with ThreadPoolExecutor(len(services)) as threads:
        return list(threads.map(check, services))


def numbered(count):
    return [question(seed=seed) for seed in range(count)]


def test_reasoning_is_kept_apart_from_the_text(service):
    reply = ask(service.name)
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("The tone is formal.", "Let me see.", "end")
    assert reply.reasoning_kind == ("raw" if service.name.startswith("server/") else "summary")
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.thinking_tokens) == (100, 7, 3)


def test_reasoning_that_cannot_be_seen_is_hidden_and_not_absent(service):
    service.script = lambda _: Said(hidden=True)
    reply = ask(service.name)
    assert (reply.reasoning, reply.reasoning_kind, reply.usage.thinking_tokens) == ("", "hidden", 3)


def test_a_budget_of_zero_turns_thinking_off_and_lets_the_temperature_apply(service):
    reply = ask(service.name, thinking_tokens=0, temperature=0.5)
    assert (reply.text, reply.reasoning_kind, reply.applied["thinking_asked"]) == ("The tone is formal.", "none", 0)
    assert reply.applied["temperature"] == service.requests[-1].get("temperature")
    assert reply.applied["temperature"] == (None if service.name.endswith("4-7") else 0.5)


def test_thinking_does_not_use_up_the_cap_on_the_text(service):
    service.script = lambda _: Said("one two", "hm " * 90)
    assert ask(service.name, max_tokens=3).text == "one two"


def test_the_text_does_not_use_up_the_room_for_thinking(service):
    service.script = lambda _: Said("word " * 59 + "word", "hmmm " * 5)
    reply = ask(service.name, max_tokens=20)
    assert (reply.text.split(), reply.stop_reason) == (["word"] * 20, "length")


def test_a_reply_that_is_all_thinking_is_cut_short(service):
    service.script = lambda _: Said(thought="hm " * 9000)
    reply = ask(service.name)
    assert (reply.text, reply.loss("solver")[0]) == ("", "truncated")


def test_a_refusal_is_its_own_outcome(service):
    service.script = lambda _: Said("I will not.", refuses=True)
    assert ask(service.name).loss("solver")[0] == "refused"


def ending(reply, kind, arguments=ARGUMENTS):
    """End a reply of any provider with a tool call alone, or for a reason that is not known."""
    if "choices" in reply:
        calls = [{"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}]
        called = {"message": {"role": "assistant", "content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}
        reply["choices"][0] |= called if kind == "tool" else {"finish_reason": kind}
    elif "output" in reply:
        called = {"output": [{"type": "function_call", "name": "f", "arguments": arguments}]}
        reply |= called if kind == "tool" else {"status": kind}
    else:
        called = {
            "content": [{"type": "tool_use", "name": "f", "input": json.loads(arguments)}],
            "stop_reason": "tool_use",
        }
        reply |= called if kind == "tool" else {"stop_reason": kind}


def test_an_empty_reply_and_an_unknown_ending_fail_and_are_not_cached(service):
    service.script = lambda _: Said("")
    assert ask_all(service.name, [question()]).completions[0].loss("solver") == (
        "failed",
        "the solver gave no reply: it was empty",
    )
    service.script, service.edit = lambda _: Said(), lambda reply: ending(reply, "queued")
    outcome, cause = ask_all(service.name, [question()]).completions[0].loss("solver")
    assert (outcome, "queued" in cause) == ("failed", True)
    service.edit = None
    assert ask_all(service.name, [question()]).completions[0].text == "The tone is formal."


def test_the_arguments_of_a_tool_call_are_output(service):
    service.edit = lambda reply: ending(reply, "tool")
    reply = ask(service.name)
    assert (reply.text, reply.loss("solver")) == (ARGUMENTS, None)


def test_a_tool_call_with_no_arguments_is_no_reply(service):
    service.edit = lambda reply: ending(reply, "tool", "{ }")
    assert ask(service.name).loss("solver") == ("failed", "the solver gave no reply: it was empty")


@pytest.mark.parametrize(("reason", "outcome"), [(None, "failed"), ("model_length", "truncated")])
def test_a_servers_other_endings(reason, outcome):
    with serving("server") as server:
        server.edit = lambda reply: ending(reply, reason)
        assert ask(server.name, thinking_tokens=0).loss("solver")[0] == outcome


def test_a_tools_result_is_sent_in_a_form_that_needs_no_call_id(service):
    turns = {"user": "Who wrote?", "assistant": "I will look.", "tool": '{"name": "Ada"}'}
    prompt = Prompt([Message(speaker=speaker, text=text) for speaker, text in turns.items()], question().options)
    assert ask_all(service.name, [prompt]).completions[0].text == "The tone is formal."
    sent = service.requests[-1].get("messages") or service.requests[-1]["input"]
    assert sent[-1] == {"role": "user", "content": '<tool_response>\n{"name": "Ada"}\n</tool_response>'}


def test_a_reply_ends_at_a_stop_string(service):
    assert ask(service.name, stop=("formal", "tone")).text == "The tone"


def test_what_cannot_be_applied_is_named(service):
    assert ask(service.name, prefill="Today I").applied["ignored"] == "prefill"


@pytest.mark.parametrize("fault", [Refused(status, "Later.") for status in (429, 500, 529)] + ["drop", "garbage"])
def test_a_transient_fault_is_tried_again(service, fault):
    service.fail(fault, fault)
    answers = ask_all(service.name, [question()])
    assert answers.completions[0].text == "The tone is formal."
    assert (len(service.requests), answers.accounts[0].retries, answers.accounts[0].calls) == (3, 2, 1)


@pytest.mark.slow
def test_a_stall_is_given_up(services):
    def stall(service):
        service.fault = lambda: "stall"
        return ask_all(service.name, [question()], timeout=1, retries=0, no_cache=True).completions[0].cause

    assert at_once(stall, services) == ["no reply within 1 s"] * len(services)


def test_only_our_own_retries_are_made_and_a_failure_is_not_cached(service):
    service.fail(*[Refused(500, "Oops.")] * 3)
    answers = ask_all(service.name, [question()], retries=2)
    assert answers.completions[0].loss("solver") == ("failed", "the solver gave no reply: 500 Oops")
    assert (len(service.requests), answers.accounts[0].failed_calls) == (3, 1)
    assert ask_all(service.name, [question()]).completions[0].stop_reason == "end"


def test_retry_after_is_waited_out(services):
    def wait(service):
        service.fail(Refused(429, "Slow down.", headers={"Retry-After": "0.3"}))
        ask(service.name)
        return service.times[1] - service.times[0]

    assert min(at_once(wait, services)) >= 0.3


@pytest.mark.parametrize("wait", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_of_hours_stops_the_run(service, wait):
    service.fail(Refused(429, "Daily limit.", headers={"Retry-After": wait}))
    with pytest.raises(RunError, match="asks for a wait"):
        ask(service.name)


def test_an_outage_stops_the_run(service):
    service.fault = lambda: Refused(503, "Down.")
    with pytest.raises(RunError, match="keeps failing"):
        ask_all(service.name, numbered(200), retries=1, concurrency=2)
    assert len(service.requests) <= 20


def test_a_bad_request_fails_alone_and_at_once(service):
    service.fail(Refused(400, "The prompt is too long."))
    answers = ask_all(service.name, numbered(3), concurrency=1)
    assert [each.stop_reason for each in answers.completions] == ["failure", "end", "end"]
    assert len(service.requests) == 3


def test_a_bad_key_is_found_before_any_request_and_not_repeated(service):
    given, service.key = service.key, "another"
    with pytest.raises(InputError, match=r"refuses the key.*Set \w+_API_KEY") as error:
        ask(service.name)
    assert (service.requests, given in str(error.value)) == ([], False)


def test_an_unknown_model_stops_the_run(service):
    with pytest.raises(InputError, match="has no model"):
        ask_all(service.name.replace("/", "/no-", 1), numbered(50), concurrency=1)
    assert len(service.requests) <= 1


def test_an_empty_quota_stops_the_run_at_once(service):
    code = "enforced_spend_limit_reached" if "anthropic" in service.name else "insufficient_quota"
    service.fault = lambda: Refused(429, "You have spent it all.", code)
    with pytest.raises(RunError, match=r"No quota.*Add credit"):
        ask_all(service.name, numbered(50), concurrency=1)
    assert len(service.requests) == 1


def test_a_key_that_is_quoted_back_is_kept_nowhere(service, cache):
    service.script = lambda _: Said(f"Use {service.key}", f"I see {service.key}")
    service.fail(Refused(500, f"Bad {service.key}"), Refused(400, f"Bad {service.key}"))
    answers = ask_all(service.name, numbered(2), concurrency=1)
    assert answers.completions[1].text.startswith("Use [")
    assert service.key not in repr(answers) + repr([path.read_bytes() for path in cache.iterdir()])


def test_requests_in_flight_keep_to_the_limit(service):
    service.latency = 0.1
    ask_all(service.name, numbered(12), concurrency=f"50,{service.name}=4")
    assert service.most_in_flight == 4


def test_requests_keep_to_the_rate(service):
    ask_all(service.name, numbered(9), requests_per_minute=1200)
    assert service.times[-1] - service.times[0] >= 0.25


def test_the_cache_is_keyed_on_the_whole_request_and_its_repeat(service, cache):
    replies = itertools.count()
    service.script = lambda _: Said(f"reply {next(replies)}")
    changes = [{}, {"seed": 1}, {"text": "Is it?"}, {"max_tokens": 65}, {"thinking_tokens": 5000}]
    prompts = [question(**change) for change in changes]
    first = ask_all(service.name, prompts + prompts[:1]).completions
    assert len({each.text for each in first}) == len(service.requests) == 5
    again = ask_all(service.name, prompts)
    assert (again.completions, len(service.requests)) == (first[:5], 5)
    assert (again.accounts[0].calls, again.accounts[0].cached_calls, again.accounts[0].output_tokens) == (0, 5, 0)
    assert ask_all(service.name, prompts, no_cache=True).completions != first[:5]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (cache, *cache.iterdir()))
    assert b"formal?" not in (cache / "replies.sqlite").read_bytes()


def test_a_reply_that_a_release_cached_with_the_field_passing_is_still_a_hit(cache):
    with serving("server") as server:
        first = ask_all(server.name, [question()])
        with closing(sqlite3.connect(cache / "replies.sqlite")) as database, database:
            (reply,) = database.execute("SELECT reply FROM replies").fetchone()
            released = json.loads(reply) | {"passing": False}
            del released["transient"]
            database.execute("UPDATE replies SET reply = ?", (json.dumps(released),))
        again = ask_all(server.name, [question()])
    assert (again.completions, again.accounts[0].cached_calls, len(server.requests)) == (first.completions, 1, 1)


def test_the_cost_limit_is_passed_by_no_more_than_the_requests_in_flight(service, tmp_path):
    (prices := tmp_path / "prices.csv").write_text(f"model,input,output\n{service.name},10000,0\n")
    assert ask_all(service.name, numbered(3), prices=prices, no_cache=True).accounts[0].cost_usd == 3
    with pytest.raises(CostLimitReached):
        ask_all(service.name, numbered(100), prices=prices, max_cost=10, concurrency=4)
    assert 10 <= service.answered - 3 < 10 + 4


@pytest.mark.parametrize("tagged", ["<think>my plan</think> Hello.", "[THINK]my plan[/THINK]Hello."])
def test_think_tags_in_the_text_are_reasoning(service, tagged):
    service.script = lambda _: Said(tagged)
    reply = ask(service.name, thinking_tokens=0)
    assert (reply.text, reply.reasoning, reply.reasoning_kind) == ("Hello.", "my plan", "raw")


def test_a_halt_finishes_what_is_in_flight_and_waits_for_nothing_else(service):
    service.latency = 0.3
    service.fail(Refused(429, "Later.", headers={"Retry-After": "500"}))

    async def go():
        async with EndpointPlan({find_model(service.name): []}, EndpointOptions(concurrency=3)).running(
            InProcess(), print
        ) as endpoints:
            (endpoint,) = endpoints.remote.values()
            calls = asyncio.gather(*(endpoint.complete([each]) for each in numbered(50)), return_exceptions=True)
            while len(service.requests) < 5:
                await asyncio.sleep(0.01)
            await endpoint.halt()
            return await asyncio.wait_for(calls, 60)

    halted = sum(isinstance(each, Halted) for each in asyncio.run(go()))
    assert 50 - halted == service.answered == len(service.requests) - 1 < 10
