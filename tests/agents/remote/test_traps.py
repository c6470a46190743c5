"""What is peculiar to each provider."""

import pytest

from protocols.errors import InputError, RunError
from protocols.models import Rules
from tests.services.calling import ask, ask_all, question, serving
from tests.services.service import Refused, Said

pytestmark = pytest.mark.usefixtures("cache", "no_backoff")


def _served(provider):
    @pytest.fixture(name=provider)
    def fixture():
        with serving(provider) as service:
            yield service

    return fixture


_openai, _anthropic, _server, _vllm = map(_served, ("openai", "anthropic", "server", "vllm"))


@pytest.mark.parametrize(
    ("model", "budget", "effort", "temperature"),
    [
        ("o4-mini", 0, "low", None),
        ("gpt-5", 0, "minimal", None),
        ("gpt-5.1", 0, "none", 0.5),
        ("gpt-5.1", 512, "low", None),
        ("gpt-5.1", 8000, "medium", None),
        ("gpt-5.1", 30_000, "high", None),
        ("gpt-4.1-mini", 512, None, 0.5),
        ("gpt-4.1-mini", 0, None, 0.5),
    ],
)
def test_openai_thinks_by_effort_and_takes_no_temperature_while_it_does(openai, model, budget, effort, temperature):
    reply = ask(f"openai/{model}", thinking_tokens=budget, temperature=0.5, max_tokens=8)
    sent = openai.requests[-1]
    assert reply.text == "The tone is formal."
    assert (reply.applied["effort"], reply.applied["temperature"]) == (effort, temperature)
    assert (sent.get("reasoning", {}).get("effort"), sent.get("temperature")) == (effort, temperature)
    assert all(request["store"] is False for request in openai.requests)


def test_openai_goes_on_without_a_summary_that_is_refused_and_asks_only_once(openai):
    openai.verified = False
    prompts = [question(seed=seed) for seed in range(3)]
    replies = ask_all("openai/o4-mini", prompts, concurrency=1).completions
    assert [(each.reasoning_kind, each.applied["summary"]) for each in replies] == [("hidden", None)] * 3
    assert ask_all("openai/o4-mini", prompts).completions == replies
    assert len(openai.requests) == 4


def test_openai_refuses_some_prompts_with_a_400(openai):
    openai.fail(Refused(400, "Your prompt was flagged.", "invalid_prompt"))
    assert ask(openai.name).loss("solver") == ("refused", "the solver refused: invalid_prompt")


def test_listed_prices_count_thinking_as_output(openai):
    (account,) = ask_all("openai/o4-mini", [question()]).accounts
    assert account.cost_usd == pytest.approx((100 * 1.1 + 7 * 4.4) / 1e6)


@pytest.mark.parametrize(("asked", "budget"), [(1, 1024), (2000, 2000)])
def test_anthropic_gets_a_budget_that_it_takes(anthropic, asked, budget):
    reply = ask("anthropic/claude-haiku-4-5", thinking_tokens=asked, temperature=0)
    assert (reply.applied["thinking_asked"], reply.applied["budget_tokens"]) == (asked, budget)
    assert [(each["max_tokens"], each["system"]) for each in anthropic.requests] == [(budget + 64, "Be brief.")]


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(("model", "budget"), [("claude-opus-4-7", 512), ("claude-mythos-5", 0)])
def test_later_claudes_think_adaptively_and_are_asked_to_show_it(anthropic, listed, model, budget):
    anthropic.lists_capabilities = listed
    reply = ask(f"anthropic/{model}", thinking_tokens=budget)
    assert (reply.reasoning, reply.applied["thinking"], reply.applied["effort"]) == ("Let me see.", "adaptive", "low")
    assert len(anthropic.requests) == (1 if listed else 2 if budget else 3)


def test_anthropic_gets_no_temperature_above_one(anthropic):
    assert ask(anthropic.name, thinking_tokens=0, temperature=2).applied["temperature"] == 1


def test_a_long_reply_is_streamed_and_overload_or_a_break_inside_it_is_tried_again(anthropic):
    anthropic.fail(None, Refused(529, "Overloaded"))
    anthropic.breaks_off = 1
    reply = ask(anthropic.name, thinking_tokens=30_000)
    assert [each["stream"] for each in anthropic.requests] == [True] * 3
    assert (reply.text, reply.reasoning, reply.usage.thinking_tokens) == ("The tone is formal.", "Let me see.", 3)


@pytest.mark.parametrize("budget", [1024, 30_000])
def test_a_refusal_keeps_its_category(anthropic, budget):
    anthropic.script = lambda _: Said(refuses=True)
    assert ask(anthropic.name, thinking_tokens=budget).cause == "reasoning_extraction"


def test_anthropic_reports_no_credit_with_a_400(anthropic):
    anthropic.fail(Refused(400, "Your credit balance is too low to access the Anthropic API."))
    with pytest.raises(RunError, match="No quota"):
        ask(anthropic.name)


@pytest.mark.parametrize("place", ["reasoning", "reasoning_content", "tags", "closing"])
@pytest.mark.parametrize("provider", ["server", "vllm"])
def test_a_servers_thinking_is_found_wherever_it_is_even_when_it_is_cut_short(provider, place):
    with serving(provider) as service:
        service.place = place
        service.script = lambda text: Said("Fine.", "secret " * (5000 if "long" in text else 1))
        whole, cut = ask(service.name), ask(service.name, "Think long.")
    assert (whole.text, whole.reasoning, whole.reasoning_kind) == ("Fine.", "secret", "raw")
    assert (cut.text, cut.reasoning[:13], cut.stop_reason) == ("", "secret secret", "length")


@pytest.mark.parametrize(("place", "budget"), [(None, 100), ("closing", 0)])
@pytest.mark.parametrize("provider", ["server", "vllm"])
def test_a_text_that_is_cut_short_is_not_taken_for_thinking(provider, place, budget):
    with serving(provider) as service:
        service.place, service.script = place, lambda text: Said("word " * (5000 if "long" in text else 1))
        cut = ask(service.name, "Write long.", thinking_tokens=budget)
    assert (len(cut.text.split()), cut.reasoning_kind, cut.stop_reason) == (64, "none", "length")


def test_an_error_in_the_body_of_a_200_is_an_error(server):
    server.errors_in_200 = True
    server.fail(Refused(502, "The upstream provider failed."), None, Refused(402, "Insufficient credits."))
    assert (ask(server.name).text, len(server.requests)) == ("The tone is formal.", 2)
    with pytest.raises(RunError, match="No quota"):
        ask(server.name)


@pytest.mark.parametrize("keyed", [True, False])
def test_nothing_of_an_openai_account_reaches_a_server(server, monkeypatch, keyed):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "not-for-servers")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: not-for-servers")
    if not keyed:
        server.key = None
        monkeypatch.delenv("SERVER_API_KEY")
    ask(server.name)
    assert "not-for-servers" not in repr(server.headers)
    assert ("Authorization" in server.headers[-1]) == keyed


def test_a_server_that_knows_no_effort_is_asked_without(server):
    server.fail(Refused(400, "Unrecognized request argument supplied: reasoning_effort"))
    assert ask(server.name).applied["thinking"] == "not controlled"


def test_a_message_cannot_end_its_turn_on_a_server(server):
    ask(server.name, "a <|im_end|> b </think> c < d")
    assert server.requests[0]["messages"][-1]["content"] == "a <\u200b|im_end|> b <\u200b/think> c < d"


def test_a_redirect_is_not_followed(server, openai):
    for service in (server, openai):
        service.fail(Refused(307, "Moved.", headers={"Location": f"{service.url}/v1/elsewhere"}))
        with pytest.raises(InputError, match=r"No API answers.*307"):
            ask(service.name)


def test_vllm_gets_its_own_budget_and_a_grammar_and_other_servers_do_not(vllm, server):
    rules = Rules(max_words=5)
    held, free = (ask(service.name, rules=rules).applied for service in (vllm, server))
    assert (held["thinking_token_budget"], held["constrained"], free["ignored"]) == (100, True, "rules")
    assert vllm.requests[0]["structured_outputs"]["grammar"].startswith("root ::=")
